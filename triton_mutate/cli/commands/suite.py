"""`mutate scan` and `mutate test`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from triton_mutate.base.outputs import check_distinct
from triton_mutate.base.text import printable
from triton_mutate.cli import options, pytest_runs, terminal
from triton_mutate.grader.settings import Device

if TYPE_CHECKING:
    from triton_mutate.mutator.suite.campaign import Summary
    from triton_mutate.mutator.suite.config import Config
    from triton_mutate.mutator.suite.results import Score, Tested
    from triton_mutate.mutator.suite.scan import ScannedMutant
    from triton_mutate.mutator.suite.selection import Selected

_TRIES, _TRIES_FOR_TESTS = 8, 40
_MOST_FACTS = 4


_selecting = options.together(
    click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="PATH..."),
    click.option("--fault", "faults", multiple=True, metavar="NAME", help="Only this fault. May be repeated."),
    click.option("--in-diff", metavar="FILE", help="Only lines that this unified diff touches; - is standard input."),
    click.option("--shard", metavar="K/N", help="Only shard K of N, counting from 0."),
)


def _select(config: "Config", **selection: Any) -> "Selected":
    from triton_mutate.mutator.suite.selection import select

    selected = select(config, **selection)
    for file in selected.skipped:
        click.echo(printable(f"Skipped {file.file}: {file.problem}"), err=True)
    return selected


def _show(site: "ScannedMutant", note: str = "") -> None:
    lines = [click.style(printable(f"{site.file}:{site.line}: {site.fault}"), bold=True)]
    for row in site.diff.split("\n"):
        if not row.startswith("@@"):
            lines.append(
                click.style(printable(f"  {row[0]} {row[1:].strip()}"), fg="green" if row[0] == "+" else "red")
            )
    click.echo("\n".join([*lines, *([printable(f"  {note}")] if note else [])]))


@click.command()
@_selecting
@options.json
@terminal.reports_errors
def scan(as_json: bool, **selection: Any) -> None:
    """List the mutants of any Triton source. Nothing is run."""
    from triton_mutate.mutator.suite.config import read_config

    sites = _select(read_config(), **selection).sites
    for site in sites:
        if as_json:
            terminal.print_json(site.to_json())
        else:
            _show(site)
    if not as_json:
        click.echo(f"\n{len(sites)} mutants in {len({site.file for site in sites})} files")


@click.command(cls=pytest_runs.PassesOn, options_metavar="[OPTIONS]", epilog="Arguments after -- go to pytest.")
@_selecting
@click.option(
    "--fail-under", type=click.FloatRange(0, 100), metavar="PERCENT", help="The least score that passes.  [default: 0]"
)
@click.option("--write-tests", type=options.FILE, help="Write the fewest pytest tests that kill the missed mutants.")
@click.option(
    "--tries",
    type=click.IntRange(0),
    metavar="N",
    help=f"Inputs to try on each missed mutant.  [default: {_TRIES}; {_TRIES_FOR_TESTS} with --write-tests]",
)
@pytest_runs.assume
@pytest_runs.budget("Test a random sample of the mutants in about this many seconds.")
@click.option("--no-screening", is_flag=True, help="Run the tests from their start for every mutant. It is slower.")
@options.device("Where to run the tests; cpu is the simulator.")
@options.bounds
@options.jobs("Mutants to test at once.  [default: one per core; 4 on a GPU]")
@options.timeout("Seconds for each mutant.  [default: from the baseline]")
@click.option(
    "--resume", is_flag=True, help="Keep earlier outcomes, if the code, the tests and their data are the same."
)
@click.option(
    "--out", type=options.FOLDER, default="mutate.out", show_default=True, help="The folder for reports and logs."
)
@click.option("--stryker", type=options.FILE, help="Stryker JSON.  [default: OUT/report.json]")
@click.option("--html", type=options.FILE, help="The HTML report.  [default: OUT/report.html]")
@options.json
@terminal.reports_errors
def test(
    pytest_args: list[str],
    fail_under: float | None,
    write_tests: Path | None,
    tries: int | None,
    assumptions: tuple[str, ...],
    budget: float | None,
    no_screening: bool,
    device: Device,
    bounds: str | None,
    jobs: int | None,
    timeout: float | None,
    resume: bool,
    out: Path,
    stryker: Path | None,
    html: Path | None,
    as_json: bool,
    **selection: Any,
) -> None:
    """Find the realistic kernel bugs that a pytest suite would miss, and the inputs that would show them.

    Your files are never edited. Exit codes: 0 the score is high enough, 1 it is not, 2 bad usage, 3 nothing was tested.
    """
    from triton_mutate.base.storage import write_atomically
    from triton_mutate.mutator.suite import reports
    from triton_mutate.mutator.suite.config import check_assumptions, read_config
    from triton_mutate.mutator.suite.results import Score, Status, prepare_folder, shard_suffix

    config = read_config()
    selected = _select(config, testable=True, **selection)
    sites, sources = selected.sites, selected.sources
    if not sites and sources and not selected.skipped and (selection["in_diff"] or selection["shard"]):
        return click.echo(f"There is no mutant in this {'diff' if selection['in_diff'] else 'shard'}.", err=True)
    if not sites:
        pytest_runs.give_up("there are no mutants to test")
    shard = selection["shard"]
    stryker = stryker or out / f"report{shard_suffix(shard)}.json"
    html = html or out / f"report{shard_suffix(shard)}.html"
    prepare_folder(out)
    reports.check_reports(stryker, html, shard)
    from triton_mutate.mutator.harness.session import BaselineError
    from triton_mutate.mutator.suite.campaign import Plan, test_mutants
    from triton_mutate.mutator.suite.written_tests import check_test_file

    if write_tests:
        check_distinct(stryker, html, write_tests)
        check_test_file(write_tests)
    plan = Plan(
        sites,
        sources,
        pytest_args or config.pytest_args,
        out.resolve(),
        device,
        jobs or config.jobs,
        timeout,
        resume,
        whole_storage=(bounds or config.bounds) == "storage",
        shard=shard,
        screening=not no_screening,
        budget=budget,
        tries=(_TRIES_FOR_TESTS if write_tests else _TRIES) if tries is None else tries,
        assumptions=check_assumptions([*config.assume, *assumptions]),
        test_file=write_tests,
    )
    with pytest_runs.beside_tests("Testing mutants") as (stdout, progress):

        def report(mutant: "Tested") -> None:
            if as_json:
                print(json.dumps(mutant.to_json()), file=stdout, flush=True)

        try:
            summary = test_mutants(plan, report, progress)
        except BaselineError as error:
            pytest_runs.give_up(error)
    score = Score.of(summary.tested, len(sites))
    notes = [*pytest_runs.left_out(summary.left_out, "do not pass with no mutant"), *summary.notes]
    write_atomically(stryker, reports.stryker(summary.tested, sources, shard).encode())
    write_atomically(html, reports.html(summary.tested, sources, score, notes, shard).encode(errors="replace"))
    if not as_json:
        _summarize(summary, score, html, write_tests)
    for note in [*notes, *[f"Score: {score}"] * (as_json and score.is_sample)]:
        click.echo(printable(note), err=True)
    if score.counts[Status.EQUIVALENT] == len(sites):
        return None
    if score.scored == score.counts[Status.NO_COVERAGE]:
        pytest_runs.give_up("no mutant was tested: no test that passes launches a kernel of these files")
    sys.exit(int(score.percent < (config.fail_under if fail_under is None else fail_under)))


def _summarize(summary: "Summary", score: "Score", html: Path, test_file: Path | None) -> None:
    from triton_mutate.mutator.suite.advice import advise, note_on
    from triton_mutate.mutator.suite.reports import EXPLANATIONS
    from triton_mutate.mutator.suite.results import Status

    for advice in advise(summary.tested):
        click.secho(advice.heading, fg="yellow", bold=True)
        written = summary.written.get(advice.input)
        lines = [advice.input, advice.explanation, written and f"Written as {test_file}::{written}"]
        lines += [f"In your tests, {fact}." for fact in advice.facts[:_MOST_FACTS]]
        click.echo("".join(printable(f"  {line}") + "\n" for line in lines if line))
        for mutant in advice.mutants if advice.mutants[0].status is Status.SURVIVED else ():
            _show(mutant.site, note_on(mutant))
            click.echo()
    for status in (Status.SIMULATOR_ONLY, Status.ERROR):
        if found := [mutant for mutant in summary.tested if mutant.status is status]:
            click.secho(f"{status.upper()}: {EXPLANATIONS[status]}", fg="yellow", bold=True)
            for mutant in sorted(found, key=lambda mutant: (mutant.site.file, mutant.site.start)):
                message = mutant.result.message.partition("\n")[0].split(": ", 1)[-1]
                click.echo(printable(f"  {mutant.site.file}:{mutant.site.line}: {mutant.site.fault}: {message}"))
            click.echo()
    for status in (status for status in Status if score.counts[status]):
        click.echo(f"{score.counts[status]:6} {status:<15} {EXPLANATIONS[status]}")
    click.echo(printable(f"\nScore: {score}\nReport: {html}"))
    if summary.written:
        click.echo(printable(f"Wrote {len(summary.written)} tests to {test_file}"))
