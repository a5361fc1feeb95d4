"""The statement of an exercise. It gives what the grader saw, and nothing of the fault."""

from triton_mutate.base.text import fenced
from triton_mutate.grader.formats.manifest import Entry, Evidence
from triton_mutate.grader.verdict import Task, Verdict
from triton_mutate.seeds import Op

_TASKS = {
    Task.DEBUG: "`fix.py` has {faults}. Make it meet the contract. On a GPU it may take {limit}× the original's time.",
    Task.OPTIMIZE: "`fix.py` is right but slow. Bring it within {limit}× the original's time, as timed on a GPU.",
    Task.RECOMPILE: "`fix.py` is right, but as sizes vary it compiles or tunes more than the original. Stop that.",
    Task.PORT: "`fix.py` is right. Write its kernels in Gluon, within {limit}× its time, as timed on a GPU.",
    Task.WRITE: "`fix.py` has a launcher and an empty kernel. Write the kernel. Its speed is reported, with no limit.",
}
_FROM_SCRATCH = "`fix.py` has an empty launcher and an empty kernel. Write both. Speed is not judged."
_LOOKING_INSIDE = """## Looking inside

- `mutate debug fix.py{options}` shows the lines that lead to the failure, with their values, on a small input.
- Add `--line N` for the variables after a line, `--pdb` to step in pdb, or `--html debug.html` to step in a browser.
- `print("x", x)` in the kernel shows a tile under the verdict.
"""


def task_of(entry: Entry) -> str:
    if entry.task is Task.WRITE and not entry.solution:
        return _FROM_SCRATCH
    return _TASKS[entry.task].format(
        faults="a bug" if len(entry.changes) == 1 else "two bugs", limit=entry.task.speed_limit
    )


def symptom(seen: Evidence | Verdict) -> str:
    verdict = f"fail ({seen.reason})" if seen.reason else "unverified"
    rows = {"verdict": verdict, "what": seen.message, "line": seen.line, "case": seen.case, "config": seen.config}
    rows["origin"] = getattr(seen, "nan_origin", None)
    return fenced("\n".join(f"{label:<8} {value}" for label, value in rows.items() if value), "text")


def statement(entry: Entry, op: Op) -> str:
    contract = op.spec.contract if op.harvested else f"{op.spec.contract}\n\n{op.spec.host.rule}"
    sections = {"Task": task_of(entry), "Contract": contract}
    if entry.task is Task.PORT:
        sections["Layouts that Triton chose"] = fenced(entry.layouts, "mlir")
    elif entry.task is not Task.WRITE:
        sections["Symptom"] = symptom(entry.evidence)
    return "\n".join(f"## {title}\n\n{text}\n" for title, text in sections.items())


def readme(entry: Entry, op: Op, options: str = "", remark: str = "") -> str:
    """`options` are those that `grade` needs here, and `remark` follows that command."""
    opening = f"# {entry.id}\n\nDifficulty: {entry.difficulty}. Check your work with `grade fix.py{options}`.{remark}"
    return f"{opening}\n\n{statement(entry, op)}\n{_LOOKING_INSIDE.format(options=options)}"
