"""Findings that the user has accepted, by a comment or in a baseline file, and going on past them."""

import ast
import contextlib
import io
import linecache
import os
import re
import tokenize
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from triton_mutate.base import storage
from triton_mutate.base.errors import UsageError
from triton_mutate.ir.module import Module, Operation
from triton_mutate.live.account import ReportedFault
from triton_mutate.simulator.faults import FaultKind, KernelFault
from triton_mutate.simulator.frame import LaunchState
from triton_mutate.simulator.observer import Observer

_VERSION = 1
_COMMENT = re.compile(r"\bpragma:\s*accept\s+(\w+(?:\s*,\s*\w+)*)", re.IGNORECASE)


class _Entry(msgspec.Struct, frozen=True, order=True):
    """It has the line's text and not its number, so edits elsewhere leave it true."""

    file: str  # relative to the baseline
    kernel: str
    kind: str
    code: str


class _Document(msgspec.Struct):
    version: int
    findings: list[_Entry]


class Baseline:
    def __init__(self, path: Path, growing: bool = False) -> None:
        """A `growing` baseline accepts every finding, and need not exist yet."""
        self.path, self.growing = path.absolute(), growing
        if not (growing or path.exists()):
            raise UsageError(f"the baseline {path} does not exist")
        self._entries = self._read()
        self._kernels = {entry.kernel for entry in self._entries}

    def mentions(self, kernel: str) -> bool:
        return self.growing or kernel in self._kernels

    def __contains__(self, fault: ReportedFault) -> bool:
        return self.growing or self._entry(fault) in self._entries

    def add(self, faults: Iterable[ReportedFault]) -> int:
        """Write these to the file too, and return how many were new."""
        known = self._read()
        new = set(map(self._entry, faults)) - known
        if new or not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            storage.write_document(self.path, _Document(_VERSION, sorted(known | new)))
        return len(new)

    def _read(self) -> set[_Entry]:
        try:
            document = storage.read_document(self.path, _Document, _VERSION)
        except OSError as error:
            raise UsageError(f"cannot read {self.path}: {error.strerror}") from None
        return set(document.findings if document else ())

    def _entry(self, fault: ReportedFault) -> _Entry:
        file = os.path.relpath(os.path.realpath(fault.file), self.path.parent.resolve()) if fault.file else ""
        return _Entry(file, fault.kernel, fault.kind, " ".join(fault.code.split()))


def acceptance(fault: ReportedFault, baseline: Baseline | None) -> Literal["comment", "baseline"] | None:
    if fault.file and fault.kind in _comments(fault.file).get(fault.line or 0, ()):
        return "comment"
    return "baseline" if baseline and fault in baseline else None


@lru_cache(maxsize=256)
def has_comments(module: Module) -> bool:
    """Whether a comment accepts something on any of a kernel's lines."""
    comments = {file: _comments(file) for file in {op.file for op in module.ops} if file}
    return any(op.line in comments[op.file] for op in module.ops if op.file)


def _comments(file: str) -> dict[int, set[str]]:
    return _kinds_by_line("".join(linecache.getlines(file)))


@lru_cache(maxsize=256)
def _kinds_by_line(source: str) -> dict[int, set[str]]:
    """A comment holds for the whole of a simple statement, however many lines that has."""
    kinds: dict[int, set[str]] = {}
    if not _COMMENT.search(source):
        return kinds
    with contextlib.suppress(SyntaxError, tokenize.TokenError):  # the file was edited since it was imported
        simple = [
            node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt) and not hasattr(node, "body")
        ]
        spans = [range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in simple]
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.COMMENT and (found := _COMMENT.search(token.string)):
                for line in next((span for span in spans if token.start[0] in span), [token.start[0]]):
                    kinds.setdefault(line, set()).update(re.findall(r"\w+", found[1].lower()))
    return kinds


class Tolerance(Observer):
    """Lets a launch go on past the faults that `accepts` takes, with every other check still on. It must come last."""

    def __init__(self, accepts: Callable[[KernelFault], bool]) -> None:
        self._accepts = accepts

    def on_launch(self, launch: LaunchState) -> None:
        for name, hooks in launch.hooks.items():
            if name != "on_launch":
                hooks[:] = map(self._guarded, hooks)
        for observer in launch.observers:
            vars(observer)["after_op"] = self._guarded(type(observer).after_op.__get__(observer))

    def _guarded(self, hook: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            try:
                hook(*arguments)
            except KernelFault as fault:
                op = getattr(arguments[0], "op", arguments[0]) if arguments else None
                if fault.line is None and isinstance(op, Operation):
                    fault.file, fault.line = op.file, op.line
                if fault.line is None or fault.finding.kind is FaultKind.TIMEOUT or not self._accepts(fault):
                    raise

        return call
