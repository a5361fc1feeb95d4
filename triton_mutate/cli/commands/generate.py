"""`mutate generate`, `mutate assign`, `mutate gradescope` and `mutate measure`."""

import shlex
from dataclasses import replace
from pathlib import Path

import click

from triton_mutate.base.errors import UsageError
from triton_mutate.base.text import printable
from triton_mutate.cli import options, terminal
from triton_mutate.cli.sandboxing import sandbox_if_possible
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task

_bugs_option = click.option(
    "--bugs", type=click.IntRange(1, 2), default=1, show_default=True, help="Faults in each exercise."
)


def _for_seeds_of(ops: tuple[str, ...], settings: Settings) -> Settings:
    from triton_mutate.grader.formats.known_ops import find_ops

    if not all(op.built_in for op in find_ops(ops)):
        return settings
    settings, notice = sandbox_if_possible(settings)
    if notice:
        click.echo(printable(notice), err=True)
    return settings


@click.command(cls=options.ListsValues)
@click.option(
    "--op", "ops", multiple=True, metavar="OP...", help="Ops, by name or by folder, or a folder of harvested ops."
)
@click.option("--all", "everything", is_flag=True, help="Every exercise: of every op, unless --op names some.")
@click.option("--fault", "faults", multiple=True, metavar="NAME...", help="Only these faults.")
@click.option("--out", type=options.FOLDER, default="mutants", show_default=True, help="The folder to write to.")
@click.option("--count", type=click.IntRange(1), metavar="TOTAL", help="How many exercises.  [default: 8 for each op]")
@options.task("Only this task. write hands over a skeleton, and port the seed, to be written in Gluon.")
@_bugs_option
@click.option("--vary", is_flag=True, help="Give each exercise a contract and a seed of its own.")
@click.option("--per-variant", type=click.IntRange(1), metavar="N", help="With --vary, let N exercises share one.")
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
    vary: bool,
    per_variant: int | None,
    seed: int,
    settings: Settings,
    jobs: int | None,
    ray: str | None,
    as_json: bool,
) -> None:
    """Write exercises: kernels with a fault that the grader has been shown to catch."""
    if not ops and not everything:
        raise UsageError("name an op with --op, or use --all; `mutate ops` lists them")
    if per_variant and not vary:
        raise UsageError("--per-variant goes with --vary")
    from triton_mutate.grader.formats.manifest import read_manifest
    from triton_mutate.mutator.exercises.folder import write_exercises
    from triton_mutate.mutator.exercises.generate import Selection, make_exercises
    from triton_mutate.mutator.exercises.varied import make_varied_exercises

    read_manifest(out)  # if it is damaged, say so before the work and not after
    settings = settings if ray else _for_seeds_of(ops, settings)
    selection = Selection(ops, faults, task, count, everything, bugs, seed)
    with terminal.progress_bar("Proving exercises") as progress:
        if vary:
            entries = make_varied_exercises(selection, settings, progress, ray, jobs, per_variant or 1)
        else:
            entries = make_exercises(selection, settings, progress, ray, jobs)
    written = write_exercises(out, entries)
    if count and len(written) < count:
        click.echo(f"There are only {len(written)} such exercises.", err=True)
    if vary and (plain := sum(not entry.variation for entry in entries)):
        click.echo(f"{plain} exercises are not varied, since the launches of their ops are fixed.", err=True)
    if as_json:
        for exercise in written:
            entry = exercise.entry
            keys = {key: getattr(entry, key) for key in ("id", "op", "fault", "task", "difficulty")}
            terminal.print_json(
                {**keys, "path": str(exercise.path), "reason": entry.evidence.reason, "edited": exercise.edited}
            )
        return
    rows = [
        (exercise.path, exercise.entry.task, exercise.entry.difficulty, "kept your edits" * exercise.edited)
        for exercise in written
    ]
    terminal.print_table(["Exercise", "Task", "Difficulty", ""], rows)
    first = printable(shlex.quote(str(written[0].path)))
    click.echo(f"\nRead an exercise's README.md, edit its fix.py, then run: grade {first}")


@click.command(cls=options.ListsValues)
@click.argument("roster", type=options.FILE)
@click.option(
    "--op",
    "ops",
    multiple=True,
    required=True,
    metavar="OP...",
    help="Ops, by name or by folder, or a folder of harvested ops.",
)
@click.option(
    "--fault", "faults", multiple=True, metavar="NAME...", help="Only these faults.  [default: all debugging faults]"
)
@click.option(
    "--each", "per_student", type=click.IntRange(1), help="Exercises for each student.  [default: one for each op]"
)
@click.option(
    "--hints",
    type=click.IntRange(0, 3),
    metavar="N",
    help="Let students take N hints for each fault.  [default: 0, or as before]",
)
@click.option(
    "--out", type=options.FOLDER, default="class", show_default=True, help="The folder for key/ and handouts/."
)
@_bugs_option
@click.option(
    "--vary/--no-vary",
    default=None,
    help="Give each student variants of the ops, so that no two share an answer.  [default: --vary, or as before]",
)
@click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Another seed deals differently.")
@options.settings
@terminal.reports_errors
def assign(
    roster: Path,
    ops: tuple[str, ...],
    faults: tuple[str, ...],
    per_student: int | None,
    hints: int | None,
    out: Path,
    bugs: int,
    vary: bool | None,
    seed: int,
    settings: Settings,
) -> None:
    """Deal exercises to the students in ROSTER, a CSV file with a name, id or email column.

    A gradebook from Canvas or Moodle will do. Run it again with the same options to add late students.
    """
    from triton_mutate.grader.formats.assignments import Choices, read_assignments
    from triton_mutate.grader.formats.known_ops import find_ops
    from triton_mutate.mutator.classroom.assign import assign, check_assignment, sharing_an_answer
    from triton_mutate.mutator.classroom.own_variants import OwnVariants, varies_by_default
    from triton_mutate.mutator.classroom.roster import read_roster
    from triton_mutate.mutator.exercises.generate import Selection, make_exercises
    from triton_mutate.mutator.faults import find_fault

    people = read_roster(roster)
    op_names, fault_names = {op.name for op in find_ops(ops)}, {find_fault(name).name for name in faults}
    per_student, vary = per_student or len(op_names), varies_by_default(out) if vary is None else vary
    choices = Choices(tuple(sorted(op_names)), tuple(sorted(fault_names)), per_student, bugs, seed, vary)
    check_assignment(people, choices, out)
    selection = Selection(ops, faults, None if faults else Task.DEBUG, everything=True, bugs=bugs, seed=seed)
    settings = _for_seeds_of(ops, settings)
    with terminal.progress_bar("Proving exercises") as progress:
        entries = make_exercises(selection, settings, progress)
    if barren := op_names - {entry.op for entry in entries}:
        raise UsageError(f"none of these faults gives a proven exercise for {min(barren)}")
    with terminal.progress_bar("Dealing") as progress:
        variants = OwnVariants(selection.find_ops(), settings, seed, progress) if vary else None
        students = assign(people, entries, choices, out, hints, variants)
    if vary and (shared := sharing_an_answer(out)):
        click.echo(printable(f"Students share answers for {', '.join(shared)}: there were no variants."), err=True)
    rows = [(student.folder, student.name, " ".join(student.exercises)) for student in students]
    terminal.print_table(["Folder", "Student", "Exercises"], rows)
    if absent := [str(student) for student in read_assignments(out / "key").students if student not in students]:
        click.echo(printable(f"Still in the class, though not on this roster: {', '.join(absent)}"), err=True)
    advice = f"Give each student their folder in {out / 'handouts'}, and keep {out / 'key'} to yourself. Later, run:"
    click.echo(printable(f"\n{advice}\n  grade SUBMISSIONS --exercises {shlex.quote(str(out / 'key'))}"))


@click.command()
@click.argument("key", type=options.FOLDER, default="class/key")
@click.option("--out", type=options.FILE, help="The zip to write. It holds the answers.  [default: KEY/autograder.zip]")
@click.option("--trusted", is_flag=True, help="Run students' code with no sandbox. It can then read the answers.")
@terminal.reports_errors
def gradescope(key: Path, out: Path | None, trusted: bool) -> None:
    """Write Gradescope's autograder for the class whose key is KEY, by default class/key."""
    from triton_mutate.grader.formats.manifest import read_manifest
    from triton_mutate.mutator.classroom.gradescope import write_autograder

    out = out or key / "autograder.zip"
    points = write_autograder(key, out, trusted)
    click.echo(printable(f"Wrote {out}. Upload it as the autograder of a programming assignment worth {points}."))
    if any(entry.task.needs_gpu for entry in read_manifest(key).values()):
        click.echo("Speed exercises need a GPU, so the autograder will leave them for you to mark.", err=True)


@click.command(cls=options.ListsValues)
@click.option(
    "--op",
    "ops",
    multiple=True,
    metavar="OP...",
    help="Ops, by name or by folder, or a folder of harvested ops.  [default: all]",
)
@options.settings
@terminal.reports_errors
def measure(ops: tuple[str, ...], settings: Settings) -> None:
    """Time an op's speed faults on this GPU and save timings.json, for machines that have no GPU."""
    from triton_mutate.grader.batch.pool import Pool
    from triton_mutate.grader.formats.known_ops import find_ops, require_seed
    from triton_mutate.grader.formats.timings import read_timings
    from triton_mutate.mutator.exercises.proof import save_timings
    from triton_mutate.seeds import op_names

    chosen = find_ops(ops or op_names())
    for op in chosen:
        require_seed(op, "timing an op's faults")
        read_timings(op)  # a file of that name which is not ours is refused, before the work
    settings, rows = _for_seeds_of(ops, settings), []
    with Pool(replace(settings, device=Device.CUDA)) as pool, terminal.progress_bar("Timing") as progress:
        chosen = chosen if ops else [op for op in chosen if op.spec.runs_on(pool.target_name)]
        for done, op in enumerate(chosen, 1):
            rows += [(op.name, timing.fault, f"{timing.ratio:.2f}×") for timing in save_timings(pool, op)]
            progress(done / len(chosen))
    terminal.print_table(["Op", "Fault", "Time / seed's"], rows)
