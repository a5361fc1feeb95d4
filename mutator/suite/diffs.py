"""The mutants on the lines that a unified diff touches."""

import codecs
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from triton_mutate.base.errors import UsageError
from triton_mutate.mutator.suite.scan import Scanned, ScannedMutant

# What git adds to a plain diff says nothing about lines, and unidiff misreads it if a path has spaces.
_GIT_HEADER = re.compile(r"^diff --git .*\n(?:(?!--- |diff --git ).*\n?)*", re.MULTILINE)


def mutants_in_diff(files: Sequence[Scanned], diff: str) -> list[ScannedMutant]:
    """Those on lines that it adds, or next to lines that it removes. "-" is standard input."""
    from unidiff import PatchSet, UnidiffParseError

    content = sys.stdin.buffer.read() if diff == "-" else Path(diff).read_bytes()
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    try:
        patches = PatchSet(plain := _GIT_HEADER.sub("", text))
    except UnidiffParseError as error:
        raise UsageError(f"{diff} is not a unified diff: {error}".strip()) from None
    if plain == text and text.strip() and not patches:
        raise UsageError(f"{diff} is not a unified diff")
    by_path = {file.file.resolve(): file for file in files}
    found: set[str] = set()
    for patch in patches:
        if file := by_path.get(_file_of(patch)):
            touched = set(_touched_lines(patch, file, diff))
            found |= {site.id for site in file.sites if not touched.isdisjoint(range(site.line, site.end[0] + 1))}
    return [site for file in files for site in file.sites if site.id in found]


def _file_of(patch: Any) -> Path:
    """A diff's paths start at the repository's root or here, and most have a prefix such as b/ or w/."""
    name = patch.target_file.rstrip()
    if name.startswith('"'):
        name = codecs.escape_decode(name.strip('"').encode())[0].decode(errors="replace")
    parts, here = Path(name).parts, Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)
    has_prefix = Path(patch.source_file.strip('"')).parts[0] != parts[0] and not Path(name).is_absolute()
    spellings = [parts[1:], parts] if has_prefix else [parts, parts[1:]]
    folders = [root, here] if root else [here, *here.parents]
    paths = (folder.joinpath(*spelling) for spelling in spellings for folder in folders)
    return next((path.resolve() for path in paths if path.is_file()), Path())


def _touched_lines(patch: Any, file: Scanned, diff: str) -> Iterator[int]:
    lines = [line.rstrip() for line in file.code.split("\n")]
    for hunk in patch:
        number = hunk.target_start + (hunk.target_length == 0)
        for is_context, group in itertools.groupby(hunk, lambda line: line.is_context):
            change, first = list(group), number
            for line in change:
                if line.is_added:
                    if line.value.isascii() and lines[number - 1 : number] != [line.value.rstrip()]:
                        raise UsageError(f"{diff} does not match {file.file} at line {number}; make the diff again")
                    yield number
                number += line.is_added or line.is_context
            code = [line for line in change if line.value.strip()[:1] not in ("", "#")]
            if not is_context and sum(line.is_removed - line.is_added for line in code) > 0:
                yield from _code_beside(lines, first - 1, number)


def _code_beside(lines: list[str], before: int, after: int) -> Iterator[int]:
    """The nearest line of code from `before` upwards, and from `after` downwards."""
    for numbers in (range(min(before, len(lines)), 0, -1), range(after, len(lines) + 1)):
        yield from itertools.islice((n for n in numbers if lines[n - 1].strip()[:1] not in ("", "#")), 1)
