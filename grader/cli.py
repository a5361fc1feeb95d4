"""The `grade` command."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from triton_mutate.grader import terminal
from triton_mutate.grader.record.workers import Nursery
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Outcome, UsageError, Verdict

if TYPE_CHECKING:
    from triton_mutate.grader.batch import Item

_WORST_FIRST = (4, 2, 1, 3, 0)
_WORTH_A_POOL = 6  # files; each of a pool's workers has to import torch first


@click.command(context_settings=terminal.CONTEXT)
@click.argument(
    "paths",
    nargs=-1,
    required=True,
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE|DIR|REPLIES.jsonl...",
)
@click.option("--op", metavar="OP", help="The op's name or folder, if the file does not say.")
@terminal.grading_options
@terminal.exercises_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep verdicts in this file, and resume from it.  [default for replies: REPLIES.verdicts.jsonl]",
)
@terminal.pool_options
@terminal.json_option
@click.version_option(package_name="triton-mutate")
@terminal.reports_errors
def main(
    paths: tuple[Path, ...],
    op: str | None,
    settings: Settings,
    exercises: Path,
    out: Path | None,
    jobs: int | None,
    ray: str | None,
    as_json: bool,
) -> None:
    """Check repaired Triton kernels: their values, their use of memory and, on a GPU, their speed.

    A folder stands for every fix.py in it. REPLIES.jsonl has rows with `task_id` and `completion`.

    Exit codes: 0 pass, 1 fail, 2 bad usage, 3 unverified, 4 the grader itself failed.
    """
    replies = [path for path in paths if path.suffix.lower() == ".jsonl"]
    out = out or (replies[0].with_suffix(".verdicts.jsonl") if replies else None)
    if out and out.resolve() in {path.resolve() for path in paths}:
        raise UsageError(f"--out {out} is one of the inputs")
    is_batch = bool(out or ray or jobs or len(paths) >= _WORTH_A_POOL or any(map(_holds_many, paths)))
    tally: Counter[int] = Counter()

    def complain(label: dict[str, object], message: object) -> None:
        tally[terminal.USAGE_EXIT_CODE] += 1
        if as_json and "row" in label:
            terminal.print_json({**label, **Verdict("", None, Outcome.ERROR, str(message)).to_json(), "op": None})
        terminal.print_error(message)

    with ExitStack() as stack:
        # Importing torch takes most of the time, so that starts before anything else is imported here.
        nursery = None if is_batch else stack.enter_context(closing(Nursery(sandboxed=not settings.trusted)))
        from triton_mutate.grader import display
        from triton_mutate.grader.batch import grade_stream
        from triton_mutate.grader.inputs import count_items, read_items
        from triton_mutate.grader.ray_pool import open_pool

        items = read_items(paths, op, exercises, complain)
        if nursery:
            verdicts = _one_by_one(settings, nursery, list(items))
        else:
            pool = stack.enter_context(open_pool(settings, ray, jobs))
            verdicts = grade_stream(pool, items, out, in_order=not replies)
            verdicts = terminal.counted(verdicts, "Grading", lambda: count_items(paths))
        for item, verdict in verdicts:
            tally[verdict.verdict.exit_code] += 1
            if as_json:
                terminal.print_json({**item.label, **verdict.to_json()})
            elif is_batch:
                display.show_line(verdict, item.name)
            else:
                display.show_verdict(verdict, item.name, item.candidate.source, _command(item.name, op, settings))
    if not tally:
        raise UsageError("there is nothing to grade")
    if is_batch and not as_json:
        click.echo(
            "\n"
            + ", ".join(f"{tally[each.exit_code]} {each}" for each in Outcome)
            + (f"; kept in {out}" if out else "")
        )
    sys.exit(min(tally, key=_WORST_FIRST.index))


def _holds_many(path: Path) -> bool:
    return path.is_dir() and not (path / "fix.py").exists()


def _one_by_one(settings: Settings, nursery: Nursery, items: list["Item"]) -> Iterator[tuple["Item", Verdict]]:
    from triton_mutate.grader.grading import Grader

    if not items:
        return
    with Grader(settings, nursery) as grader:
        for item in items:
            with terminal.progress_bar(f"Grading {item.name}") as progress:
                verdict = grader.grade(item.candidate, progress)
            yield item, verdict


def _command(file: str, op: str | None, settings: Settings) -> str:
    """The command that gives this verdict again. The same file always gets the same inputs."""
    words = ["grade", file, *(["--op", op] if op else [])]
    words += ["--device", settings.device] if settings.device is not Device.AUTO else []
    words += ["--target", settings.target.name] if settings.target else []
    return shlex.join(words + ["--trusted"] * settings.trusted)
