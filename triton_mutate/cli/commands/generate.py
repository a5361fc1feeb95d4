"""`mutate generate`, `mutate assign` and `mutate measure`."""

import shlex
from dataclasses import replace
from pathlib import Path

import click

from triton_mutate.base.errors import UsageError
from triton_mutate.base.text import printable
from triton_mutate.cli import options, terminal
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task

_bugs_option = click.option(
    "--bugs", type=click.IntRange(1, 2), default=1, show_default=True, help="Faults in each exercise."
)


class _ListsValues(click.Command):
    """Lets `--op a b` mean `--op a --op b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        listing = {name for each in self.params if each.multiple for name in each.opts}
        spelled: list[str] = []
        for word in args:
            if not word.startswith("-") and len(spelled) > 1 and spelled[-2] in listing and spelled[-1][:1] != "-":
                spelled.append(spelled[-2])
            spelled.append(word)
        return super().parse_args(ctx, spelled)


@click.command(cls=_ListsValues)
@click.option("--op", "ops", multiple=True, metavar="OP...", help="Ops, by name or by folder.")
@click.option("--all", "everything", is_flag=True, help="Every exercise: of every op, unless --op names some.")
@click.option("--fault", "faults", multiple=True, metavar="NAME...", help="Only these faults.")
@click.option("--out", type=options.FOLDER, default="mutants", show_default=True, help="The folder to write to.")
@click.option("--count", type=click.IntRange(1), metavar="TOTAL", help="How many exercises.  [default: 8 for each op]")
@options.task("Only this task. port hands over the seed, to be written in Gluon.")
@_bugs_option
@click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Another seed picks other exercises.")
@options.settings
@options.pool
@options.json
@terminal.reports_errors
def generate(
    ops: tuple[str, ...],
    everything: bool,
    faults: tuple[str, ...],
    out: Path,
    count: int | None,
    task: Task | None,
    bugs: int,
    seed: int,
    settings: Settings,
    jobs: int | None,
    ray: str | None,
    as_json: bool,
) -> None:
    """Write exercises: kernels with a fault that the grader has been shown to catch."""
    if not ops and not everything:
        raise UsageError("name an op with --op, or use --all; `mutate ops` lists them")
    from triton_mutate.grader.formats.manifest import read_manifest
    from triton_mutate.mutator.exercises.folder import write_exercises
    from triton_mutate.mutator.exercises.generate import Selection, make_exercises

    read_manifest(out)  # if it is damaged, say so before the work and not after
    selection = Selection(ops, faults, task, count, everything, bugs, seed)
    with terminal.progress_bar("Proving exercises") as progress:
        entries = make_exercises(selection, settings, progress, ray, jobs)
    written = write_exercises(out, entries)
    if count and len(written) < count:
        click.echo(f"There are only {len(written)} such exercises.", err=True)
    if as_json:
        for each in written:
            entry = each.entry
            keys = {key: getattr(entry, key) for key in ("id", "op", "fault", "task", "difficulty")}
            terminal.print_json(
                {**keys, "path": str(each.path), "reason": entry.evidence.reason, "edited": each.edited}
            )
        return
    rows = [(each.path, each.entry.task, each.entry.difficulty, "kept your edits" * each.edited) for each in written]
    terminal.print_table(["Exercise", "Task", "Difficulty", ""], rows)
    first = printable(shlex.quote(str(written[0].path)))
    click.echo(f"\nRead an exercise's README.md, edit its fix.py, then run: grade {first}")


@click.command(cls=_ListsValues)
@click.argument("roster", type=options.FILE)
@click.option("--op", "ops", multiple=True, required=True, metavar="OP...", help="Ops, by name or by folder.")
@click.option(
    "--fault", "faults", multiple=True, metavar="NAME...", help="Only these faults.  [default: all debugging faults]"
)
@click.option("--each", type=click.IntRange(1), help="Exercises for each student.  [default: one for each op]")
@click.option(
    "--out", type=options.FOLDER, default="class", show_default=True, help="The folder for key/ and handouts/."
)
@_bugs_option
@click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Another seed deals differently.")
@options.settings
@terminal.reports_errors
def assign(
    roster: Path,
    ops: tuple[str, ...],
    faults: tuple[str, ...],
    each: int | None,
    out: Path,
    bugs: int,
    seed: int,
    settings: Settings,
) -> None:
    """Deal exercises to the students in ROSTER, a CSV file with a name, id or email column."""
    from triton_mutate.mutator.classroom.assign import assign
    from triton_mutate.mutator.classroom.roster import read_roster
    from triton_mutate.mutator.exercises.generate import Selection, make_exercises

    names = read_roster(roster)
    selection = Selection(ops, faults, None if faults else Task.DEBUG, everything=True, bugs=bugs, seed=seed)
    with terminal.progress_bar("Proving exercises") as progress:
        entries = make_exercises(selection, settings, progress)
    students = assign(names, entries, each or len({entry.op for entry in entries}), out, seed)
    terminal.print_table(
        ["Folder", "Student", "Exercises"], [(one.folder, one.name, " ".join(one.exercises)) for one in students]
    )
    advice = f"Give each student their folder in {out / 'handouts'}, and keep {out / 'key'} to yourself. Later, run:"
    click.echo(printable(f"\n{advice}\n  grade SUBMISSIONS --exercises {shlex.quote(str(out / 'key'))}"))


@click.command(cls=_ListsValues)
@click.option("--op", "ops", multiple=True, metavar="OP...", help="Ops, by name or by folder.  [default: all]")
@options.settings
@terminal.reports_errors
def measure(ops: tuple[str, ...], settings: Settings) -> None:
    """Time an op's speed faults on this GPU and save timings.json, for machines that have no GPU."""
    from triton_mutate.grader.batch.pool import Pool
    from triton_mutate.grader.formats.known_ops import find_op
    from triton_mutate.mutator.exercises.proof import save_timings
    from triton_mutate.seeds import op_names

    chosen = [find_op(name) for name in ops or op_names()]
    rows = []
    with Pool(replace(settings, device=Device.CUDA)) as pool, terminal.progress_bar("Timing") as progress:
        for done, op in enumerate(chosen, 1):
            rows += [(op.name, each.fault, f"{each.ratio:.2f}×") for each in save_timings(pool, op)]
            progress(done / len(chosen))
    terminal.print_table(["Op", "Fault", "Time / seed's"], rows)
