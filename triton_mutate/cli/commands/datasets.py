"""`mutate export` and `mutate solve`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from triton_mutate.base.errors import InternalError
from triton_mutate.base.text import printable
from triton_mutate.cli import options, terminal
from triton_mutate.grader.settings import Settings

if TYPE_CHECKING:
    from triton_mutate.mutator.datasets.solve import Metadata


@click.command()
@click.option(
    "--format",
    "name",
    required=True,
    type=click.Choice(["sparkproof", "sft", "dpo", "trl", "verl"], case_sensitive=False),
)
@click.option("--out", required=True, type=options.FILE, help="FILE.jsonl or FILE.parquet.")
@click.option(
    "--split",
    type=click.Choice(["train", "dev", "test"], case_sensitive=False),
    help="Only this split.  [default: all, told apart by the `split` column]",
)
@options.exercises
@terminal.reports_errors
def export(name: str, out: Path, split: str | None, exercises: Path) -> None:
    """Write exercises as training data."""
    from triton_mutate.grader.formats.replies import Exercises
    from triton_mutate.mutator.datasets.export import export

    counts = export(Exercises(exercises), name, out, split)
    click.echo(printable(f"Wrote {out}: " + ", ".join(f"{count} {each}" for each, count in counts.most_common())))


@click.command()
@click.option(
    "--base-url",
    required=True,
    metavar="URL",
    help="An OpenAI-compatible server. Its key, if any, is read from OPENAI_API_KEY.",
)
@click.option("--model", required=True, metavar="NAME")
@click.option(
    "--repairs", type=click.IntRange(0), default=2, show_default=True, help="More turns after a failed attempt."
)
@click.option("--count", type=click.IntRange(1), help="Attempt only this many exercises, spread over the ops.")
@click.option("--max-tokens", type=click.IntRange(1), help="For each reply.  [default: the server's]")
@click.option("--temperature", type=click.FloatRange(0), help="[default: the server's]")
@click.option("--concurrency", type=click.IntRange(1), default=8, show_default=True, help="Requests at once.")
@click.option(
    "--out",
    type=options.FILE,
    default="episodes.jsonl",
    show_default=True,
    help="Keep episodes in this file, and resume from it.",
)
@options.exercises
@options.settings
@options.json
@terminal.reports_errors
def solve(
    base_url: str,
    model: str,
    repairs: int,
    count: int | None,
    max_tokens: int | None,
    temperature: float | None,
    concurrency: int,
    out: Path,
    exercises: Path,
    settings: Settings,
    as_json: bool,
) -> None:
    """Let a model attempt exercises, and show its pass rates by fault, op and difficulty."""
    from triton_mutate.grader.batch.pool import Pool
    from triton_mutate.grader.formats.replies import Exercises
    from triton_mutate.mutator.datasets.solve import Interrupted, Model, Solver

    folder = Exercises(exercises)
    entries = sorted(folder.entries, key=lambda entry: entry.id[::-1])[:count]  # an id ends in a hash
    finished, problems = [], []
    with Pool(settings) as pool:
        solver = Solver(Model(base_url, model, max_tokens, temperature), folder, pool, repairs)
        for episode in terminal.counted(solver.episodes(entries, out, concurrency), "Solving", lambda: len(entries)):
            if isinstance(episode, Interrupted):
                problems.append(episode)
                continue
            finished.append(details := episode.metadata)
            if as_json:
                row = {key: getattr(details, key) for key in ("fault", "op", "difficulty", "verdict")}
                terminal.print_json({"task_id": episode.task_id, **row, "attempts": len(details.attempts)})
    if finished and not as_json:
        _print_rates(finished)
    if problems:
        left = len(entries) - len(finished)
        raise InternalError(
            f"{left} exercises have no result; run this again to resume. The last problem: {problems[-1]}"
        )


def _print_rates(episodes: list["Metadata"]) -> None:
    from triton_mutate.mutator.datasets.rates import GROUPINGS, pass_rates

    for heading, group in GROUPINGS.items():
        rows = []
        for name, rate in pass_rates(episodes, group).items():
            shares = (f"{count / rate.judged:.0%}" if rate.judged else "-" for count in (rate.first_try, rate.passed))
            rows.append((name, rate.judged, *shares, rate.unverified))
        terminal.print_table([heading, "Judged", "First try", "With repairs", "Unverified"], rows)
        click.echo()
