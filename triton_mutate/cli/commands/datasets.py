"""`mutate export` and `mutate solve`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from triton_mutate.base.errors import InternalError
from triton_mutate.base.storage import is_stream
from triton_mutate.base.text import printable
from triton_mutate.cli import options, terminal
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.verdict import Task

if TYPE_CHECKING:
    from triton_mutate.mutator.datasets.solve import Metadata


@click.command(cls=options.ListsValues)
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
@click.option(
    "--task",
    "tasks",
    multiple=True,
    type=click.Choice(Task, case_sensitive=False),
    metavar="TASK...",
    help=f"Only these tasks, of {', '.join(Task)}.  [default: all]",
)
@options.exercises
@options.settings
@options.jobs("Workers for sft and dpo, which run each exercise.  [default: one per core]")
@terminal.reports_errors
def export(
    name: str,
    out: Path,
    split: str | None,
    tasks: tuple[Task, ...],
    exercises: Path,
    settings: Settings,
    jobs: int | None,
) -> None:
    """Write exercises as training data."""
    from triton_mutate.grader.formats.replies import Exercises
    from triton_mutate.mutator.datasets.export import export

    with terminal.progress_bar("Exporting") as progress:
        exported = export(Exercises(exercises), name, out, split, tasks, settings, jobs, progress)
    counts = ", ".join(f"{count} {part}" for part, count in exported.rows.items() if count)
    answers = f"{exported.answers} distinct answer{'s' * (exported.answers != 1)}"
    click.echo(printable(f"Wrote {out}: {counts}, with {answers}"), err=is_stream(out))
    if exported.unpaired:
        click.echo(f"{exported.unpaired} exercises are left out: no wrong repair of them was found.", err=True)
    for part in (part for part, count in exported.rows.items() if not count):
        click.echo(f"The {part} split is empty: no exercise here is of one of its families of ops.", err=True)
    if exported.need_a_gpu:
        click.echo(
            f"{exported.need_a_gpu} rows are speed tasks, which cannot pass unless rewards are computed with "
            "TRITON_MUTATE_DEVICE=cuda. `--task debug recompile` leaves them out.",
            err=True,
        )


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
    from triton_mutate.mutator.datasets.solve import Interrupted, Limit, Model, Solver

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
                row = {key: getattr(details, key) for key in ("fault", "op", "difficulty", "verdict", "stopped_by")}
                terminal.print_json({"task_id": episode.task_id, **row, "attempts": len(details.attempts)})
    if solver.others:
        click.echo(
            printable(
                f"Not counted: {solver.others} episodes in {out} with another model, server, prompt or settings."
            ),
            err=True,
        )
    if cut_off := sum(episode.stopped_by is Limit.LENGTH for episode in finished):
        click.echo(f"{cut_off} replies were cut off, and count as unverified; raise --max-tokens.", err=True)
    if overflowed := sum(episode.stopped_by is Limit.CONTEXT for episode in finished):
        click.echo(f"{overflowed} episodes ended early, since a repair turn did not fit the context.", err=True)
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
            pairs = (rate.first_try, rate.first_judged), (rate.passed, rate.judged)
            shares = (f"{passed / judged:.0%}" if judged else "-" for passed, judged in pairs)
            rows.append((name, rate.judged, *shares, rate.unverified))
        terminal.print_table([heading, "Judged", "First try", "With repairs", "Unverified"], rows)
        click.echo()
