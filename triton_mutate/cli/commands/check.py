"""`mutate check`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from triton_mutate.base.text import printable
from triton_mutate.cli import options, pytest_runs, terminal

if TYPE_CHECKING:
    from triton_mutate.mutator.check.findings import Checked, Finding

_MOST_LISTED = 10


@click.command(cls=pytest_runs.PassesOn, options_metavar="[OPTIONS]", epilog="Arguments after -- go to pytest.")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="PATH...")
@click.option(
    "--script",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Start from the calls that this script makes, and not from the tests.",
)
@pytest_runs.assume
@pytest_runs.budget("About how long to search in all.  [default: up to 30 for each test function]")
@options.target("The GPU to pass for.  [default: sm_90]")
@options.bounds
@options.jobs("Test functions to explore at once.  [default: one per core]")
@click.option("--baseline", type=options.FILE, help="Accept the findings that this file lists.")
@click.option("--update-baseline", is_flag=True, help="Accept every finding, and add it to the baseline.")
@click.option("--sarif", type=options.FILE, help="Write the findings as SARIF.")
@click.option(
    "--out", type=options.FOLDER, default="mutate.out", show_default=True, help="The folder for reproducers and logs."
)
@options.json
@terminal.reports_errors
def check(
    paths: tuple[Path, ...],
    pytest_args: list[str],
    assumptions: tuple[str, ...],
    bounds: str | None,
    jobs: int | None,
    out: Path,
    as_json: bool,
    **settings: Any,
) -> None:
    """Find latent bugs in kernels as they are, by varying the inputs that their tests give them. It needs no GPU.

    Exit codes: 0 no finding, 1 a finding, 2 bad usage, 3 nothing was checked.
    """
    from triton_mutate.base.outputs import begins_with, check_output
    from triton_mutate.mutator.suite.config import check_assumptions, read_config
    from triton_mutate.mutator.suite.results import prepare_folder
    from triton_mutate.mutator.suite.selection import triton_sources

    if settings["script"] and pytest_args:
        raise click.UsageError("give either --script or arguments for pytest")
    config = read_config()
    assumed = check_assumptions([*config.assume, *assumptions])
    if settings["sarif"]:
        check_output(settings["sarif"], "a SARIF file", begins_with(r'.{0,600}"name":\s*"triton-mutate"'))
    if not (sources := triton_sources(config, paths)):
        pytest_runs.give_up("nothing was checked: these files have no Triton code")
    prepare_folder(out)
    from triton_mutate.mutator.check.campaign import CheckPlan, check_kernels
    from triton_mutate.mutator.harness.session import BaselineError

    plan = CheckPlan(
        sources,
        pytest_args or config.pytest_args,
        out.resolve(),
        jobs=jobs or config.jobs,
        whole_storage=(bounds or config.bounds) == "storage",
        assumptions=assumed,
        **settings,
    )
    with pytest_runs.beside_tests("Trying inputs") as (_, progress):
        try:
            checked = check_kernels(plan, progress)
        except BaselineError as error:
            pytest_runs.give_up(error)
    for number, finding in enumerate(checked.findings, 1):
        if as_json:
            terminal.print_json(finding.to_json())
        else:
            _show(number, finding)
    for line in _closing(checked):
        click.echo(printable(line), err=as_json)
    if not checked.inputs and not checked.findings:
        pytest_runs.give_up("nothing was checked: no kernel of these files ran")
    sys.exit(int(bool(checked.findings)))


def _show(number: int, finding: "Finding") -> None:
    row, code = finding.to_json(), finding.symptom.as_fault().code
    click.secho(printable(f"{number}. {row['file']}:{row['line']}: {row['reason']} in `{row['kernel']}`"), bold=True)
    lines = [f"    {code}", finding.symptom.message, f"The input ({finding.ordinariness}): {finding.input}"]
    click.echo("".join(printable(f"  {line}") + "\n" for line in [*lines, f"To reproduce: mutate run {finding.repro}"]))


def _closing(checked: "Checked") -> Iterator[str]:
    from triton_mutate.mutator.check.findings import relative

    overflows = sorted(filter(None, checked.overflows.values()), key=lambda found: (found.nbytes, found.kernel))
    for overflow in overflows:
        yield f"{relative(overflow.file)}:{overflow.line}: {overflow.message}, as in {overflow.input}"
    if safe := sorted(kernel for kernel, overflow in checked.overflows.items() if not overflow):
        yield f"No offset overflows 32 bits within 1 TiB in: {', '.join(safe)}"
    yield from pytest_runs.left_out(checked.left_out, "could not be varied")
    if checked.unlaunched:
        yield f"NOT CHECKED, since nothing launched them: {len(checked.unlaunched)} of the kernels"
        yield from (f"  {kernel}" for kernel in checked.unlaunched[:_MOST_LISTED])
    if checked.cut_short:
        yield f"Time ran out with inputs left for {len(checked.cut_short)} of the tests; a larger --budget tries more."
    accepted = len(checked.by_key) - len(checked.findings)
    tried = f"{checked.inputs:,} inputs ran, and {checked.refused:,} more were refused"
    yield f"Findings: {len(checked.findings)}{f', and {accepted} accepted' * bool(accepted)}. {tried}."
