"""`mutate harvest`."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from triton_mutate.base.text import printable
from triton_mutate.cli import options, pytest_runs, terminal

if TYPE_CHECKING:
    from triton_mutate.mutator.harvest.campaign import Harvest, Outcome


@click.command(cls=pytest_runs.PassesOn, options_metavar="[OPTIONS]", epilog="Arguments after -- go to pytest.")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="PATH...")
@click.option("--out", type=options.FOLDER, required=True, help="The folder to write the ops to.")
@click.option(
    "--script",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the launches that this script makes, and not those of the tests.",
)
@click.option("--library", metavar="NAME", help="What to call the library.  [default: its package's name]")
@options.seconds("--seconds", "About how much CPU time each test function may take.  [default: 10]")
@pytest_runs.budget("CPU time after which no more test functions are begun. Run it again to go on.")
@options.target("The GPU to pass for.  [default: sm_90]")
@options.jobs("Test functions to run at once.  [default: one per core]")
@options.json
@terminal.reports_errors
def harvest(
    paths: tuple[Path, ...],
    pytest_args: list[str],
    out: Path,
    seconds: float | None,
    jobs: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Make an op of each kernel in PATH that its tests launch, for `mutate generate`. It needs no GPU.

    Exit codes: 0 there are ops, 2 bad usage, 3 no kernel became one.
    """
    from triton_mutate.grader.sandbox.confinement import why_unavailable
    from triton_mutate.mutator.suite.config import read_config
    from triton_mutate.mutator.suite.selection import triton_sources

    if settings["script"] and pytest_args:
        raise click.UsageError("give either --script or arguments for pytest")
    config = read_config()
    if not (sources := triton_sources(config, paths)):
        pytest_runs.give_up("nothing was harvested: these files have no Triton code")
    from triton_mutate.mutator.harness.session import BaselineError
    from triton_mutate.mutator.harvest.campaign import SECONDS_FOR_A_FUNCTION, HarvestPlan, harvest

    plan = HarvestPlan(
        sources,
        pytest_args or config.pytest_args,
        out.resolve(),
        seconds=seconds or SECONDS_FOR_A_FUNCTION,
        jobs=jobs or config.jobs,
        trusted=bool(why_unavailable()),  # the library's code has run here already
        **settings,
    )
    with pytest_runs.beside_tests("Harvesting") as (_, progress):
        try:
            found = harvest(plan, progress)
        except BaselineError as error:
            pytest_runs.give_up(error)
    for outcome in found.outcomes if as_json else ():
        keys = {"kernel": outcome.kernel, "file": outcome.file, "line": outcome.line, "reason": outcome.reason}
        terminal.print_json(keys | {"op": outcome.op and str(out / outcome.op.name), "new": outcome.is_new})
    for line in _report(found, out, lists_kernels=not as_json):
        click.echo(printable(line), err=as_json)
    if not any(outcome.op for outcome in found.outcomes):
        missing = "became an op" if found.outcomes else "ran"
        pytest_runs.give_up(f"nothing was harvested: no kernel of these files {missing}")


def _report(found: "Harvest", out: Path, lists_kernels: bool) -> Iterator[str]:
    made = [outcome for outcome in found.outcomes if outcome.op]
    left = [outcome for outcome in found.outcomes if not outcome.op]
    yield from pytest_runs.left_out(found.idle, "fail, or launch none of these kernels")
    if found.waiting:
        yield f"The budget ran out with {len(found.waiting)} test functions left; the same command goes on with those."
    if left and lists_kernels:
        yield f"Left out: {len(left)} of the kernels"
        yield from (f"  {_place(outcome)}: {outcome.reason}" for outcome in left)
    if made:
        kept = sum(not outcome.is_new for outcome in made)
        yield (
            f"Ops in {out}: {len(made)} of {len(found.outcomes)} kernels"
            + f", {kept} of them from before" * bool(kept)
            + "."
        )
        yield f"To make exercises of them: mutate generate --op {shlex.quote(str(out))}"


def _place(outcome: "Outcome") -> str:
    return f"{os.path.relpath(outcome.file)}{f':{outcome.line}' if outcome.line else ''}: `{outcome.kernel}`"
