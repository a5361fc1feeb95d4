"""The `grade` command."""

import shlex
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from triton_mutate.base.errors import UsageError
from triton_mutate.base.outputs import check_distinct
from triton_mutate.base.storage import write_atomically
from triton_mutate.base.text import printable
from triton_mutate.cli import options, terminal
from triton_mutate.grader.formats.paths import files_of, is_replies, is_submission, is_verdicts, verdicts_of
from triton_mutate.grader.formats.reports import REPORTS, check_report, without_score, write_report
from triton_mutate.grader.sandbox.workers import ForkServer
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.verdict import Outcome, Task

if TYPE_CHECKING:
    from triton_mutate.cli.display import Commands
    from triton_mutate.grader.batch.inputs import Inputs
    from triton_mutate.grader.batch.stream import Item, Label
    from triton_mutate.grader.grade import Result
    from triton_mutate.seeds import Op

_WORST_FIRST = (4, 2, 1, 3, 0)
_WORTH_A_POOL = 6  # files; each of a pool's workers has to import torch first


@dataclass(frozen=True)
class _Details:
    """The options that ask for a closer look at each file."""

    explain: bool
    dump_ir: Path | None
    repro: Path | None
    shapes: Path | None
    tags: tuple[str, ...]

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def check(self, files: int, is_batch: bool) -> None:
        if self and (is_batch or (files > 1 and (self.repro or self.dump_ir))):
            raise UsageError(
                "--explain and --shapes take Python files and no --out or --ray; --repro and --dump-ir take one file"
            )
        if self.tags and not self.shapes:
            raise UsageError("--tag goes with --shapes")
        if self.repro:
            from triton_mutate.grader.feedback.reproducer import check_script_output

            check_script_output(self.repro)


def _parse_reports(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, Path]]:
    reports = [(kind.lower(), Path(file)) for kind, _, file in (value.partition("=") for value in values)]
    if not all(kind in REPORTS and file.name for kind, file in reports):
        raise click.BadParameter(f"write KIND=FILE, where KIND is one of {', '.join(REPORTS)}")
    return reports


@click.command(context_settings=options.CONTEXT)
@click.argument(
    "paths",
    nargs=-1,
    required=True,
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE|DIR|ZIP|REPLIES.jsonl...",
)
@click.option("--op", metavar="OP", help="The op's name or folder, if the file does not say.")
@options.task("The task, whatever the file says.")
@click.option(
    "--exercises",
    type=options.FOLDER,
    help="The exercises that replies or submissions answer.  [default for replies: mutants]",
)
@click.option("--student", metavar="ID", help="Whose work this is, in the class that --exercises names.")
@options.settings
@options.estimates
@click.option("--explain", is_flag=True, help="Show what the compiler made of it, beside the seed. Needs no GPU.")
@click.option("--dump-ir", type=options.FOLDER, help="Write its TTIR, TTGIR and PTX to this folder.")
@click.option("--repro", type=options.FILE, help="Write a standalone script that reproduces a failure.")
@click.option("--shapes", type=options.FILE, help="Time it on these GEMM workloads: JSON, or a CSV of M, N, K.")
@click.option("--tag", "tags", multiple=True, help="Only the workloads with this tag. May be repeated.")
@click.option(
    "--report",
    "reports",
    multiple=True,
    metavar="KIND=FILE",
    callback=_parse_reports,
    help="Also write csv, canvas, moodle, gradescope or junit results. May be repeated.",
)
@click.option(
    "--out",
    type=options.FILE,
    help="Keep verdicts here, and resume from it.  [default for replies: REPLIES.verdicts.jsonl]",
)
@options.pool
@options.json
@click.version_option(package_name="triton-mutate")
@terminal.reports_errors
def main(
    paths: tuple[Path, ...],
    op: str | None,
    task: Task | None,
    exercises: Path | None,
    student: str | None,
    settings: Settings,
    reports: list[tuple[str, Path]],
    out: Path | None,
    jobs: int | None,
    ray: str | None,
    as_json: bool,
    **detail_options: Any,
) -> None:
    """Check repaired Triton kernels: their values, their use of memory and, on a GPU, their speed.

    A folder stands for every fix.py in it. REPLIES.jsonl has rows with `task_id` and `completion`.

    Exit codes: 0 pass, 1 fail, 2 bad usage, 3 unverified, 4 the grader itself failed.
    """
    details, paths = _Details(**detail_options), _without_verdicts(paths)
    for_gradescope = [file for kind, file in reports if kind == "gradescope"]
    for kind, file in reports:
        check_report(kind, file)
    with ExitStack() as stack:
        stack.enter_context(_no_score_on_failure(for_gradescope))
        is_one_students = bool(student or for_gradescope)
        submissions = [path for path in paths if is_submission(path, exercises, is_one_students)]
        files = [file for path in paths if path not in submissions for file in files_of(path)]
        replies = [path for path in paths if is_replies(path)]
        details.check(len(files) + len(submissions), is_batch=bool(out or replies or ray))
        check_distinct(out, details.repro, *(file for _, file in reports))
        if details.repro and details.repro.resolve() in map(Path.resolve, files):
            raise UsageError(f"{details.repro} is one of the inputs, and would be overwritten")
        if not submissions and any(kind in ("canvas", "moodle") for kind, _ in reports):
            raise UsageError("a gradebook needs a class's work, and --exercises with its key")
        is_many = len(files) >= _WORTH_A_POOL or (submissions and not is_one_students)
        is_batch = not details and bool(out or replies or ray or jobs or is_many)

        # Importing torch takes most of the time, so that starts before anything else is imported here.
        fork_server = None if is_batch else stack.enter_context(closing(ForkServer(sandboxed=not settings.trusted)))
        from triton_mutate.grader.batch.inputs import Inputs
        from triton_mutate.grader.batch.kept import KeptVerdicts
        from triton_mutate.grader.batch.ray_pool import open_pool
        from triton_mutate.grader.batch.stream import grade_stream

        inputs = Inputs(paths, op, task, exercises, student, bool(for_gradescope))
        kept = {file: KeptVerdicts(file) for file in ([out] if out else map(verdicts_of, replies))}
        if fork_server:
            graded = _one_by_one(settings, fork_server, list(inputs), details, diagnose=not as_json)
            results: Iterator[tuple[Item, Result]] = stack.enter_context(closing(graded))
        else:

            def kept_in(label: "Label") -> KeptVerdicts | None:
                return kept[out] if out else kept[verdicts_of(Path(label.file))] if label.row else None

            pool = stack.enter_context(open_pool(settings, ray, jobs))
            results = terminal.counted(grade_stream(pool, inputs, kept_in, not replies), "Grading", inputs.count)
        printer = _Printer(inputs, settings, as_json, is_batch, details.explain)
        marks, codes = [], set()
        for item, result in results:
            codes.add(terminal.USAGE_EXIT_CODE if item.problem else result.verdict.verdict.exit_code)
            if reports or not as_json:
                marks.append(item.mark(result.verdict))
            printer.show(item, result)
        if not codes:
            raise UsageError("there is nothing to grade")
    for verdicts in kept.values():
        verdicts.tidy()
    for left_out in inputs.left_out:
        click.echo(left_out, err=True)
    if len(marks) > 1 and not as_json:
        printer.display.summary(marks, list(kept))
    for kind, file in reports:
        write_report(kind, file, marks, inputs.left_out)
    sys.exit(min(codes, key=_WORST_FIRST.index))


def _without_verdicts(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """Each path once. `grade *.jsonl` also names the verdicts of an earlier run, which are no replies."""
    distinct = {path.resolve() if is_replies(path) else index: path for index, path in enumerate(paths)}.values()
    skipped = [path for path in distinct if is_replies(path) and path.is_file() and is_verdicts(path)]
    for path in skipped:
        click.echo(printable(f"Left out {path}: it holds verdicts, not replies"), err=True)
    return tuple(path for path in distinct if path not in skipped)


@contextmanager
def _no_score_on_failure(results: list[Path]) -> Iterator[None]:
    """Gradescope needs its results whatever happens."""
    try:
        yield
    except Exception as error:
        for file in results:
            write_atomically(file, without_score(error).encode())
        raise


class _Printer:
    def __init__(self, inputs: "Inputs", settings: Settings, as_json: bool, briefly: bool, explain: bool) -> None:
        from triton_mutate.cli.display import Display

        self.display = Display()
        self._inputs, self._settings = inputs, settings
        self._as_json, self._briefly, self._explain = as_json, briefly, explain

    def show(self, item: "Item", result: "Result") -> None:
        name = str(item.label)
        if item.problem:
            terminal.print_error(item.problem)
        if self._as_json and (not item.problem or item.label.row):
            terminal.print_json({**item.label.to_json(), **result.to_json(self._explain)})
        elif item.candidate and not self._briefly and (self._explain or not item.label.student):
            commands = _commands(name, item.candidate.op, self._inputs, self._settings)
            self.display.result(result, name, item.candidate.source, commands, self._explain)
        elif not item.problem:
            self.display.line(result.verdict, name)


def _one_by_one(
    settings: Settings, fork_server: ForkServer, items: list["Item"], details: _Details, diagnose: bool
) -> Generator[tuple["Item", "Result"], None, None]:
    from triton_mutate.grader.feedback.explanation import write_listings
    from triton_mutate.grader.feedback.reproducer import save_script
    from triton_mutate.grader.formats.workloads import read_workloads
    from triton_mutate.grader.grade import Extras, Grader, Result

    with ExitStack() as stack:
        grader = None
        for item in items:
            if not item.candidate:
                yield item, Result(item.ungraded)
                continue
            workloads = read_workloads(details.shapes, item.candidate.op, details.tags) if details.shapes else None
            extras = Extras(diagnose or bool(details.repro), details.explain or bool(details.dump_ir), workloads)
            grader = grader or stack.enter_context(Grader(settings, fork_server))
            with terminal.progress_bar(f"Grading {item.label}") as progress:
                result = grader.grade(item.candidate, progress, extras=extras)
            yield item, result
            if details.dump_ir:
                write_listings(result.compiled, details.dump_ir)
                if result.unexplained:
                    click.echo(printable(f"Missing from {details.dump_ir}: {result.unexplained}"), err=True)
            if details.repro and result.verdict.verdict is Outcome.FAIL:
                said = save_script(result.diagnosis.script if result.diagnosis else None, details.repro)
                click.echo(printable(said), err=True)


def _commands(file: str, op: "Op", inputs: "Inputs", settings: Settings) -> "Commands":
    """The same file always gets the same inputs, so these meet the same failure."""
    from triton_mutate.cli.display import Commands

    given = {
        "--op": inputs.op or (inputs.key and (op.name if op.built_in else op.folder)),
        "--target": settings.target and settings.target.name,
    }
    words = [file, *(str(word) for option, value in given.items() if value for word in (option, value))]
    words += ["--trusted"] * settings.trusted
    return Commands(shlex.join(["mutate", "debug", *words]), shlex.join(["grade", *words, "--repro", "repro.py"]))
