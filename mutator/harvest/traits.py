"""What a launch puts a kernel through. An op keeps the few launches that have the most traits between them."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from triton_mutate.base.views import View
from triton_mutate.ir.module import Block, Operation
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.simulator.frame import Frame, LaunchState
from triton_mutate.simulator.observer import Observer
from triton_mutate.simulator.values import Value

_WATCHED = frozenset("scf.for arith.cmpi arith.cmpf arith.divsi arith.remsi arith.minsi arith.maxsi".split())
_MINOR = "~"  # marks a trait that counts for less
_MINOR_WEIGHT = 0.1
_OP_OVERHEAD = 2**12  # what an op costs the simulator before its first lane, in lanes


class Traits(Observer):
    """Lines that ran, comparisons that went either way, arithmetic that mattered and loops that went round."""

    def __init__(self, launch: LiveLaunch) -> None:
        self._launch = launch
        self.work = 0
        self._found: set[str] = set()
        self._entries: Counter[Block] = Counter()
        self._loops: Counter[Operation] = Counter()

    def on_launch(self, launch: LaunchState) -> None:
        self.work = 0

    def on_block(self, block: Block, frame: Frame) -> None:
        self._entries[block] += 1
        lanes = len(frame.programs) * (self._launch.executable.module.largest_tensor if len(block.ops) > 8 else 1)
        self.work += len(block.ops) * (_OP_OVERHEAD + lanes // 4)

    @staticmethod
    def watches(op: Operation) -> bool:
        return op.name in _WATCHED or (op.name == "arith.muli" and not op.types[-1].shape)  # such as a tile's offset

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        if op.name == "scf.for":
            self._loops[op] += 1
            start, end, step = operands[:3]
            if ((end - start) % step == 1).any():
                self._found.add(f"{op.line} has one element in its last trip")
        elif op.name.startswith("arith.cmp"):
            axes = [int(size > 1) for size in op.types[0].shape]
            ways = results[0].all(), results[0].any()
            self._found.update(f"{op.line} {op.keywords[0]} {axes} {bool(way)}" for way in ways)
        else:
            facts = results[0].any(), *((results[0] != operand).any() for operand in operands)
            self._found.update(f"{op.line} {op.name} {number}" for number, holds in enumerate(facts) if holds)

    def all(self) -> set[str]:
        launch = self._launch
        lines = {f"line {op.line}" for block in self._entries for op in block.ops if op.name != "arith.constant"}
        rounds = {
            f"{loop.line} goes round {times}"
            for loop, count in self._loops.items()
            for times in (1, 2)
            if self._entries[loop.regions[0][0]] > times * count
        }
        axes = {f"axis {axis}" for axis, size in enumerate(launch.grid) if size > 1}
        return self._found | lines | rounds | axes | {*_of_arguments(launch)}


def _of_arguments(launch: LiveLaunch) -> Iterator[str]:
    """An integer that is 1 is no parameter of the IR, so each that is one has been something else."""
    named = dict(zip(launch.executable.module.entry.names, launch.arguments, strict=True))
    numbers = {name: value for name, value in named.items() if isinstance(value, int)}
    yield from (f"takes {name}" for name in named)
    yield from (f"{_MINOR}{name} is odd" for name, value in numbers.items() if value % 2)
    for (first, a), (second, b) in itertools.combinations(numbers.items(), 2):
        if a != b:
            yield f"{_MINOR}{first} {second}"
    dtypes = {view.dtype for view in named.values() if isinstance(view, View)}
    yield f"floats of {min((dtype.removeprefix('b') for dtype in dtypes if 'float' in dtype), default='no type')}"
    if math.prod(launch.grid) > 1 and len(set(launch.grid) - {1}) == sum(size > 1 for size in launch.grid):
        yield "its grid has no two sides alike"


def worth(traits: Iterable[str]) -> float:
    return sum(_MINOR_WEIGHT if trait.startswith(_MINOR) else 1 for trait in traits)
