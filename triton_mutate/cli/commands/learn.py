"""`mutate train`, `mutate hint` and `mutate solution`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from triton_mutate.base.text import printable
from triton_mutate.cli import options, terminal
from triton_mutate.cli.sandboxing import sandbox_if_possible
from triton_mutate.grader.settings import Device, Settings

if TYPE_CHECKING:
    from triton_mutate.mutator.trainer.exercise import Exercise

COURSE = "triton-course"
_exercise_argument = click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))


def _default() -> Path:
    return Path(COURSE if Path(COURSE).is_dir() else ".")


@click.command()
@click.argument("topic", required=False)
@click.option("--dir", "folder", type=options.FOLDER, help=f"Where the course is kept.  [default: {COURSE}]")
@click.option("--exercises", type=options.FOLDER, help="Work through this folder from `mutate generate` instead.")
@options.settings
@options.estimates
@terminal.reports_errors
def train(topic: str | None, folder: Path | None, exercises: Path | None, settings: Settings) -> None:
    """Work through a course of broken kernels, from a dropped mask to attention. It regrades on every save."""
    from triton_mutate.cli.trainer.loop import Trainer
    from triton_mutate.grader.batch.pool import Pool
    from triton_mutate.grader.formats.manifest import read_manifest
    from triton_mutate.grader.grade import Grader
    from triton_mutate.mutator.trainer.course import adopt_exercises, build_course
    from triton_mutate.mutator.trainer.progress import FILE_NAME, changing_progress, read_progress

    if exercises and folder:
        raise click.UsageError("give --dir or --exercises, not both")
    if exercises:
        adopt_exercises(exercises)
    folder = (
        exercises or folder or Path("." if Path(FILE_NAME).exists() and Path("manifest.jsonl").exists() else COURSE)
    )
    is_ours = not any(entry.op_folder for entry in read_manifest(folder).values())
    settings, notice = sandbox_if_possible(settings) if is_ours else (settings, "")
    with Grader(settings) as grader:
        if not read_progress(folder).course:
            with Pool(settings) as pool, terminal.progress_bar("Making the course") as progress:
                lessons = build_course(pool, folder, progress)
            with changing_progress(folder) as saved:
                saved.course = saved.course or lessons
        Trainer(folder, grader).run(topic, notice)


@click.command()
@_exercise_argument
@terminal.reports_errors
def hint(path: Path | None) -> None:
    """Show one more hint for the exercise at PATH, or for the course's current one."""
    from triton_mutate.mutator.classroom.handouts import handed_out_hints
    from triton_mutate.mutator.trainer.exercise import Exercise, Hints
    from triton_mutate.mutator.trainer.progress import take_hint

    path = path or _default()
    folder = (path.parent if path.is_file() else path).resolve()
    if allowed := handed_out_hints(folder):
        hints = Hints(take_hint(folder, folder.name, allowed), len(allowed))
    else:
        exercise = Exercise.at(path)
        hints = exercise.take_hint(partial(_is_right, exercise))
    if hints.mended:
        click.echo("You have mended one bug. These are about the other." if hints.total else "Both bugs are mended.")
    for number, text in enumerate(hints.taken, 1):
        click.echo(printable(f"Hint {number} of {hints.total}: {text}"))


def _is_right(exercise: "Exercise", source: str) -> bool:
    from triton_mutate.grader.grade import Grader

    settings = Settings(Device.CPU)
    with Grader(settings if exercise.entry.op_folder else sandbox_if_possible(settings)[0]) as grader:
        return exercise.is_right(grader, source)


@click.command()
@_exercise_argument
@click.option("--source", is_flag=True, help="Print the whole repaired file instead.")
@terminal.reports_errors
def solution(path: Path | None, source: bool) -> None:
    """Show the fault in the exercise at PATH, or in the course's current one. No file is changed."""
    from rich.console import Console
    from rich.markdown import Markdown

    from triton_mutate.mutator.trainer.exercise import Exercise

    exercise = Exercise.at(path or _default())
    explanation = Markdown(printable(exercise.solution), hyperlinks=False)
    if source:
        click.echo(printable(exercise.solved_source), nl=False)
    else:
        Console().print(explanation)
