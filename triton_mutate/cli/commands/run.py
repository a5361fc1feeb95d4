"""`mutate run`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from triton_mutate.base.text import printable
from triton_mutate.cli import options, terminal
from triton_mutate.grader.card import Card, card_for, target_of

if TYPE_CHECKING:
    from triton_mutate.mutator.launch_estimates import LaunchEstimates

_MOST_LAUNCHES = 20


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGS]...")
@options.target("The GPU to pass for.  [default: sm_90]")
@options.bounds
@click.option("--no-checks", is_flag=True, help="Go on past any fault that a GPU would most likely hide.")
@click.option("--strict", is_flag=True, help="Exit with 3 if anything was not simulated, or nothing was checked.")
@click.option("--baseline", type=options.FILE, help="Accept the findings that this file lists.")
@click.option("--update-baseline", is_flag=True, help="Accept every finding, and add it to the baseline.")
@click.option("--sarif", type=options.FILE, help="Write the findings as SARIF.")
@click.option("--repro", "reproducers", type=options.FOLDER, help="Save a reproducer here.  [default: a temporary one]")
@click.option("--pdb", is_flag=True, help="Open pdb at a fault, with that program's variables.")
@click.option("--estimate", is_flag=True, help="Estimate each launch's time on the GPU, and say what slows it.")
@options.card
@terminal.reports_errors
def run(
    script: Path,
    arguments: tuple[str, ...],
    bounds: str | None,
    no_checks: bool,
    estimate: bool,
    card: Card | None,
    **settings: Any,
) -> None:
    """Run a script that was written for CUDA on the simulator. A memory fault or a race stops it at the kernel's line.

    Exit codes: the script's own; 1 for a fault; 3 if the simulator lacks something. The script is not sandboxed.
    """
    from triton_mutate.capture import triton_api  # noqa: F401 (first, since it refuses an unsupported Triton)
    from triton_mutate.live.script import run_script
    from triton_mutate.live.session import Session, SessionSettings

    settings["target"] = settings["target"] or (card and target_of(card))
    session = Session(SessionSettings(whole_storage=bounds == "storage", checks=not no_checks, **settings))
    if not (estimate or card):
        sys.exit(run_script(session, script, arguments))
    from triton_mutate.mutator.launch_estimates import LaunchEstimates

    card = card_for(session.live.target, card)
    estimates = LaunchEstimates(session.live, card)
    try:
        sys.exit(run_script(session, script, arguments))
    finally:
        click.echo(printable("\n".join(_report(estimates, card))), err=True)


def _report(estimates: "LaunchEstimates", card: Card) -> Iterator[str]:
    from triton_mutate.grader.estimate.wording import limit_text, uncalibrated_note

    def at(place: tuple[str | None, int | None]) -> str:
        return f"{place[0]}:{place[1]}: " if place[0] else ""

    found = estimates.results()
    yield f"\nEstimates for the {card.device}, with a cold cache{uncalibrated_note(bool(card.kernels))}."
    for one in found[:_MOST_LAUNCHES]:
        yield f"{at(one.place)}`{one.name}` on the grid {one.grid}" + f", {one.times} times" * (one.times > 1)
        yield f"  estimate  {one.us:,.1f} µs, likely {one.low:,.1f} to {one.high:,.1f}" + f", with {one.config}" * bool(
            one.config
        )
        yield f"  limit     {limit_text(one.bottleneck, one.roofline)}"
        yield from (
            f"  why       {why.us / one.us:.0%} of its time: {at(why.place)}{why.message}" for why in one.reasons
        )
    if rest := found[_MOST_LAUNCHES:]:
        yield f"And {len(rest):,} more, which take about {sum(one.us * one.times for one in rest):,.0f} µs in all."
    yield from (f"No estimate for {why}" for why in sorted(estimates.left_out))
    if not found and not estimates.left_out:
        yield "This process launched no kernel."
