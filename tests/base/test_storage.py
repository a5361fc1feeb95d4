"""Stored files: versions, journals that survive a kill, and tables as people save them."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from triton_mutate.base.errors import UsageError
from triton_mutate.base.storage import Journal, decode
from triton_mutate.base.tables import read_table


class Row(msgspec.Struct):
    version: int
    name: str
    value: int = 0


def renamed(row):
    return {"name": row["title"]}


def test_an_earlier_version_is_migrated():
    assert decode('{"version": 1, "title": "a"}', Row, 2, "here", renamed) == Row(2, "a")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"version": 3, "name": "a"}', "format version 3; upgrade"),
        ('{"version": 1}', "not as version 1 has it"),
        ('{"version": 1, "title": 7}', "Expected `str`"),
        ('{"name": "a"}', "missing required field `version`"),
        ("[" * 100_000, "here: "),
    ],
    ids=["newer", "incomplete", "mistyped", "no version", "nested"],
)
def test_what_cannot_be_read_is_refused_with_its_place(text, complaint):
    with pytest.raises(UsageError, match=complaint):
        decode(text, Row, 2, "here", renamed)


def test_a_journal_that_was_cut_anywhere_keeps_its_whole_rows_and_takes_more(tmp_path):
    journal, rows = Journal(tmp_path / "rows", Row, 1), [Row(1, "é\n"), Row(1, "ü")]
    for row in rows:
        journal.append(row)
    whole = journal.path.read_bytes()
    for length in range(len(whole) + 1):
        journal.path.write_bytes(whole[:length])
        kept = rows[: whole[: length + 1].count(b"\n")]
        assert list(journal) == kept
        journal.append(Row(1, "more"))
        assert list(journal) == [*kept, Row(1, "more")]


def test_a_journal_loses_no_row_while_others_tidy_it(tmp_path):
    def work(name):
        journal = Journal(tmp_path / "rows", Row, 1)
        for value in range(20):
            journal.append(Row(1, name, value))
            journal.keep_last(lambda row: (row.name, row.value // 2))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, "abcd"))
    found = sorted((row.name, row.value) for row in Journal(tmp_path / "rows", Row, 1))
    assert found == [(name, value) for name in "abcd" for value in range(1, 20, 2)]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_table_is_read_past_a_title_empty_rows_and_a_repeated_header(tmp_path, delimiter):
    text = '\ufeffA title\r\n\r\nFull_Name|ID\r\n"B, A"|1\r\n|\r\nFull_Name|ID\r\nC'
    (tmp_path / "table").write_bytes(text.replace("|", delimiter).encode())
    found = read_table(tmp_path / "table", lambda names: "id" in names, "an id")
    assert found == [(4, {"full name": "B, A", "id": "1"}), (7, {"full name": "C", "id": ""})]
