"""The `grade` command."""

import shlex
import sys
from contextlib import closing
from pathlib import Path

import click

from triton_mutate.grader import terminal
from triton_mutate.grader.record.workers import Nursery
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import UsageError

_WORST_FIRST = (4, 2, 1, 3, 0)


@click.command(context_settings=terminal.CONTEXT)
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False), metavar="FILE|DIR..."
)
@click.option("--op", metavar="OP", help="The op's name or folder, if the file does not say.")
@terminal.grading_options
@terminal.json_option
@click.version_option(package_name="triton-mutate")
@terminal.reports_errors
def main(paths: tuple[Path, ...], op: str | None, settings: Settings, as_json: bool) -> None:
    """Check repaired Triton kernels: their values, their use of memory and, on a GPU, their speed.

    A folder stands for its fix.py, or for the fix.py of each exercise in it.

    Exit codes: 0 pass, 1 fail, 2 bad usage, 3 unverified, 4 the grader itself failed.
    """
    # Importing torch takes most of the time, so it starts before anything else is imported here.
    with closing(Nursery(sandboxed=not settings.trusted)) as nursery:
        from triton_mutate.grader.candidate import find_files, read_candidate
        from triton_mutate.grader.display import show_verdict
        from triton_mutate.grader.grading import Grader

        codes, candidates = [], []
        for file in find_files(paths):
            try:
                candidates.append((file, read_candidate(file, op)))
            except UsageError as error:
                terminal.print_error(error)
                codes.append(terminal.USAGE_EXIT_CODE)
        if not candidates:
            sys.exit(terminal.USAGE_EXIT_CODE)
        with Grader(settings, nursery) as grader:
            for file, candidate in candidates:
                with terminal.progress_bar(f"Grading {file}") as progress:
                    verdict = grader.grade(candidate, progress)
                if as_json:
                    terminal.print_json({"file": str(file), **verdict.to_json()})
                else:
                    show_verdict(verdict, str(file), candidate.source, _command(file, op, settings))
                codes.append(verdict.verdict.exit_code)
    sys.exit(min(codes, key=_WORST_FIRST.index))


def _command(file: Path, op: str | None, settings: Settings) -> str:
    """The command that gives this verdict again. The same file always gets the same inputs."""
    words = ["grade", str(file), *(["--op", op] if op else [])]
    words += ["--device", settings.device] if settings.device is not Device.AUTO else []
    words += ["--target", settings.target.name] if settings.target else []
    return shlex.join(words + ["--trusted"] * settings.trusted)
