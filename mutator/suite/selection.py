"""Which mutants a run is about: those of some faults in some files, narrowed to a diff or to one shard."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triton_mutate.base.errors import UsageError
from triton_mutate.mutator.faults import all_faults, find_fault
from triton_mutate.mutator.suite.config import Config
from triton_mutate.mutator.suite.scan import Scanned, ScannedMutant, scan


@dataclass(frozen=True)
class Selected:
    sites: list[ScannedMutant]
    sources: dict[Path, str]
    skipped: list[Scanned]  # the files that could not be read


def select(
    config: Config,
    paths: Sequence[Path] = (),
    faults: Sequence[str] = (),
    in_diff: str | None = None,
    shard: str | None = None,
    testable: bool = False,
) -> Selected:
    """`paths` and `faults` replace the config's. With `testable`, faults that change no result are left out."""
    if not paths and not config.paths:
        raise UsageError("name the files or folders to mutate, or set `paths` under [tool.triton-mutate]")
    named = {find_fault(name).name for name in faults or config.faults}
    skipped = {find_fault(name).name for name in config.skip_faults if not faults}
    unseen = {name for name, fault in all_faults().items() if testable and not fault.changes_results}
    if named & unseen:
        raise UsageError(f"{min(named & unseen)} changes no result, so no test of results can catch it")
    chosen = [name for name in all_faults() if name in (named or all_faults()) and name not in skipped | unseen]
    files = list(scan(paths or [*map(Path, config.paths)], chosen, config.exclude))
    sites = _in_diff(files, in_diff) if in_diff else [site for file in files for site in file.sites]
    return Selected(
        _in_shard(sites, shard) if shard else sites,
        {file.file: file.code for file in files if file.sites},
        [file for file in files if file.problem],
    )


def _in_diff(files: list[Scanned], diff: str) -> list[ScannedMutant]:
    """The mutants on lines that a unified diff adds, or next to lines that it removes. "-" is standard input."""
    from unidiff import PatchSet, UnidiffParseError

    content = sys.stdin.buffer.read() if diff == "-" else Path(diff).read_bytes()
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    try:
        patches = PatchSet(text)
    except UnidiffParseError as error:
        raise UsageError(f"{diff} is not a unified diff: {error}".strip()) from None
    if text.strip() and not patches:
        raise UsageError(f"{diff} is not a unified diff")
    touched: dict[Path, set[int]] = defaultdict(set)
    for patch in patches:
        # A diff's paths start at the repository's root, which may lie above here.
        quoted = patch.path.strip('"').encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
        parts = Path(quoted if "\\" in patch.path else patch.path).parts
        for file in (source for source in files if source.file.resolve().parts[-len(parts) :] == parts):
            touched[file.file].update(_touched_lines(patch, file, diff))
    return [
        site
        for file in files
        for site in file.sites
        if not touched[file.file].isdisjoint(range(site.line, site.end[0] + 1))
    ]


def _touched_lines(patch: Any, file: Scanned, diff: str) -> Iterator[int]:
    lines = file.code.split("\n")
    for hunk in patch:
        number = hunk.target_start + (hunk.target_length == 0)
        for line in hunk:
            if line.is_added:
                if line.value.isascii() and lines[number - 1 : number] != [line.value.rstrip("\n")]:
                    raise UsageError(f"{diff} does not match {file.file} at line {number}; make the diff again")
                yield number
            elif line.is_removed and not hunk.added:
                yield from (number - 1, number)
            number += line.is_added or line.is_context


def _in_shard(sites: list[ScannedMutant], which: str) -> list[ScannedMutant]:
    """Shard "k/n", counting from 0."""
    index, _, count = which.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise UsageError(f"--shard takes k/n with k from 0 to n - 1, not {which!r}")
    return sites[int(index) :: int(count)]
