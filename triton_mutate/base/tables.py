"""Reads CSV files as spreadsheets save them: with any common delimiter, a title above the header, or empty rows."""

import csv
import io
from collections.abc import Callable, Sequence
from pathlib import Path

from triton_mutate.base.errors import UsageError

MAX_BYTES = 2**26


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES >> 20} MiB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; save it again with that encoding") from None


def read_table(path: Path, is_header: Callable[[Sequence[str]], bool], wanted: str) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and its cells, by the header's names in lower case. `wanted` describes the header."""
    text, tables = read_text(path), []
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [
                (reader.line_num, [" ".join(cell.split()) for cell in row])
                for row in reader
                if "".join(row).strip(" \t,;")
            ]
        except csv.Error as error:
            raise UsageError(f"{path}, line {reader.line_num}: {error}") from None
        start = next((index for index, (_, row) in enumerate(rows) if is_header(_as_names(row))), None)
        if start is not None:
            tables.append((_as_names(rows[start][1]), rows[start + 1 :]))
    if not tables:
        raise UsageError(f"{path} has no header row with {wanted}")
    names, rows = max(tables, key=lambda table: len(table[0]))
    for line, row in rows:
        if any(row[len(names) :]):
            raise UsageError(f"{path}, line {line}: there are more cells than the header has")
    return [
        (line, dict(zip(names, [*row, *[""] * len(names)], strict=False)))
        for line, row in rows
        if _as_names(row) != names
    ]


def _as_names(row: Sequence[str]) -> list[str]:
    return [cell.lower().replace("_", " ").strip() for cell in row]
