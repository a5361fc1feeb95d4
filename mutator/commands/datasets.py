"""`mutate export` and `mutate solve`."""

from collections import defaultdict
from pathlib import Path

import click

from triton_mutate.grader import options, terminal
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.verdict import GraderFailed, Outcome

_GIVE_UP_AFTER = 5  # failures of the server in a row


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
    from triton_mutate.grader.replies import Exercises
    from triton_mutate.mutator.datasets.export import export

    counts = export(Exercises(exercises), name, out, split)
    click.echo(
        terminal.printable(f"Wrote {out}: " + ", ".join(f"{count} {each}" for each, count in counts.most_common()))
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
    from triton_mutate.grader.pool import Pool
    from triton_mutate.grader.replies import Exercises
    from triton_mutate.mutator.datasets.solve import Interrupted, Model, Solver

    folder = Exercises(exercises)
    entries = sorted(folder.entries, key=lambda entry: entry.id[::-1])[:count]  # an id ends in a hash
    groups: dict[tuple[str, str], list[tuple[Outcome, int]]] = defaultdict(list)
    problems, in_a_row = [], 0
    with Pool(settings) as pool:
        episodes = Solver(Model(base_url, model, max_tokens, temperature), folder, pool, repairs).episodes(
            entries, out, concurrency
        )
        for episode in terminal.counted(episodes, "Solving", lambda: len(entries)):
            if isinstance(episode, Interrupted):
                problems.append(episode)
                if (in_a_row := in_a_row + 1) == _GIVE_UP_AFTER:
                    break
                continue
            details, in_a_row = episode.metadata, 0
            row = {"fault": details.fault, "op": details.op, "difficulty": details.difficulty}
            for group in (*row.items(), ("total", "all")):
                groups[group].append((details.verdict, len(details.attempts)))
            if as_json:
                terminal.print_json(
                    {"task_id": episode.task_id, **row, "verdict": details.verdict, "attempts": len(details.attempts)}
                )
    for heading in () if as_json or not groups else ("fault", "op", "difficulty", "total"):
        rates = [(name, *_rates(found)) for (kind, name), found in sorted(groups.items()) if kind == heading]
        terminal.print_table([heading.title(), "Judged", "First try", "With repairs", "Unverified"], rates)
        click.echo()
    if problems:
        left = len(entries) - len(groups["total", "all"])
        raise GraderFailed(
            f"{left} exercises have no result; run this again to resume. The last problem: {problems[-1]}"
        )


def _rates(found: list[tuple[Outcome, int]]) -> tuple[object, ...]:
    judged = sum(verdict is not Outcome.UNVERIFIED for verdict, _ in found)
    tries = [attempts for verdict, attempts in found if verdict is Outcome.PASS]
    first, last = (f"{passed / judged:.0%}" if judged else "-" for passed in (tries.count(1), len(tries)))
    return judged, first, last, len(found) - judged
