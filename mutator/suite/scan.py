"""Lists the mutants of any Triton source. Nothing is imported or run."""

import ast
import bisect
import fnmatch
import hashlib
import os
import re
import tokenize
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import libcst as cst

from triton_mutate.base.errors import UsageError
from triton_mutate.base.processes import usable_cores
from triton_mutate.mutator.faults import all_faults
from triton_mutate.mutator.mutants import Mutant, find_mutants
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit

MAX_FILE_BYTES = 2**22
_WORTH_WORKERS = 16
_PRAGMA = re.compile(r"#\s*pragma:\s*no mutate", re.IGNORECASE)
_NOT_SOURCE = ("__pycache__", "site-packages", "node_modules", ".*")


@dataclass(frozen=True)
class ScannedMutant:
    """A mutant of a user's file, as plain data."""

    id: str
    file: Path
    fault: str
    edits: tuple[Edit, ...]
    diff: str
    start: tuple[int, int]  # line and column, from 1
    end: tuple[int, int]  # just past the last change
    scope: range  # the lines of the function that it changes
    in_kernel: bool  # in the body of one, as opposed to a decorator or a launcher

    @property
    def line(self) -> int:
        return self.start[0]

    def to_json(self) -> dict[str, object]:
        return {"id": self.id, "file": str(self.file), "line": self.line, "fault": self.fault, "diff": self.diff}


@dataclass(frozen=True)
class Scanned:
    file: Path
    code: str = ""
    sites: tuple[ScannedMutant, ...] = ()
    problem: str | None = None  # why it was skipped


def scan(paths: Sequence[Path], faults: Sequence[str], exclude: Sequence[str] = ()) -> Iterator[Scanned]:
    files = [
        file for file in _python_files(paths) if not any(fnmatch.fnmatch(str(file), pattern) for pattern in exclude)
    ]
    cores = usable_cores()
    if len(files) < _WORTH_WORKERS or cores == 1:
        yield from (scan_file(file, faults) for file in files)
        return
    all_faults()  # once, before the workers fork
    pool = ProcessPoolExecutor(min(cores, 16))
    try:
        yield from pool.map(partial(scan_file, faults=faults), files, chunksize=4)
    finally:
        pool.shutdown(cancel_futures=True)


def _python_files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist")
        if not path.is_dir():
            files.append(path)
        for folder, folders, names in os.walk(path):
            is_environment = "pyvenv.cfg" in names
            folders[:] = sorted(
                name
                for name in folders
                if not is_environment and not any(fnmatch.fnmatch(name, pattern) for pattern in _NOT_SOURCE)
            )
            files += [Path(folder, name) for name in sorted(names) if name.lower().endswith(".py")]
    return list({file.resolve(): file for file in files}.values())


def scan_file(file: Path, faults: Sequence[str]) -> Scanned:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            return Scanned(file, problem=f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        with tokenize.open(file) as opened:
            code = opened.read()
        tree = ast.parse(code)  # quick, and it bounds the nesting that libcst then meets
        if "triton" not in code or not faults:
            return Scanned(file, code)
        source = Source(code)
        ignored = _ignored_lines(code, tree)
        functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
        mutants = find_mutants(source, [all_faults()[name] for name in faults])
        sites = [_site(file, mutant, functions) for mutant in mutants if ignored.isdisjoint(mutant.lines)]
    except SyntaxError as error:
        return Scanned(file, problem=f"it does not parse: {error.msg} (line {error.lineno})")
    except (RecursionError, MemoryError):
        return Scanned(file, problem="it is nested too deeply")
    except (OSError, ValueError, cst.ParserSyntaxError) as error:
        return Scanned(file, problem=str(error).partition("\n")[0])
    return Scanned(file, code, tuple(sorted(sites, key=lambda site: site.start)))


def _ignored_lines(code: str, tree: ast.Module) -> set[int]:
    """The lines of each statement with a pragma. On the first lines of a function or block, it covers all of it."""
    marked = {number for number, line in enumerate(code.split("\n"), 1) if _PRAGMA.search(line)}
    ignored = set(marked)
    for node in ast.walk(tree) if marked else ():
        if isinstance(node, ast.stmt):
            lines = _lines(node)
            head = range(lines.start, node.body[0].lineno) if hasattr(node, "body") else lines
            if not marked.isdisjoint(head):
                ignored.update(lines)
    return ignored


def _lines(node: ast.stmt) -> range:
    first = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
    return range(first, (node.end_lineno or first) + 1)


def _site(file: Path, mutant: Mutant, functions: list[ast.FunctionDef]) -> ScannedMutant:
    starts, line = mutant.source.line_starts, mutant.line

    def position(offset: int) -> tuple[int, int]:
        number = bisect.bisect_right(starts, offset, hi=len(starts) - 1)
        return number, offset - starts[number - 1] + 1

    around = [node for node in functions if line in _lines(node)]  # from the outermost
    kernels = {kernel.name for kernel in mutant.source.kernels}
    name = f"{file} {mutant.fault.name} {mutant.edits}"
    return ScannedMutant(
        hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12],
        file,
        mutant.fault.name,
        mutant.edits,
        mutant.diff,
        position(mutant.edits[0].start),
        position(mutant.edits[-1].end),
        _lines(around[0]) if around else range(1, len(starts)),
        any(node.name in kernels and line >= node.body[0].lineno for node in around),
    )
