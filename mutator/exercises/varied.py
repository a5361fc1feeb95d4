"""Proves exercises whose seeds are variants, so that one's answer is of no use for another."""

import itertools
import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.batch.ray_pool import open_pool
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.known_ops import require_seed
from triton_mutate.grader.formats.manifest import Difficulty, Entry
from triton_mutate.grader.grade import Progress
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.verdict import Outcome, Task
from triton_mutate.mutator.exercises.generate import DEFAULT_PER_OP, Selection, make_exercises
from triton_mutate.mutator.exercises.ports import make_ports
from triton_mutate.mutator.exercises.proof import Draft, decided, prove, require_sound_seeds
from triton_mutate.mutator.exercises.skeletons import make_skeletons
from triton_mutate.mutator.fault import Fault
from triton_mutate.mutator.mutants import Mutant, find_mutants
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.variants.drawing import can_vary, variants_of
from triton_mutate.seeds import Op
from triton_mutate.seeds.variants.variation import Variation

_WAVE = 32  # variants that are proven side by side. It is fixed, so that the exercises are the same on any machine
_MOST_FRUITLESS = 16  # variants of an op in a row
_MOST_MISSES = 12  # drafts of one variant that come to nothing


@dataclass(frozen=True)
class Order:
    """What is wanted of one op."""

    op: Op
    count: int
    faults: Sequence[Fault] = ()  # with none, `count` is of variants, and each gives no exercise
    bugs: int = 1
    per_variant: int = 1
    difficulty: Difficulty | None = None
    seed: int | str = 0
    known: Collection[Variation] = ()  # no new variant will share an answer with one of these


def make_varied_exercises(
    selection: Selection,
    settings: Settings,
    progress: Progress = lambda done: None,
    ray: str | None = None,
    jobs: int | None = None,
    per_variant: int = 1,
) -> list[Entry]:
    """An op whose launches are fixed cannot be varied, and gives its share of plain exercises."""
    task, has_faults = selection.task, selection.task not in (Task.WRITE, Task.PORT)
    faults = selection.find_faults() * has_faults
    for op in selection.find_ops() if task is not Task.WRITE else ():
        require_seed(op, "an exercise to repair or to port")
    with open_pool(settings, ray, jobs) as pool:
        ops = selection.find_ops(pool)
        total = selection.count or DEFAULT_PER_OP * len(ops)
        shares = {op: len(range(number, total, len(ops))) for number, op in enumerate(ops[:total])}
        fixed = {op.locator: shares.pop(op) for op in [*shares] if not can_vary(op)}
        require_sound_seeds(pool, [op for op in shares if op.source])
        usable = [fault for fault in faults if can_be_varied(fault, pool, selection.bugs)]
        if shares and has_faults and not usable:
            raise UsageError("none of these faults can be proven on a variant here; those about speed need a GPU")
        orders = [Order(op, n, usable, selection.bugs, per_variant, seed=selection.seed) for op, n in shares.items()]
        found = fill(pool, orders, progress)
        entries = [entry for filled in found for entry in filled.entries]
        variants = [variant for filled in found for variant in filled.variants]
        entries += make_skeletons(pool, variants) if task is Task.WRITE else []
    if task is Task.PORT:
        entries += make_ports(variants, settings, progress)
    if fixed:
        plain = replace(selection, ops=[*fixed], count=sum(fixed.values()))
        entries += make_exercises(plain, settings, progress, ray, jobs)
    if not entries:
        raise UsageError("no variant of these ops gives a proven exercise with these faults")
    return entries


def can_be_varied(fault: Fault, pool: Graders, bugs: int) -> bool:
    """The timings that ship with an op are of its own seed, and say nothing of a variant's."""
    return fault.task is Task.DEBUG or (bugs == 1 and (pool.has_gpu or not fault.task.needs_gpu))


class Filling:
    """An order, and what it has come to so far."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.entries: list[Entry] = []
        self.variants: list[Op] = []  # those that are proven right
        self.rng = random.Random(f"{order.seed} {order.op.name}")
        self.drawn = variants_of(order.op, random.Random(self.rng.random()), order.known)
        self.fruitless = 0
        self.proposed, self.missed = Counter[str](), Counter[str]()  # by fault

    @property
    def lacking(self) -> int:
        have = len(self.entries if self.order.faults else self.variants)
        return (self.order.count - have) * (self.fruitless < _MOST_FRUITLESS)

    def next_variants(self, most: int) -> Iterator["_Variant"]:
        share = self.order.per_variant if self.order.faults else 1
        wanted = [min(share, self.lacking - start) for start in range(0, self.lacking, share)[:most]]
        for count in wanted:
            if (op := next(self.drawn, None)) is None:
                self.fruitless = _MOST_FRUITLESS
                return
            yield _Variant(self, op, count)

    def faults_in_turn(self) -> list[Fault]:
        """The least used first. A miss costs a whole passing verdict, so a fault that mostly misses is given up."""
        proposed, missed = self.proposed, self.missed
        alive = [fault for fault in self.order.faults if 3 * missed[fault.name] < 2 * proposed[fault.name] + 3]
        self.rng.shuffle(alive)
        return sorted(alive, key=lambda fault: proposed[fault.name] + 3 * missed[fault.name])


@dataclass
class _Variant:
    filling: Filling
    op: Op
    wanted: int
    entries: list[Entry] = field(default_factory=list)
    misses: int = 0
    source: Source | None = None
    sites: dict[str, list[Mutant]] = field(default_factory=dict)  # those not yet tried, by fault
    digests: set[str] = field(default_factory=set)
    singles: list[Draft] = field(default_factory=list)  # that fail alone, and wait for a second fault
    pairs: list[Draft] = field(default_factory=list)

    def proposals(self) -> list[Draft]:
        room = (self.wanted - len(self.entries)) * (self.misses < _MOST_MISSES)
        return list(itertools.islice(iter(self._next_draft, None), room))

    def _next_draft(self) -> Draft | None:
        if self.pairs:
            return self.pairs.pop()
        self.source = self.source or Source(self.op.source)
        for fault in self.filling.faults_in_turn():
            if fault.name not in self.sites:
                self.sites[fault.name] = list(find_mutants(self.source, [fault]))
            if left := self.sites[fault.name]:
                self.filling.proposed[fault.name] += 1
                return Draft(self.op, (left.pop(self.filling.rng.randrange(len(left))),))
        return None

    def note(self, draft: Draft, entry: Entry | None) -> None:
        order = self.filling.order
        if not entry or entry.digest in self.digests:
            self.filling.missed.update(mutant.fault.name for mutant in draft.mutants if not entry)
            self.misses += 1
            return
        self.digests.add(entry.digest)
        if len(draft.mutants) < order.bugs:
            if partner := next((single for single in self.singles if single.joined(draft)), None):
                self.singles.remove(partner)
                self.pairs += filter(None, [partner.joined(draft)])
            else:
                self.singles.append(draft)
        elif order.difficulty in (None, entry.difficulty):
            self.entries.append(entry)
        else:
            self.misses += 1


def fill(pool: Graders, orders: Sequence[Order], progress: Progress = lambda done: None) -> list[Filling]:
    """Each variant's seed is proven right first. An order falls short if its op runs out of variants."""
    fillings, total = [Filling(order) for order in orders], sum(order.count for order in orders)
    while unfinished := sorted(filter(lambda one: one.lacking, fillings), key=lambda one: -one.lacking)[:_WAVE]:
        wave = [variant for one in unfinished for variant in one.next_variants(_WAVE // len(unfinished))]
        seeded = [variant for variant in wave if variant.op.source]
        results = pool.grade_all([Candidate(variant.op.source.encode(), variant.op, Task.DEBUG) for variant in seeded])
        passes = iter([decided(result).verdict.verdict is Outcome.PASS for result in results])
        right = [variant for variant in wave if not variant.op.source or next(passes)]
        faulted = [variant for variant in right if variant.filling.order.faults]
        while proposed := [(variant, draft) for variant in faulted for draft in variant.proposals()]:
            for (variant, draft), entry in zip(proposed, prove(pool, [draft for _, draft in proposed]), strict=True):
                variant.note(draft, entry)
        for variant in wave:
            filling, is_right = variant.filling, any(variant is other for other in right)
            filling.entries += variant.entries
            filling.variants += [variant.op] * is_right
            is_fruitful = variant.entries or (is_right and not filling.order.faults)
            filling.fruitless = 0 if is_fruitful else filling.fruitless + 1
        progress(1 - sum(filling.lacking for filling in fillings) / total)
    return fillings
