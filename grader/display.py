"""Shows a verdict to a person."""

import textwrap

from rich.console import Console
from rich.text import Text

from triton_mutate.grader.terminal import printable
from triton_mutate.grader.verdict import Outcome, Reason, Verdict

_COLOURS = {Outcome.PASS: "green", Outcome.FAIL: "red", Outcome.UNVERIFIED: "yellow", Outcome.ERROR: "magenta"}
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


def show_verdict(verdict: Verdict, name: str, source: bytes, command: str) -> None:
    console = Console(highlight=False, soft_wrap=True)
    console.print(
        _title(verdict), Text(printable(f"{name}{f':{verdict.line}' if verdict.line else ''} ({verdict.op})"))
    )

    def row(label: str, text: str | None) -> None:
        if text:
            lines = [
                wrapped
                for line in printable(text).split("\n")
                for wrapped in textwrap.wrap(line, max(console.width - 12, 40))
            ]
            console.print(Text(f"  {label:<9}", "dim"), Text(("\n" + " " * 12).join(lines)))

    row("what", verdict.message)
    lines = source.splitlines()
    if verdict.line and verdict.line <= len(lines):
        row(f"line {verdict.line}", lines[verdict.line - 1].decode(errors="replace").strip()[:500])
    row("case", verdict.case)
    row("config", verdict.config)
    if verdict.reason:
        row("next", _ADVICE.get(verdict.reason))
        console.print(Text(f"  {'reproduce':<9}", "dim"), Text(printable(command)))


def show_line(verdict: Verdict, name: str) -> None:
    """One line among many."""
    place = f"{name}:{verdict.line}" if verdict.line else name
    detail = "" if verdict.verdict is Outcome.PASS else ": " + " ".join(verdict.message.split())
    Console(highlight=False, soft_wrap=True).print(_title(verdict), Text(printable(place + detail)))


def _title(verdict: Verdict) -> Text:
    return Text(" ".join(filter(None, [verdict.verdict.upper(), verdict.reason])), f"bold {_COLOURS[verdict.verdict]}")
