"""`mutate scan` and `mutate test`."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

import click

from triton_mutate.base.text import printable
from triton_mutate.cli import options, terminal
from triton_mutate.grader.settings import Device

if TYPE_CHECKING:
    from triton_mutate.mutator.suite.config import Config
    from triton_mutate.mutator.suite.reports import Results
    from triton_mutate.mutator.suite.scan import ScannedMutant
    from triton_mutate.mutator.suite.selection import Selected

NOTHING_TESTED = 3


class _PassesOn(click.Command):
    """Keeps what follows `--` apart, as `pytest_args`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["pytest_args"] = args[split + 1 :]
        return rest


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


@click.command(cls=_PassesOn, options_metavar="[OPTIONS]", epilog="Arguments after -- go to pytest.")
@_selecting
@click.option(
    "--fail-under", type=click.FloatRange(0, 100), metavar="PERCENT", help="The least score that passes.  [default: 0]"
)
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
    """Find the realistic kernel bugs that a pytest suite would miss. Your files are never edited.

    Exit codes: 0 the score is high enough, 1 it is not, 2 bad usage, 3 the baseline fails or nothing was tested.
    """
    from triton_mutate.base.storage import write_atomically
    from triton_mutate.mutator.suite import reports
    from triton_mutate.mutator.suite.config import read_config
    from triton_mutate.mutator.suite.results import MutantResult, Score, Status, prepare_folder, shard_suffix

    config = read_config()
    selected = _select(config, testable=True, **selection)
    sites, sources = selected.sites, selected.sources
    if not sites:
        _give_up("there are no mutants to test")
    shard = selection["shard"]
    stryker = stryker or out / f"report{shard_suffix(shard)}.json"
    html = html or out / f"report{shard_suffix(shard)}.html"
    prepare_folder(out)
    reports.check_reports(stryker, html, shard)
    from triton_mutate.mutator.suite.campaign import Plan, test_mutants
    from triton_mutate.mutator.suite.session import BaselineError

    storage = (bounds or config.bounds) == "storage"
    plan = Plan(
        sites,
        sources,
        pytest_args or config.pytest_args,
        out.resolve(),
        device,
        jobs or config.jobs,
        timeout,
        resume,
        storage,
        shard,
    )
    results: list[tuple[ScannedMutant, MutantResult]] = []
    # The tests' own output goes to a log, so these keep the way to the user open.
    with (
        _copy_of(sys.stdout) as stdout,
        _copy_of(sys.stderr) as stderr,
        terminal.progress_bar("Testing mutants", stderr) as progress,
    ):

        def report(site: "ScannedMutant", outcome: MutantResult) -> None:
            results.append((site, outcome))
            progress(len(results) / len(sites))
            if as_json:
                row = {"status": outcome.status, "test": outcome.test, "message": outcome.message}
                print(json.dumps(site.to_json() | row), file=stdout, flush=True)

        try:
            test_mutants(plan, report)
        except BaselineError as error:
            _give_up(error)
    write_atomically(stryker, reports.stryker(results, sources, shard).encode())
    write_atomically(html, reports.html(results, sources, shard).encode(errors="replace"))
    score = Score.of(outcome for _, outcome in results)
    if not as_json:
        _summarize(results, html)
    if score.scored == score.counts[Status.NO_COVERAGE]:
        _give_up("no mutant was tested. Do the tests import these very files, and launch their kernels?")
    sys.exit(int(score.percent < (config.fail_under if fail_under is None else fail_under)))


def _copy_of(stream: TextIO) -> TextIO:
    return open(os.dup(stream.fileno()), "w", encoding=stream.encoding, errors="replace")


def _give_up(why: object) -> NoReturn:
    terminal.print_error(why)
    sys.exit(NOTHING_TESTED)


def _summarize(results: "Results", html: Path) -> None:
    from triton_mutate.mutator.faults import all_faults
    from triton_mutate.mutator.suite.reports import EXPLANATIONS
    from triton_mutate.mutator.suite.results import Score, Status

    for status in (Status.ERROR, Status.SIMULATOR_ONLY, Status.SURVIVED):
        found = sorted(
            (pair for pair in results if pair[1].status is status), key=lambda pair: (pair[0].file, pair[0].start)
        )
        if found:
            click.secho(f"{status.upper()}: {EXPLANATIONS[status]}\n", fg="yellow")
        for site, outcome in found:
            _show(
                site,
                f"To expose it, test with {all_faults()[site.fault].exposed_by}."
                if status is Status.SURVIVED
                else outcome.message.partition("\n")[0],
            )
            click.echo()
    score = Score.of(outcome for _, outcome in results)
    for status in (status for status in Status if score.counts[status]):
        click.echo(f"{score.counts[status]:6} {status:<15} {EXPLANATIONS[status]}")
    click.echo(printable(f"\nScore: {score}\nReport: {html}"))
