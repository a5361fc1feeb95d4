"""Shows verdicts to a person."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from triton_mutate.base.text import printable
from triton_mutate.cli.terminal import print_table
from triton_mutate.grader.estimate.wording import limit_text, uncalibrated_note
from triton_mutate.grader.formats.reports import Mark, by_student
from triton_mutate.grader.grade import Result
from triton_mutate.grader.verdict import Estimate, Outcome, Reason, Verdict

_COLOURS = {Outcome.PASS: "green", Outcome.FAIL: "red", Outcome.UNVERIFIED: "yellow", Outcome.ERROR: "magenta"}
_MAP_STYLES = {r"\.+": "green", "x+": "bold red", r"\?+": "bold yellow", "2+": "bold magenta"}
_INDENT = 12
_WORST_SHAPES = 5
_ADVICE = {  # what holds whatever the fault is; the rest comes from the diagnosis
    Reason.INPUT_MODIFIED: "Inputs must stay as they are. See which tensor the launcher passes for this pointer.",
    Reason.NOT_TRITON: "The exercise's README says what the launcher may do with torch.",
    Reason.RECOMPILES: "Look at which sizes are `tl.constexpr`, are specialized on, or are in the autotune key.",
    Reason.TOO_SLOW: "`--estimate` says what slows it, and `--explain` shows what the compiler made of it.",
}


@dataclass(frozen=True)
class Commands:
    """That look further into one file's failure."""

    debug: str
    script: str


def _label(text: str) -> Text:
    return Text(f"  {text:<9}", "dim")


def _range(estimate: Estimate) -> str:
    return f"{estimate.ratio:.2f}× the seed's time, likely {estimate.low:.2f}× to {estimate.high:.2f}×"


class Display:
    def __init__(self) -> None:
        self.console = Console(highlight=False, soft_wrap=True)
        self._noted: set[str | None] = set()

    def line(self, verdict: Verdict, name: str) -> None:
        """One verdict among many."""
        detail = "" if verdict.verdict is Outcome.PASS else ": " + " ".join(verdict.message.split())
        self._heading(verdict, name, detail + (f"; estimate: {_range(verdict.estimate)}" if verdict.estimate else ""))
        if verdict.note not in self._noted:
            self._noted.add(verdict.note)
            self.row("note", verdict.note)

    def result(
        self, result: Result, name: str, source: bytes, commands: Commands | None = None, explain: bool = False
    ) -> None:
        diagnosis = result.diagnosis
        verdict = self._opening(result, name, source)
        self._facts(verdict, source)
        self.row("origin", verdict.nan_origin)
        self.row("case", verdict.case)
        self.row("config", verdict.config)
        self.row("note", result.verdict.note)
        if diagnosis:
            self._map(diagnosis.map)
            self.row("pattern", diagnosis.pattern)
            self.row("smallest", diagnosis.smallest)
            self._printed(diagnosis.printed)
        if verdict.speed and result.skipped is not None:
            shapes = sorted(verdict.speed.shapes, key=lambda shape: shape.seed_us / shape.candidate_us)
            self.row("shapes", f"{len(shapes)} timed; the geometric mean is {verdict.speed.ratio:.3f}× the seed's time")
            worst = (
                f"{shape.candidate_us / shape.seed_us:.2f}× ({shape.candidate_us:.1f} µs) {shape.case}"
                for shape in shapes[:_WORST_SHAPES]
            )
            self.row("worst", "\n".join(worst))
        if verdict.estimate:
            self.estimate(verdict.estimate, source)
        self.row("skipped", ", ".join(f"{count} {why}" for why, count in (result.skipped or {}).items()))
        if verdict.reason and not verdict.estimate:
            self.row("next", diagnosis.advice.text if diagnosis and diagnosis.advice else _ADVICE.get(verdict.reason))
        if commands and diagnosis and diagnosis.script:
            self.console.print(_label("script"), Text(printable(commands.script)))
        if commands and diagnosis and diagnosis.has_run:
            self.console.print(_label("reproduce"), Text(printable(commands.debug)))
        if explain:
            self._compiled(result)

    def estimate(self, estimate: Estimate, source: bytes) -> None:
        self.row("estimate", f"{_range(estimate)}, on the {estimate.device}{uncalibrated_note(estimate.calibrated)}")
        self.row("limit", limit_text(estimate.bottleneck, estimate.roofline))
        lines = source.splitlines()
        for reason in estimate.reasons:
            self.row("why", f"{reason.cost:.0%} of its time: {reason.message}")
            if reason.line and reason.line <= len(lines):
                self.row(f"line {reason.line}", lines[reason.line - 1].decode(errors="replace").strip()[:500])

    def before_debugging(self, result: Result, name: str, source: bytes) -> None:
        """What the debugger's own text does not say."""
        verdict, found = self._opening(result, name, source), result.debugging
        debugger = found.debugger if found else None
        if not (debugger and debugger.about["failure"]):
            self._facts(verdict, source)
        self.row("case", debugger.title if debugger else verdict.case)
        self.row("config", verdict.config)
        self._printed(found.printed if found else ())

    def summary(self, marks: Sequence[Mark], kept_in: Sequence[Path]) -> None:
        def counts(marks: Sequence[Mark]) -> list[int]:
            return [sum(mark.verdict.verdict is outcome for mark in marks) for outcome in Outcome]

        self.console.print()
        if students := [(student, *counts(group)) for student, group in by_student(marks) if student.folder]:
            print_table(["Student", *Outcome], students)
        totals = ", ".join(f"{count} {outcome}" for count, outcome in zip(counts(marks), Outcome, strict=True))
        self.console.print(Text(printable(totals + f"; kept in {', '.join(map(str, kept_in))}" * bool(kept_in))))

    def row(self, label: str, text: str | None) -> None:
        width = max(self.console.width - _INDENT, 40)
        if lines := [part for line in printable(text or "").split("\n") for part in textwrap.wrap(line, width)]:
            self.console.print(_label(label), Text(("\n" + " " * _INDENT).join(lines)))

    def _opening(self, result: Result, name: str, source: bytes) -> Verdict:
        """Returns the verdict to go on with: for a file with a `breakpoint()` or a bare `print`, that on the rest."""
        self._heading(result.verdict, name, f" ({result.verdict.op})")
        if not result.otherwise:
            return result.verdict
        self._facts(result.verdict, source)
        self.row("otherwise", result.otherwise.reason or "nothing wrong was found")
        return result.otherwise

    def _facts(self, verdict: Verdict, source: bytes) -> None:
        self.row("what", verdict.message)
        if verdict.line and verdict.line <= len(lines := source.splitlines()):
            self.row(f"line {verdict.line}", lines[verdict.line - 1].decode(errors="replace").strip()[:500])

    def _printed(self, lines: Sequence[str]) -> None:
        """Each behind a bar, so that none can pass for a line of the verdict."""
        width = max(self.console.width - _INDENT - 2, 40)
        rows = [
            line[start : start + width] for line in map(str.expandtabs, lines) for start in range(0, len(line), width)
        ]
        for number, row in enumerate(rows):
            self.console.print(_label("" if number else "printed"), Text(f"| {printable(row)}"))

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
                f"{kernel.side} {number}",
                f"{kernel.shared_memory / 1024:.3g} KiB",
                kernel.registers,
                f"{kernel.spilled_bytes} B",
                kernel.load_width,
                kernel.stages,
                kernel.tensor_cores,
            )
            for number, kernel in enumerate(compiled, 1)
        ]
        print_table(["", "Shared", "Regs", "Spills", "Loads", "Stages", "Tensor cores"], rows)
        self.console.print()
        for number, kernel in enumerate(compiled, 1):
            self.row(str(number), f"{kernel.kernel}: {kernel.config}")
