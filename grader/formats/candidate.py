"""Reads a candidate's file, and works out which op and task it answers."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from triton_mutate.base import limits
from triton_mutate.base.errors import UsageError
from triton_mutate.base.storage import decode
from triton_mutate.grader.formats.known_ops import op_digest, op_of
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.formats.variants import variant_of
from triton_mutate.grader.verdict import Task
from triton_mutate.seeds import Op, load_op, op_names
from triton_mutate.seeds.variants.variation import VERSION as VARIATION_VERSION
from triton_mutate.seeds.variants.variation import Variation
from triton_mutate.seeds.variants.varied_op import variation_of

_HEADER = re.compile(r"^#[ \t]*triton-mutate:(.*)", re.IGNORECASE | re.MULTILINE)
_VARIATION = " variation="


@dataclass(frozen=True)
class Candidate:
    source: bytes
    op: Op
    task: Task
    handed_out: tuple[bytes, ...] = ()  # the untouched exercise, or if that is not known, all that it may have been
    note: str | None = None  # to go with its verdict
    measured: tuple[float, str] | None = None  # the untouched exercise's time against this seed's, and on which GPU

    def answered(self, source: bytes) -> "Candidate":
        return replace(self, source=source)


def header(op: Op, task: Task) -> str:
    """A variant's has its contract too, so that the file can be graded wherever it is taken."""
    variation = variation_of(op)
    return f"# triton-mutate: op={op.name} task={task}" + f"{_VARIATION}{variation}" * bool(variation) + "\n"


def without_header(source: str) -> str:
    return source.partition("\n")[2] if _HEADER.match(source) else source


def read_source(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            source = file.read(limits.SOURCE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(source) > limits.SOURCE_BYTES:
        raise UsageError(f"{path} is larger than {limits.SOURCE_BYTES >> 20} MiB")
    return source


def of_exercise(source: bytes, entry: Entry, folder: Path, op: Op | None = None) -> Candidate:
    if op and op.name != entry.op:
        raise UsageError(f"the exercise {entry.id} is for {entry.op}, not {op.name}")
    op = variant_of(op, entry.variation, entry.seed) if op else op_of(entry, folder)
    note = newer_op_note(op, entry.op_digest, seed_has_changed(entry, op))
    ratio, where = entry.evidence.speed_ratio, entry.evidence.measured_on
    measured = (ratio, where) if ratio and where and not seed_has_changed(entry, op) else None
    return Candidate(source, op, entry.task, (entry.source.encode(),), note, measured)


def seed_has_changed(entry: Entry, op: Op) -> bool:
    return (entry.solution or entry.source) != header(op, entry.task) + op.source


def solution_of(entry: Entry, op: Op) -> str:
    """Today's seed, since the one that the exercise was made from may no longer pass. A port has no solution."""
    return entry.solution and header(op, entry.task) + op.source


def newer_op_note(op: Op, made_for: str | None, new_seed: bool = False) -> str | None:
    """What to say if an exercise was made for another version of the op. `made_for` is that one's digest."""
    if made_for == op_digest(op):
        return None
    note = f"graded against a newer {op.name} than this exercise was made for, so an earlier verdict may differ"
    return note + ". Its original kernel has changed too, so undoing the fault may not be enough" * new_seed


def read_candidate(path: Path, op: Op | None = None) -> Candidate:
    """A file that is part of no known exercise. Its op is `op`, or else from its header or its launcher's name."""
    source = read_source(path)
    text = source.decode("utf-8-sig", errors="replace").replace("\r", "\n")
    found = _HEADER.search(text)
    named, _, variation = (found[1] if found else "").partition(_VARIATION)
    fields = dict(re.findall(r"(op|task)\s*=\s*([\w.-]+)", named.lower()))
    if (task := fields.get("task", Task.DEBUG)) not in list(Task):
        raise UsageError(f"the header of {path} names the unknown task {task!r}; the tasks are {', '.join(Task)}")
    if op is None and "op" in fields:
        # A header never names a folder: that would let a candidate choose code to run outside the sandbox.
        if fields["op"] not in op_names():
            raise UsageError(f"the header of {path} names the unknown op {fields['op']!r}; give its folder with --op")
        op = load_op(fields["op"])
    op = op or _by_launcher(text, path)
    if variation:
        op = variant_of(op, decode(variation, Variation, VARIATION_VERSION, f"the header of {path}"))
    return Candidate(source, op, Task(task))


def defined_names(text: str) -> set[str]:
    return set(re.findall(r"^[ \t]*(?:def[ \t]+|(?=\w+[ \t]*=))(\w+)", text, re.MULTILINE))


def _by_launcher(text: str, path: Path) -> Op:
    defined = defined_names(text)
    ops = [op for op in map(load_op, op_names()) if op.spec.launcher in defined]
    if len(ops) == 1:
        return ops[0]
    if ops:
        raise UsageError(f"{path} has launchers for {' and '.join(op.name for op in ops)}; choose one with --op")
    raise UsageError(f"{path} defines no launcher of a known op; `mutate ops` lists them, and --op names one")
