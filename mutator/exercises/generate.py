"""Chooses which mutants to prove, so that any number of exercises is varied and always the same."""

import itertools
import random
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.batch.ray_pool import open_pool
from triton_mutate.grader.formats.known_ops import find_ops, require_seed
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.grade import Progress
from triton_mutate.grader.settings import Settings
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.exercises.ports import make_ports
from triton_mutate.mutator.exercises.proof import Draft, prove, require_sound_seeds
from triton_mutate.mutator.exercises.skeletons import make_skeletons
from triton_mutate.mutator.fault import Fault
from triton_mutate.mutator.faults import BASIC_FAULTS, all_faults, exercise_faults, find_fault
from triton_mutate.mutator.mutants import find_mutants
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.seeds import Op, op_names

DEFAULT_PER_OP = 8
Proven = tuple[Draft, Entry]


@dataclass(frozen=True)
class Selection:
    ops: Sequence[str] = ()  # names or folders; by default all the built-in ones
    faults: Sequence[str] = ()  # by default all
    task: Task | None = None
    count: int | None = None  # over all ops; by default a few for each
    everything: bool = False  # with no `count`, every exercise
    bugs: int = 1
    seed: int = 0

    def find_ops(self, pool: Graders | None = None) -> list[Op]:
        """If none is named, all the built-in ones that compile for the pool's target."""
        ops = find_ops(self.ops or op_names())
        return ops if self.ops or not pool else [op for op in ops if op.spec.runs_on(pool.target_name)]

    def find_faults(self, op: Op | None = None) -> list[Fault]:
        """A library's kernel has sites that no built-in op has. Its launches are fixed, so it never compiles again."""
        named, usual = [find_fault(name) for name in self.faults], exercise_faults()
        if op and op.harvested:
            usual = [fault for fault in all_faults().values() if fault.changes_results or fault.task is Task.OPTIMIZE]
        wanted = [fault for fault in all_faults().values() if fault in named] or usual
        return [fault for fault in wanted if self.task in (None, fault.task)]


def make_exercises(
    selection: Selection,
    settings: Settings,
    progress: Progress = lambda done: None,
    ray: str | None = None,
    jobs: int | None = None,
) -> list[Entry]:
    ops, task = selection.find_ops(), selection.task
    selection.find_faults()  # an unknown one is refused before the work
    for op in ops if task is not Task.WRITE else ():
        require_seed(op, "an exercise to repair or to port")
    if task in (Task.PORT, Task.WRITE) and (kernels := [op for op in ops if op.harvested]):
        raise UsageError(f"--task {task} needs a written contract, and {kernels[0].name} was harvested")
    with open_pool(settings, None if task is Task.PORT else ray, jobs) as pool:
        ops = selection.find_ops(pool)
        if task is Task.PORT:
            return make_ports(ops[: selection.count], settings, progress)
        require_sound_seeds(pool, [op for op in ops if op.source])
        if task is Task.WRITE:
            return make_skeletons(pool, ops[: selection.count])
        entries = prove_exercises(pool, ops, selection, progress)
    if not entries:
        raise UsageError("none of these faults gives a proven exercise for these ops")
    return entries


def prove_exercises(pool: Graders, ops: Sequence[Op], selection: Selection, progress: Progress) -> list[Entry]:
    lines = [_lines(op, selection.find_faults(op), selection) for op in ops]
    shares: list[tuple[list[deque[Draft]], int | None]] = [(queues, DEFAULT_PER_OP) for queues in lines]
    if selection.count or selection.everything:
        shares = [(_interleaved(lines), selection.count)]
    take = _singles if selection.bugs == 1 else _pairs
    done = [0.0] * len(shares)

    def prove_share(number: int) -> list[Entry]:
        queues, count = shares[number]
        drafts, entries = sum(map(len, queues)), []
        for tried, proven in enumerate(take(pool, queues, count), 1):
            if proven:
                entries.append(proven[1])
            done[number] = len(entries) / count if count else tried / drafts
            progress(sum(done) / len(shares))
        return entries

    threads = ThreadPoolExecutor(pool.width)  # a harvested op's mutants keep only one worker busy
    try:
        return [entry for entries in threads.map(prove_share, range(len(shares))) for entry in entries]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _lines(op: Op, faults: Sequence[Fault], selection: Selection) -> list[deque[Draft]]:
    """A queue of drafts for each fault. The basic faults come first, then one of each kind before a second of any."""
    rng = random.Random(f"{selection.seed} {op.name}")
    faults = [fault for fault in faults if selection.bugs == 1 or fault.task is Task.DEBUG]
    by_kind: dict[str, list[deque[Draft]]] = {}
    basic: list[deque[Draft]] = []
    for fault, mutants in itertools.groupby(find_mutants(Source(op.source), faults), lambda mutant: mutant.fault):
        drafts = [Draft(op, (mutant,)) for mutant in mutants]
        rng.shuffle(drafts)
        (basic if fault.name in BASIC_FAULTS else by_kind.setdefault(fault.kind, [])).append(deque(drafts))
    kinds = [rng.sample(kind, len(kind)) for kind in by_kind.values()]
    return basic + _interleaved(rng.sample(kinds, len(kinds)))


def _interleaved(groups: list[list[deque[Draft]]]) -> list[deque[Draft]]:
    return [queue for row in itertools.zip_longest(*groups) for queue in row if queue]


def _singles(pool: Graders, queues: list[deque[Draft]], count: int | None) -> Iterator[Proven | None]:
    """Take one exercise from each queue in turn. Yields once for each draft that was tried."""
    digests: set[tuple[str, str]] = set()
    turns = deque(queues)
    while turns and len(digests) != count:
        if count is None:
            wave = [(queue, queue.popleft()) for queue in turns for _ in range(len(queue))]
            turns.clear()
        else:
            chosen = [turns.popleft() for _ in range(min(len(turns), count - len(digests)))]
            wave = [(queue, queue.popleft()) for queue in chosen]
        retry = []
        for (queue, draft), entry in zip(wave, prove(pool, [draft for _, draft in wave]), strict=True):
            if entry and (entry.op, entry.digest) not in digests:
                digests.add((entry.op, entry.digest))
                if queue:
                    turns.append(queue)
                yield draft, entry
            else:
                if queue:
                    retry.append(queue)
                yield None
        turns.extendleft(reversed(retry))


def _pairs(pool: Graders, queues: list[deque[Draft]], count: int | None) -> Iterator[Proven | None]:
    """Join exercises two by two, each used once. Both faults fail alone, so fixing one is never enough."""
    singles = [single for single in _singles(pool, queues, count and 3 * count) if single]
    waiting: list[Draft] = []
    drafts: list[Draft] = []
    for draft, _ in singles:
        if partner := next((other for other in waiting if other.joined(draft)), None):
            waiting.remove(partner)
            drafts += filter(None, [partner.joined(draft)])
        else:
            waiting.append(draft)
    digests = {entry.digest for _, entry in singles}
    found = 0
    for draft, entry in zip(drafts, prove(pool, drafts), strict=True):
        if entry and entry.digest not in digests and found != count:
            digests.add(entry.digest)
            found += 1
            yield draft, entry
