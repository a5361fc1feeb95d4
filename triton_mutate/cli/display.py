"""Shows verdicts to a person."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from triton_mutate.base.text import printable
from triton_mutate.cli.terminal import print_table
from triton_mutate.grader.formats.reports import Mark
from triton_mutate.grader.grade import Result
from triton_mutate.grader.verdict import Outcome, Reason, Verdict

_COLOURS = {Outcome.PASS: "green", Outcome.FAIL: "red", Outcome.UNVERIFIED: "yellow", Outcome.ERROR: "magenta"}
_MAP_STYLES = {r"\.+": "green", "x+": "bold red", r"\?+": "bold yellow", "2+": "bold magenta"}
_INDENT = 12
_WORST_SHAPES = 5
_ADVICE = {
    Reason.WRONG_VALUES: "See where the wrong elements lie. The last tile points at masks, later tiles at offsets.",
    Reason.IMPRECISE: "Follow the dtype of each value from the load to the store. Sums belong in fp32.",
    Reason.OUT_OF_BOUNDS: "Compare this access's mask and offsets with the tensor's shape and strides.",
    Reason.RACE: "Give each element one writer, or use an atomic.",
    Reason.UNINITIALIZED: "Check that the grid and the masks cover every element, and that sums start at zero.",
    Reason.INPUT_MODIFIED: "Write the result to a new tensor.",
    Reason.NOT_TRITON: "The exercise's README says what the launcher may do with torch.",
    Reason.TIMEOUT: "Look for a loop whose condition never changes.",
    Reason.RECOMPILES: "Look at which sizes are `tl.constexpr`, are specialized on, or are in the autotune key.",
    Reason.TOO_SLOW: "Look at the tile sizes, `num_warps` and `num_stages`. The case above is the one that lags most.",
}


def _label(text: str) -> Text:
    return Text(f"  {text:<9}", "dim")


class Display:
    def __init__(self) -> None:
        self.console = Console(highlight=False, soft_wrap=True)
        self._noted: set[str | None] = set()

    def line(self, verdict: Verdict, name: str) -> None:
        """One verdict among many."""
        detail = "" if verdict.verdict is Outcome.PASS else ": " + " ".join(verdict.message.split())
        self._heading(verdict, name, detail)
        if verdict.note not in self._noted:
            self._noted.add(verdict.note)
            self.row("note", verdict.note)

    def result(
        self, result: Result, name: str, source: bytes, command: str | None = None, explain: bool = False
    ) -> None:
        verdict, diagnosis, lines = result.verdict, result.diagnosis, source.splitlines()
        self._heading(verdict, name, f" ({verdict.op})")
        self.row("what", verdict.message)
        if verdict.line and verdict.line <= len(lines):
            self.row(f"line {verdict.line}", lines[verdict.line - 1].decode(errors="replace").strip()[:500])
        self.row("case", verdict.case)
        self.row("config", verdict.config)
        self.row("note", verdict.note)
        if diagnosis:
            self._map(diagnosis.map)
            self.row("pattern", diagnosis.pattern)
            self.row("smallest", diagnosis.smallest)
        if verdict.speed and result.skipped is not None:
            shapes = sorted(verdict.speed.shapes, key=lambda shape: shape.seed_us / shape.candidate_us)
            self.row("shapes", f"{len(shapes)} timed; the geometric mean is {verdict.speed.ratio:.3f}× the seed's time")
            worst = (
                f"{each.candidate_us / each.seed_us:.2f}× ({each.candidate_us:.1f} µs) {each.case}"
                for each in shapes[:_WORST_SHAPES]
            )
            self.row("worst", "\n".join(worst))
        self.row("skipped", ", ".join(f"{count} {why}" for why, count in (result.skipped or {}).items()))
        if verdict.reason:
            self.row("next", _ADVICE.get(verdict.reason))
        if verdict.reason and command:
            self.console.print(_label("reproduce"), Text(printable(command)))
        if explain:
            self._compiled(result)

    def summary(self, marks: Sequence[Mark], kept_in: Path | None) -> None:
        by_student: dict[str, Counter[Outcome]] = defaultdict(Counter)
        for mark in marks:
            by_student[mark.student][mark.verdict.verdict] += 1
        self.console.print()
        if any(by_student):
            print_table(
                ["Student", *Outcome],
                [(name, *(counts[each] for each in Outcome)) for name, counts in by_student.items()],
            )
        total = sum(by_student.values(), Counter())
        counts = ", ".join(f"{total[each]} {each}" for each in Outcome)
        self.console.print(Text(printable(counts + (f"; kept in {kept_in}" if kept_in else ""))))

    def row(self, label: str, text: str | None) -> None:
        width = max(self.console.width - _INDENT, 40)
        if lines := [part for line in printable(text or "").split("\n") for part in textwrap.wrap(line, width)]:
            self.console.print(_label(label), Text(("\n" + " " * _INDENT).join(lines)))

    def _heading(self, verdict: Verdict, name: str, rest: str) -> None:
        title = Text(
            " ".join(filter(None, [verdict.verdict.upper(), verdict.reason])), f"bold {_COLOURS[verdict.verdict]}"
        )
        self.console.print(title, Text(printable(name + (f":{verdict.line}" if verdict.line else "") + rest)))

    def _map(self, rows: Sequence[str]) -> None:
        for number, row in enumerate(rows[:-1]):
            cells = Text(row)
            for pattern, style in _MAP_STYLES.items():
                cells.highlight_regex(pattern, style)
            self.console.print(_label("" if number else "output"), cells)
        self.row("", rows[-1] if rows else None)

    def _compiled(self, result: Result) -> None:
        compiled = result.compiled
        self.console.print(
            f"\nCompiled for {result.target}, on the op's largest timing shape. This is evidence, not a timing.\n"
        )
        self.row("missing", result.unexplained)
        rows = [
            (
                f"{each.side} {number}",
                f"{each.shared_memory / 1024:.3g} KiB",
                each.registers,
                f"{each.spilled_bytes} B",
                each.load_width,
                each.stages,
                each.tensor_cores,
            )
            for number, each in enumerate(compiled, 1)
        ]
        print_table(["", "Shared", "Regs", "Spills", "Loads", "Stages", "Tensor cores"], rows)
        self.console.print()
        for number, each in enumerate(compiled, 1):
            self.row(str(number), f"{each.kernel}: {each.config}")
