"""What the commands that run a user's tests have in common."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import NoReturn, TextIO

import click

from triton_mutate.cli import options, terminal

NOTHING_TESTED = 3
_MOST_LISTED = 10


class PassesOn(click.Command):
    """Keeps what follows `--` apart, as `pytest_args`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["pytest_args"] = args[split + 1 :]
        return rest


assume = click.option(
    "--assume",
    "assumptions",
    multiple=True,
    metavar="EXPR",
    help="A precondition that new inputs must meet, such as 'D % 2 == 0'. May be repeated.",
)


def budget(help: str) -> options.Decorator:
    return options.seconds("--budget", help)


@contextlib.contextmanager
def beside_tests(description: str) -> Iterator[tuple[TextIO, Callable[[float], None]]]:
    """The tests' own output goes to a log. This keeps standard output and a progress bar open to the user."""
    with (
        _copy_of(sys.stdout) as stdout,
        _copy_of(sys.stderr) as stderr,
        terminal.progress_bar(description, stderr) as progress,
    ):
        yield stdout, progress


def _copy_of(stream: TextIO) -> TextIO:
    return open(os.dup(stream.fileno()), "w", encoding=stream.encoding, errors="replace")


def give_up(why: object) -> NoReturn:
    terminal.print_error(why)
    sys.exit(NOTHING_TESTED)


def left_out(tests: Mapping[str, str], why: str) -> Iterator[str]:
    if tests:
        yield f"WARNING: left out, since they {why}: {len(tests)} of the tests"
        for test in sorted(tests)[:_MOST_LISTED]:
            yield f"  {test}: {next(iter(tests[test].splitlines()), '')[:200]}"
