"""Narrows a list of mutants: to those in a diff, or to one shard."""

import sys
from collections import defaultdict
from pathlib import Path

from triton_mutate.grader.verdict import UsageError
from triton_mutate.mutator.suite.scan import Scanned, Site


def in_diff(files: list[Scanned], diff: str) -> list[Site]:
    """The mutants on lines that a unified diff adds, or next to lines that it removes. "-" is standard input."""
    from unidiff import PatchSet, UnidiffParseError

    content = sys.stdin.buffer.read() if diff == "-" else Path(diff).read_bytes()
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    try:
        patches = PatchSet(text)
    except UnidiffParseError as error:
        raise UsageError(f"{diff} is not a unified diff: {error}".strip()) from None
    if text.strip() and not patches:
        raise UsageError(f"{diff} is not a unified diff")
    touched: dict[Path, set[int]] = defaultdict(set)
    for patch in patches:
        # A diff's paths start at the repository's root, which may lie above here.
        quoted = patch.path.strip('"').encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
        parts = Path(quoted if "\\" in patch.path else patch.path).parts
        for file in (each for each in files if each.file.resolve().parts[-len(parts) :] == parts):
            lines = file.code.split("\n")
            for hunk in patch:
                number = hunk.target_start + (hunk.target_length == 0)
                for line in hunk:
                    if (
                        line.is_added
                        and lines[number - 1 : number] != [line.value.rstrip("\n").lstrip("\ufeff")]
                        and line.value.isascii()
                    ):
                        raise UsageError(f"{diff} does not match {file.file} at line {number}; make the diff again")
                    if line.is_added or (line.is_removed and not hunk.added):
                        touched[file.file] |= {number} if line.is_added else {number - 1, number}
                    number += line.is_added or line.is_context
    return [
        site
        for file in files
        for site in file.sites
        if not touched[file.file].isdisjoint(range(site.line, site.end[0] + 1))
    ]


def shard(sites: list[Site], which: str) -> list[Site]:
    """Shard "k/n", counting from 0."""
    index, _, count = which.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise UsageError(f"--shard takes k/n with k from 0 to n - 1, not {which!r}")
    return sites[int(index) :: int(count)]
