"""Applies faults to a source, one mutant per site."""

import bisect
import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from triton_mutate.mutator.fault import Fault
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.syntax.text import Edit, apply_edits, split_lines


@dataclass(frozen=True)
class Mutant:
    fault: Fault
    source: Source
    edits: tuple[Edit, ...]

    @property
    def code(self) -> str:
        return apply_edits(self.source.code, self.edits)

    @property
    def line(self) -> int:
        """The first line that changes."""
        return min(self.lines)

    @property
    def lines(self) -> set[int]:
        """The line where each of its changes starts."""
        return {bisect.bisect_right(self.source.line_starts, edit.start) for edit in self.edits}

    @cached_property
    def diff(self) -> str:
        """The changed lines, as the hunks of a unified diff with no context."""
        starts, first = self.source.line_starts, self.line - 1
        low, high = starts[first], starts[min(bisect.bisect_right(starts, self.edits[-1].end), len(starts) - 1)]
        old = self.source.code[low:high]
        new = apply_edits(old, (Edit(edit.start - low, edit.end - low, edit.text) for edit in self.edits))
        before, after = ([line.rstrip("\r\n") for line in split_lines(text)] for text in (old, new))
        rows = []
        for tag, i, j, k, m in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            if tag != "equal":
                rows.append(f"@@ -{first + i + (j > i)},{j - i} +{first + k + (m > k)},{m - k} @@")
                rows += [f"-{line}" for line in before[i:j]] + [f"+{line}" for line in after[k:m]]
        return "\n".join(rows)


def find_mutants(source: Source, faults: Iterable[Fault]) -> Iterator[Mutant]:
    """Every mutant, by fault and then by position. Where two faults make the same change, the first has it."""
    seen: set[tuple[Edit, ...]] = set()
    for fault in faults:
        sites = {tuple(sorted([site] if isinstance(site, Edit) else site)) for site in fault.sites(source)}
        for edits in sorted(sites - seen):
            if any(edit.text != source.code[edit.start : edit.end] for edit in edits):
                yield Mutant(fault, source, edits)
        seen |= sites
