"""`mutate generate`, `mutate assign` and `mutate measure`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from triton_mutate.grader import terminal
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task, UsageError

if TYPE_CHECKING:
    from triton_mutate.grader.manifest import Entry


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
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="mutants",
    show_default=True,
    help="The folder to write to.",
)
@click.option("--count", type=click.IntRange(1), metavar="TOTAL", help="How many exercises.  [default: 8 for each op]")
@click.option(
    "--task",
    type=click.Choice([each.value for each in Task], case_sensitive=False),
    help="Only this task. port hands over the seed, to be written in Gluon.",
)
@click.option("--bugs", type=click.IntRange(1, 2), default=1, show_default=True, help="Faults in each exercise.")
@click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Another seed picks other exercises.")
@terminal.grading_options
@terminal.pool_options
@terminal.json_option
@terminal.reports_errors
def generate(
    ops: tuple[str, ...],
    everything: bool,
    faults: tuple[str, ...],
    out: Path,
    count: int | None,
    task: str | None,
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
    from triton_mutate.grader.manifest import read_manifest
    from triton_mutate.mutator.exercises.folder import write_exercises

    read_manifest(out)  # if it is damaged, say so before the work and not after
    entries = _make(ops, faults, task, settings, ray, jobs, count=count, everything=everything, bugs=bugs, seed=seed)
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
    first = terminal.printable(shlex.quote(str(written[0].path)))
    click.echo(f"\nRead an exercise's README.md, edit its fix.py, then run: grade {first}")


def _make(
    names: Sequence[str],
    faults: Sequence[str],
    task: str | None,
    settings: Settings,
    ray: str | None,
    jobs: int | None,
    **how: Any,
) -> list["Entry"]:
    from triton_mutate.grader.candidate import find_op
    from triton_mutate.grader.grading import Grader
    from triton_mutate.grader.ray_pool import open_pool
    from triton_mutate.mutator.exercises.generate import Selection, generate
    from triton_mutate.mutator.exercises.ports import make_port
    from triton_mutate.mutator.fault import all_faults, find_fault
    from triton_mutate.seeds import op_names

    ops, named = list(dict.fromkeys(map(find_op, names or op_names()))), [find_fault(name) for name in faults]
    if task == Task.PORT:
        with Grader(settings) as grader:
            return [
                make_port(grader, op)
                for op in terminal.counted(ops[: how.get("count")], "Compiling seeds", lambda: len(ops))
            ]
    chosen = [fault for fault in all_faults().values() if (fault in named or not named) and task in (None, fault.task)]
    with open_pool(settings, ray, jobs) as pool, terminal.progress_bar("Proving exercises") as progress:
        entries = generate(pool, Selection(ops, chosen, **how), progress)
    if not entries:
        raise UsageError("none of these faults gives a proven exercise for these ops")
    return entries


@click.command(cls=_ListsValues)
@click.argument("roster", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--op", "ops", multiple=True, required=True, metavar="OP...", help="Ops, by name or by folder.")
@click.option(
    "--fault", "faults", multiple=True, metavar="NAME...", help="Only these faults.  [default: all debugging faults]"
)
@click.option("--each", type=click.IntRange(1), help="Exercises for each student.  [default: one for each op]")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="class",
    show_default=True,
    help="The folder for key/ and handouts/.",
)
@click.option("--bugs", type=click.IntRange(1, 2), default=1, show_default=True, help="Faults in each exercise.")
@click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Another seed deals differently.")
@terminal.grading_options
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
    from triton_mutate.mutator.exercises.classes import assign, read_roster

    names = read_roster(roster)
    entries = _make(
        ops, faults, None if faults else Task.DEBUG, settings, None, None, everything=True, bugs=bugs, seed=seed
    )
    students = assign(names, entries, each or len({entry.op for entry in entries}), out, seed)
    terminal.print_table(
        ["Folder", "Student", "Exercises"], [(one.folder, one.name, " ".join(one.exercises)) for one in students]
    )
    advice = f"Give each student their folder in {out / 'handouts'}, and keep {out / 'key'} to yourself. Later, run:"
    click.echo(terminal.printable(f"\n{advice}\n  grade SUBMISSIONS --exercises {shlex.quote(str(out / 'key'))}"))


@click.command(cls=_ListsValues)
@click.option("--op", "ops", multiple=True, metavar="OP...", help="Ops, by name or by folder.  [default: all]")
@terminal.grading_options
@terminal.reports_errors
def measure(ops: tuple[str, ...], settings: Settings) -> None:
    """Time an op's speed faults on this GPU and save timings.json, for machines that have no GPU."""
    from triton_mutate.grader.candidate import find_op
    from triton_mutate.grader.pool import Pool
    from triton_mutate.mutator.exercises.proof import save_timings
    from triton_mutate.seeds import op_names

    chosen = [find_op(name) for name in ops or op_names()]
    rows = []
    with Pool(replace(settings, device=Device.CUDA)) as pool, terminal.progress_bar("Timing") as progress:
        for done, op in enumerate(chosen, 1):
            rows += [(op.name, each.fault, f"{each.ratio:.2f}×") for each in save_timings(pool, op)]
            progress(done / len(chosen))
    terminal.print_table(["Op", "Fault", "Time / seed's"], rows)
