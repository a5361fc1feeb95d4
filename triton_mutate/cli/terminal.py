"""How both commands print: errors, tables, progress bars, and text that a user wrote."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, TextIO, TypeVar

import click

from triton_mutate.base import debug_log
from triton_mutate.base.errors import InternalError, UsageError
from triton_mutate.base.text import printable
from triton_mutate.grader.verdict import Outcome

T = TypeVar("T")
USAGE_EXIT_CODE = 2


def print_json(row: dict[str, Any]) -> None:
    print(json.dumps(row), flush=True)


def print_error(message: object) -> None:
    click.echo(f"Error: {printable(str(message))}", err=True)


def reports_errors(command: Callable[..., Any]) -> Callable[..., Any]:
    """Turn bad input into one line and exit code 2. A crash gets 4, since Python's 1 would mean `fail`."""

    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as on stderr, where the locale lacks a character
        try:
            return command(*args, **kwargs)
        except (BrokenPipeError, click.ClickException):
            raise
        except (UsageError, OSError) as error:
            print_error(error)
            sys.exit(USAGE_EXIT_CODE)
        except InternalError as error:
            print_error(error)
            sys.exit(Outcome.ERROR.exit_code)
        except Exception as error:
            print_error(f"triton-mutate failed: {type(error).__name__}: {error}; {debug_log.keep(error)}")
            sys.exit(Outcome.ERROR.exit_code)
        except KeyboardInterrupt:
            sys.exit(130)

    return run


@contextmanager
def progress_bar(description: str, stream: TextIO | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of the work that is done. The bar shows only on a terminal."""
    if not (stream or sys.stderr).isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(
        *columns,
        console=Console(file=stream or sys.stderr),
        transient=True,
        redirect_stdout=not stream and sys.stdout.isatty(),
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(printable(description), total=1)
        yield lambda done: bar.update(task, completed=done)


def counted(items: Iterable[T], description: str, count: Callable[[], int]) -> Iterator[T]:
    """The items, behind a progress bar."""
    total = count() if sys.stderr.isatty() else 1
    with progress_bar(description) as progress:
        for done, item in enumerate(items, 1):
            progress(done / max(total, 1))
            yield item


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column is never cut short, so that it can be copied."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    console = Console(highlight=False)
    first = Column(headings[0], overflow="fold", min_width=max((len(row[0]) for row in cells), default=0))
    table = Table(first, *(Column(heading, overflow="fold") for heading in headings[1:]), box=None, pad_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    console.print(table, crop=False)
