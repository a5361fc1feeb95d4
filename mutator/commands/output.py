"""Tables for people."""

from collections.abc import Iterable, Sequence

from triton_mutate.grader.terminal import printable


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column is never cut short, so that it can be copied."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    console = Console(highlight=False)
    first = Column(headings[0], overflow="fold", min_width=max((len(row[0]) for row in cells), default=0))
    table = Table(first, *(Column(each, overflow="fold") for each in headings[1:]), box=None, pad_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    console.print(table, crop=False)
