"""Lets the candidate steer: its constants and its conditions say which other inputs to try.

1. While some condition has only ever gone one way, cases are proposed from the constants, and only recorded.
   Each one on which a choice goes a new way is checked.
2. Each way that a whole condition goes is a region. Every listed case is moved into each region and checked there.
3. Constants that no recorded choice explains get a case just past them, and floats get values beside them.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from triton_mutate.grader.checks.large_cases import SMALL, LargeCases
from triton_mutate.grader.checks.routes import Decision, Place, Routes, kind_of
from triton_mutate.grader.checks.whole_cases import WholeCases
from triton_mutate.grader.sandbox.decisions import Choice
from triton_mutate.search import constants, steering, variety
from triton_mutate.search.constants import Constants
from triton_mutate.search.domain import Inputs
from triton_mutate.search.steering import Change, Region
from triton_mutate.search.values import Near, Outliers
from triton_mutate.seeds import Case

Number = TypeVar("Number", int, float)
_MOST_PROBES = 800  # cases that are only recorded
_MOST_ANCHORS = 5
_MOST_CONSTANTS = 12
_MOST_MOVED = 240  # cases that one step checks
_MOST_WORK = 2**28
_WIDEST_TILE = 128
_SLIGHT = 2**13  # the work of a case that is worth moving although it is not listed
_LEAST_LARGE = 256  # a constant under this lies within the sizes of the listed cases


class Exploration:
    def __init__(self, whole: WholeCases, large: LargeCases, routes: Routes, domain: Inputs) -> None:
        self._whole, self._large, self._routes, self._domain = whole, large, routes, domain
        self._witnesses: dict[Decision, list[Case]] = defaultdict(list)
        self._seen: set[str] = set()
        self._probes = self._moved = self._most_spent = 0

    def run(self, listed: Sequence[Case], others: Sequence[Case], rare: Sequence[Case], large: Sequence[Case]) -> None:
        """All these cases have passed, the `large` ones at a glance."""
        for case in (*listed, *others):
            self._add(case)
        is_open = self._open_places()
        unsettled = [case for case in large if self._add(case)]
        found = self._whole.recording.constants()
        self._search(listed[0], found, is_open)
        for case in unsettled:
            if not any(self._routes.decisions(case) <= self._routes.decisions(other) for other in self._verified()):
                self._large.check(case, insists=True)
        familiar, written = self._whole.spec.seed_constants, constants.in_source(self._whole.recording.source)
        slight = [case for case in (*others, *rare) if self._domain.work(case) <= _SLIGHT]
        for cover in (
            partial(self._cover_regions, [*listed, *self._large.stand_ins], found),
            partial(self._cover_floats, listed, found.floats - familiar.floats),
            partial(self._cover_constants, listed, found, familiar),
            partial(self._cover_idioms, listed, not written.thresholds <= familiar.thresholds),
            partial(self._cover_regions, slight, found),
        ):
            self._moved, self._most_spent = 0, self._large.spent + _MOST_WORK  # so that none starves another
            cover()

    def _search(self, anchor: Case, found: Constants, places: set[Place]) -> None:
        """Each anchor after the first is a case that made a part of some condition go another way."""
        explained: set[Decision] = set()
        for _ in range(_MOST_ANCHORS):
            explained |= self._routes.decisions(anchor)
            kinds = {kind_of(place) for place, _ in self._witnesses}
            if {kind_of(place) for place in places} - {Choice.EXTREME} or Choice.SEARCH in kinds:
                self._probe(anchor, self._proposals(anchor, found, Choice.ORDERING in kinds))
            if any(kind_of(place) is Choice.ORDERING for place, _ in explained) and not self._is_settled():
                self._probe(anchor, steering.ladder(self._domain, anchor), self._is_settled)
            places = {place for place in self._open_places() if kind_of(place) is not Choice.EXTREME}
            fresh = [
                min(cases, key=self._domain.work)
                for decision, cases in self._witnesses.items()
                if decision not in explained and kind_of(decision[0]) is not Choice.EXTREME
            ]
            if not places or not fresh:
                return
            anchor = max(fresh, key=lambda case: len(self._routes.decisions(case) - explained))

    def _proposals(self, anchor: Case, found: Constants, has_orderings: bool) -> Iterator[Change]:
        domain, thresholds = self._domain, sorted(_largest(value for value in found.thresholds if value > 1))
        yield from steering.other_options(domain, anchor)
        yield from steering.other_strides(domain, thresholds[:3] if has_orderings else ())
        yield from steering.remainders(domain, anchor, _largest(found.moduli), found.thresholds)
        if has_orderings:
            yield from steering.around(domain, anchor, thresholds)
        else:
            yield from ({name: size} for name in domain.bounds(anchor) for size in (*thresholds, 64))

    def _probe(self, anchor: Case, changes: Iterable[Change], is_done: Callable[[], bool] = lambda: False) -> None:
        proposed = {case.key: case for case in map(anchor.changed, changes) if case.key not in self._seen}
        cases = [case for case in proposed.values() if self._domain.contains(case)][: _MOST_PROBES - self._probes]
        for case in self._whole.recording.ahead(cases, ()):
            self._probes += 1
            if self._large.can_record(case) and self._add(case):
                self._large.check(case, insists=True)
                self._large.check(case.changed(self._whole.spec.sharp))
                if is_done():
                    return

    def _cover_regions(self, listed: Sequence[Case], found: Constants) -> None:
        """The regions that the fewest listed cases lie in come first."""
        branches = [decision for decision in self._witnesses if kind_of(decision[0]) is Choice.BRANCH]
        outside = {
            decision: [case for case in listed if decision not in self._routes.decisions(case)] for decision in branches
        }
        done: list[tuple[list[Case], frozenset[Decision]]] = []
        for decision in sorted(branches, key=lambda decision: -len(outside[decision])):
            if any(cases == outside[decision] and decision in held for cases, held in done):
                continue  # two conditions that have always gone together

            def holds(case: Case, decision: Decision = decision) -> bool:
                return self._is_usable(case) and decision in self._routes.decisions(case)

            witnesses = self._witnesses[decision]
            cheapest = min(map(self._domain.work, witnesses))
            cheap = [case for case in witnesses if self._domain.work(case) <= max(SMALL, 4 * cheapest)]
            ragged = cheap[0].changed({index: size | 1 for index, size in enumerate(cheap[0].sizes)})
            cheap += [ragged] * holds(ragged)  # the search may have stopped at a power of two
            region = Region(cheap, holds, found.moduli)
            moved = self._check_all(map(region.transport, outside[decision]))
            self._check_all(region.by_layout(outside[decision]))
            if moved:
                done.append((outside[decision], frozenset.intersection(*map(self._routes.decisions, moved))))

    def _cover_constants(self, listed: Sequence[Case], found: Constants, familiar: Constants) -> None:
        domain, anchor = self._domain, listed[0]
        outcomes, new = self._whole.outcomes, found.thresholds - familiar.thresholds
        # Sizes that a kernel loads, such as lengths, are in no trace. Conditions on them show only when it runs.
        loads_sizes = any("int" in tensor.dtype for tensor in anchor.tensors.values()) and any(outcomes.values())
        sides = {side for module in self._whole.recording.modules() for side in module.sides}
        changes: list[tuple[Change, int]] = []
        for threshold in sorted(_largest(value for value in new if value >= (2 if loads_sizes else _LEAST_LARGE))):
            for name in domain.bounds(anchor):
                if loads_sizes or all(case.settings.get(name, 0) <= threshold for case in listed):
                    changes.append(({name: threshold + 1}, 0))
                elif threshold not in sides:  # it may be a key of a table of tiles
                    changes.append(({name: threshold - 1}, 0))
        for modulus in _largest(found.moduli - familiar.moduli) if loads_sizes else ():
            changes += [
                (change, modulus) for change in steering.remainders(domain, anchor, [modulus], found.thresholds)
            ]
        taken = {outcome for case in ([anchor] if loads_sizes else listed) for outcome in outcomes.get(case.key, ())}
        for change, modulus in changes:
            case = anchor.changed(change)
            if not self._check_all([case, case.changed(self._whole.spec.sharp)]):
                continue
            branches = outcomes.get(case.key, set())
            if branches - taken and self._routes.decisions(case) == self._routes.decisions(anchor):
                taken |= branches
                self._check_all(
                    other.changed(steering.with_remainders(change, other, modulus) if modulus else change)
                    for other in listed
                )

    def _cover_idioms(self, listed: Sequence[Case], has_new_constants: bool) -> None:
        """Inputs that matter only to code of some kind, which shows in its text."""
        domain, anchor, source = self._domain, listed[0], self._whole.recording.source
        if re.search(rb"data_ptr|storage_offset", source):
            self._check_all(case.changed(change) for change in steering.alignments(domain) for case in listed[:6])
        if re.search(rb"contiguous\(|reshape\(", source):
            self._check_all(map(anchor.changed, steering.padded_ones(domain, anchor)))
        modules = self._whole.recording.modules()
        if has_new_constants or any(op.name == "arith.minsi" for module in modules for op in module.ops):
            side = min(max(module.longest_side for module in modules), _WIDEST_TILE)
            tiled = (
                case for case in map(anchor.changed, steering.many_tiles(anchor, side)) if math.prod(case.sizes) < 2**27
            )
            for case in tiled:  # a sample would not show a tile that nothing writes
                if self._is_usable(case) and self._large.work(case) < 2**22:
                    self._whole.run(case)
        if has_new_constants:
            self._check_all(map(anchor.changed, steering.pairs_of_options(domain, anchor)))

    def _cover_floats(self, listed: Sequence[Case], floats: Collection[float]) -> None:
        """Where values decide a kernel's branches, every listed case gets one of each kind throughout."""
        outcomes, anchor = self._whole.outcomes, listed[0]
        ordinary = [variety.with_ordinary_values(case, anchor) for case in listed]
        has_branches = any(outcomes.get(case.key) for case in listed)
        longest = max(ordinary, key=lambda case: max(case.sizes, default=0))
        for name in self._domain.free_tensors(anchor)[:1]:  # a constant may be compared with a distance from a maximum
            self._check_all(longest.with_values(name, Outliers(gap + 5)) for gap in _largest(floats) if 1 < gap < 100)
        for number, name in enumerate(self._domain.free_tensors(anchor)):
            by_branches: dict[frozenset[Any], Near] = {}
            for values in steering.near_floats(self._domain, _largest(floats)):
                self._check_all(case.with_values(name, values) for case in ordinary[: 8 if number else None])
                for alone in (Near((centre,)) for centre in values.centres if has_branches):
                    self._large.check(probe := anchor.with_values(name, alone))
                    by_branches.setdefault(frozenset(outcomes.get(probe.key, ())), alone)
            for alone in by_branches.values() if len(by_branches) > 1 else ():
                self._check_all(case.with_values(name, alone) for case in ordinary)

    def _check_all(self, cases: Iterable[Case | None]) -> list[Case]:
        checked = []
        for case in filter(None, cases):
            if self._moved >= _MOST_MOVED or self._large.spent > self._most_spent:
                break
            if self._is_usable(case):
                self._moved += 1
                self._large.check(case)
                checked.append(case)
        return checked

    def _is_usable(self, case: Case) -> bool:
        return self._domain.contains(case) and self._large.can_record(case)

    def _add(self, case: Case) -> bool:
        """Note a case's decisions. Returns whether one is new."""
        if case.key in self._seen:
            return False
        self._seen.add(case.key)
        decisions = self._routes.decisions(case)
        is_new = not self._witnesses.keys() >= decisions
        for decision in sorted(decisions, key=repr):
            self._witnesses[decision].append(case)
        return is_new

    def _open_places(self) -> set[Place]:
        """Those that have only gone one way."""
        places = itertools.groupby(sorted((place for place, _ in self._witnesses), key=repr))
        return {place for place, ways in places if len(list(ways)) == 1 and kind_of(place) is not Choice.SEARCH}

    def _is_settled(self) -> bool:
        return not any(kind_of(place) in (Choice.ORDERING, Choice.BRANCH) for place in self._open_places())

    def _verified(self) -> list[Case]:
        return [*self._whole.passed.values(), *self._large.sampled.values()]


def _largest(values: Iterable[Number]) -> list[Number]:
    return sorted(values, reverse=True)[:_MOST_CONSTANTS]
