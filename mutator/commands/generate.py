"""`mutate generate` and `mutate measure`."""

import shlex
from dataclasses import replace
from pathlib import Path

import click

from triton_mutate.grader import terminal
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import UsageError
from triton_mutate.mutator.commands.output import print_table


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
    from triton_mutate.grader.candidate import find_op
    from triton_mutate.grader.manifest import read_manifest
    from triton_mutate.grader.ray_pool import open_pool
    from triton_mutate.mutator.exercises.folder import write_exercises
    from triton_mutate.mutator.exercises.generate import Selection, generate
    from triton_mutate.mutator.fault import all_faults, find_fault
    from triton_mutate.seeds import op_names

    named = [find_fault(name) for name in faults]
    chosen = [fault for fault in all_faults().values() if fault in named or not named]
    selection = Selection(list(dict.fromkeys(map(find_op, ops or op_names()))), chosen, count, everything, bugs, seed)
    read_manifest(out)  # if it is damaged, say so before the work and not after
    with open_pool(settings, ray, jobs) as pool, terminal.progress_bar("Proving exercises") as progress:
        entries = generate(pool, selection, progress)
    if not entries:
        raise UsageError("none of these faults gives a proven exercise for these ops")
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
    print_table(["Exercise", "Task", "Difficulty", ""], rows)
    first = terminal.printable(shlex.quote(str(written[0].path)))
    click.echo(f"\nRead an exercise's README.md, edit its fix.py, then run: grade {first}")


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
    print_table(["Op", "Fault", "Time / seed's"], rows)
