"""A backward slice: all that some elements of memory were computed from, across programs and launches.

It answers many questions at once, one for each element, so each array here has an entry for each. Values are followed
lane by lane through the ops. Statements are followed by the names that they read, since the compiler folds and shares
the ops themselves.
"""

import bisect
import heapq
import itertools
from dataclasses import dataclass, field

import numpy as np

from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.debugger.launches import HostStep, Run
from triton_mutate.debugger.sources import FIRST, FOLLOWED, LAST, Box, Source, box_at, is_leak, numbers_at, sources
from triton_mutate.debugger.tape import Access, Node, Step, Tape, Variable
from triton_mutate.debugger.tensors import NOWHERE, Tensor, array_in, coordinates, flattened
from triton_mutate.debugger.writers import SetByHost, Written, writers
from triton_mutate.ir.dtypes import is_float, widen
from triton_mutate.simulator.views import offsets_of

FAR = 2**20  # the distance of what a question does not reach
_GUESSED = 8  # and of a lane that is taken for want of a better
_MOST_TAPES = 48
LEAK = "the reduction counts lane "  # stands as the name of the value that is reduced


@dataclass
class Need:
    """The lanes of one value that each question depends on."""

    box: Box
    distance: np.ndarray  # how many reductions and unchosen branches lie between

    def add(self, box: Box, distance: np.ndarray) -> None:
        both = (distance < FAR) & (self.distance < FAR)
        merged = np.where(distance < self.distance, box, self.box)
        merged[FIRST] = np.where(both, np.minimum(box[FIRST], self.box[FIRST]), merged[FIRST])
        merged[LAST] = np.where(both, np.maximum(box[LAST], self.box[LAST]), merged[LAST])
        self.box, self.distance = merged, np.minimum(distance, self.distance)

    def lanes(self, node: Node) -> np.ndarray:
        return np.where(self.distance < FAR, flattened(self.box[FOLLOWED], node.shape), NOWHERE)


@dataclass
class Reached:
    """A statement that some of the questions depend on."""

    distance: np.ndarray
    wanted: dict[Variable, np.ndarray] = field(default_factory=dict)  # which questions read each of its variables
    if_needed: dict[Variable, np.ndarray] = field(default_factory=dict)  # and which do so only if an op needs it
    lanes: dict[Variable, np.ndarray] = field(default_factory=dict)  # the lane to show for each


@dataclass(frozen=True)
class HostLink:
    """Elements that the host wrote, and what it wrote them from."""

    step: HostStep
    targets: np.ndarray  # bytes, or NOWHERE
    sources: np.ndarray


@dataclass(frozen=True)
class Missed:
    tensor: Tensor
    bytes: np.ndarray
    which: np.ndarray  # of the questions


class Slice:
    def __init__(self, run: Run, questions: int) -> None:
        self.needs: dict[Node, Need] = {}
        self.steps: dict[Step, Reached] = {}
        self.leaks: dict[Step, dict[Variable, np.ndarray]] = {}  # padding that counts in a step's reductions
        self.host: list[HostLink] = []
        self.is_partial = False  # it would have taken too many programs, or a tape was cut
        self._run, self._count = run, questions
        self._address_only: set[Step] = set()
        self._tapes: set[Tape] = set()
        self._queue: list[tuple[int, int, int, Node | Step]] = []
        self._order = itertools.count()

    def from_memory(self, tensor: Tensor, bytes: np.ndarray) -> list[Missed]:
        """Start from elements as they are at the end. Returns those that no kernel wrote, there or before a copy."""
        return self._read(tensor, bytes, np.zeros(self._count, int), None)

    def from_address(self, access: Access, lanes: np.ndarray) -> None:
        """Start from the addresses and the masks of some lanes, and leave out any values that they store."""
        node, distance = access.node, np.where(lanes == NOWHERE, FAR, 0)
        box = box_at(lanes.clip(0), node.shape)
        self.needs[node] = Need(box, distance)
        for source in sources(node, box):
            if source.node is not access.stored:
                self._need(source.node, source.box, distance)
        if node.step:
            self._address_only.add(node.step)
            self._reach(node.step, distance)

    def from_step(self, step: Step, which: np.ndarray | bool = True) -> None:
        self._reach(step, np.where(np.broadcast_to(which, self._count), 0, FAR))

    def finish(self) -> "Slice":
        with np.errstate(all="ignore"):
            while self._queue:
                *_, item = heapq.heappop(self._queue)
                if isinstance(item, Node):
                    self._visit_node(item)
                else:
                    self._visit_step(item)
        return self

    def _push(self, item: Node | Step) -> None:
        heapq.heappush(self._queue, (-item.tape.launch.number, -item.clock, next(self._order), item))

    def _need(self, node: Node, box: Box, distance: np.ndarray) -> None:
        if node in self.needs:
            self.needs[node].add(box, distance)
        elif (distance < FAR).any():
            self.needs[node] = Need(box, distance)
            self._push(node)

    def _reach(self, step: Step, distance: np.ndarray | None = None) -> Reached:
        if step not in self.steps:
            self.steps[step] = Reached(np.full(self._count, FAR))
            self._push(step)
        if distance is not None:
            self.steps[step].distance = np.minimum(self.steps[step].distance, distance)
        return self.steps[step]

    def _visit_node(self, node: Node) -> None:
        need = self.needs[node]
        is_nan = _is_nan(node, need.box)
        for source in sources(node, need.box):
            further = source.distance
            if is_nan.any():  # then the way to follow is the one that it came
                further = np.where(is_nan, np.where(_is_nan(source.node, source.box), 0, further + 1), further)
            self._need(source.node, source.box, np.minimum(need.distance + further, FAR))
            if node.name == "tt.reduce" and source.node is node.inputs[0]:
                self._note_leak(node, source)
        if (access := node.access) and access.reads and (tensor := node.tape.launch.tensors.get(access.buffer)):
            lanes = need.lanes(node)
            self._read(tensor, access.bytes[lanes], np.where(access.active[lanes], need.distance, FAR), access)

    def _note_leak(self, node: Node, source: Source) -> None:
        assert node.op
        need, steps = self.needs[node], node.tape.steps
        leaks = is_leak(node, need.box, source) & (need.distance < FAR)
        if leaks.any() and (position := bisect.bisect(steps, node.clock, key=lambda step: step.clock)) < len(steps):
            variable = Variable(LEAK, steps[position], source.node, node.op.types[0])
            lanes = np.where(leaks, flattened(source.box[FOLLOWED], source.node.shape), NOWHERE)
            self.leaks.setdefault(steps[position], {})[variable] = lanes

    def _visit_step(self, step: Step) -> None:
        """Every later use of its variables has been visited by now, and none of its own ops."""
        reached = self.steps[step]
        wanted_lanes = [reached.distance]
        for variable in step.assigned:
            node, none = variable.node, np.zeros(self._count, bool)
            wanted = reached.wanted.get(variable, none) | (reached.distance < FAR) & (step not in self._address_only)
            needed = self.needs[node].distance < FAR if node in self.needs else none
            wanted = wanted | reached.if_needed.get(variable, none) & needed
            if not wanted.any():
                continue
            if node:
                zero = box_at(np.zeros(self._count, int), node.shape)
                self._need(node, zero, np.where(wanted & ~needed, _GUESSED * bool(node.shape), FAR))
            need = self.needs[node] if node else None
            reached.lanes[variable] = np.where(wanted, need.lanes(node) if need and node else 0, NOWHERE)
            wanted_lanes.append(np.where(wanted, need.distance if need else 0, FAR))
        reached.distance = np.minimum.reduce(wanted_lanes)
        if not (which := reached.distance < FAR).any():
            return
        data = _stored_data(step) if step in self._address_only else []
        for variable in step.read:
            source = self._reach(variable.step)
            table = source.if_needed if variable in data else source.wanted
            table[variable] = table.get(variable, False) | which
        others = {variable.name for variable in step.read if variable not in data}
        for cause in step.causes:
            is_around = cause.mark.number == step.mark.parent or not cause.mark.steers
            if is_around or not data or others.intersection(cause.mark.steers):
                self._reach(cause, reached.distance)

    def _read(
        self, tensor: Tensor, bytes: np.ndarray, distance: np.ndarray, reader: Access | HostStep | None
    ) -> list[Missed]:
        (asking,) = (distance < FAR).nonzero()
        found = list(writers(self._run, tensor, bytes[asking], reader))
        self._record([writer for writer in found if isinstance(writer, Written)])
        left, missed = distance < FAR, list[Missed]()
        for writer in found:
            which, own = asking[writer.which], np.full(self._count, FAR)
            own[which] = distance[which]
            left[which] &= isinstance(writer, SetByHost) and writer.step.source is None
            if isinstance(writer, SetByHost):
                missed += self._through_host(writer, which, bytes, own)
            elif writer.launch.tape_if_recorded(writer.program) in self._tapes and (access := writer.access):
                lanes = np.zeros(self._count, int)
                lanes[which] = writer.lanes
                self._need(access.node, box_at(lanes, access.node.shape), own)
                if access.node.step:
                    self._reach(access.node.step, own)
            else:
                self.is_partial = True
        return missed + [Missed(tensor, bytes, left)] * bool(left.any())

    def _record(self, found: list[Written]) -> None:
        """All the programs of a launch at once, since each recording runs it again."""
        for launch, group in itertools.groupby(found, lambda writer: writer.launch):
            programs = list(dict.fromkeys(writer.program for writer in group))
            self._tapes.update(launch.tapes(programs[: max(_MOST_TAPES - len(self._tapes), 0)]))

    def _through_host(
        self, writer: SetByHost, which: np.ndarray, bytes: np.ndarray, distance: np.ndarray
    ) -> list[Missed]:
        step, came_from = writer.step, np.full(self._count, NOWHERE)
        self.host.append(HostLink(step, np.where(distance < FAR, bytes, NOWHERE), came_from))
        if step.source is None:
            return []
        index = writer.index.copy()
        if summed := [axis for axis, size in enumerate(step.target.shape) if size != step.source.shape[axis]]:
            terms = np.moveaxis(
                widen(array_in(step.before[step.source.buffer], step.source)), summed, range(len(summed))
            )
            sizes, others = terms.shape[: len(summed)], np.delete(index, summed, 0)
            largest = np.abs(terms.reshape(-1, *terms.shape[len(summed) :]).astype(np.float64)).argmax(0)
            index[summed] = coordinates(np.broadcast_to(largest[tuple(others)], len(which)), sizes)
        came_from[which] = offsets_of(step.source, index) * ITEM_SIZES[step.source.dtype]
        return self._read(step.tensors[step.source.buffer], came_from, distance, step)


def _stored_data(step: Step) -> list[Variable]:
    """The variables of a store that most likely have no part in its address: floats, and the very value stored."""
    stored = [access.stored for access in step.accesses]
    return [
        variable
        for variable in step.read
        if variable.kind and not variable.kind.pointer and (is_float(variable.kind.dtype) or variable.node in stored)
    ]


def _is_nan(node: Node, box: Box) -> np.ndarray:
    if not isinstance(node.value, np.ndarray) or not is_float(node.value.dtype):
        return np.zeros(box.shape[2], bool)
    return np.isnan(numbers_at(node, box[FOLLOWED]))
