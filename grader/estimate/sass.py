"""Reads a kernel's SASS, and works out how often a warp runs each instruction."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from triton_mutate.grader.estimate.counts import Counts, Loop, Place

GLOBAL_ACCESSES = frozenset("LDG LDGSTS STG RED REDG ATOM ATOMG".split())
_LINE = re.compile(
    r'^(?:\s*//## File "(?P<file>[^"]*)", line (?P<line>\d+)'
    r"|(?P<label>\.L_\w+):"
    r"|\s*/\*[0-9a-f]{4,}\*/\s+(?P<guard>@\S+\s+)?(?P<name>[\w.]+)(?P<operands>[^;]*);)",
    re.MULTILINE,
)
_WIDTH = re.compile(r"\.(?:[USF]|BF)?(8|16|32|64|128|256)(?:x(\d))?\b")
_MOST_UNROLLED = 16


class Instruction(NamedTuple):
    name: str  # such as "LDG"
    modifiers: str  # such as ".E.128"
    operands: str
    place: Place

    @property
    def width(self) -> int:
        """The bytes that one thread moves, if it is a load or a store."""
        found = _WIDTH.search(self.modifiers)
        return int(found[1]) * int(found[2] or 1) // 8 if found else 4


@dataclass(frozen=True)
class Assembly:
    instructions: list[Instruction]
    loops: list[range]  # each from the target of a backward branch to the branch, the longest first


@dataclass(frozen=True)
class Run:
    instruction: Instruction
    times: float  # in one warp of the average program
    loop: Loop | None


@lru_cache(maxsize=64)
def read_sass(text: str) -> Assembly:
    """Up to the kernel's last exit. What follows is the slow paths of divisions and of waits."""
    instructions: list[Instruction] = []
    labels: dict[str, int] = {}
    loops: dict[int, int] = {}
    place: Place = None, None
    end, may_go_on = 0, False
    for file, line, label, guard, name, operands in _LINE.findall(text):
        if label:
            labels[label] = len(instructions)
        elif not name:
            place = file, int(line)
        else:
            name, dot, modifiers = name.partition(".")
            instructions.append(Instruction(name, dot + modifiers, operands, place))
            if name == "EXIT" or (may_go_on and name == "BRA" and not guard):
                end, may_go_on = len(instructions), bool(guard)
            if name == "BRA" and (start := labels.get(operands.rpartition("(")[2].strip(") "))) is not None:
                loops[len(instructions)] = start
    ends = {start: stop for stop, start in loops.items() if stop <= end}
    return Assembly(instructions[:end], sorted((range(*ends) for ends in ends.items()), key=len, reverse=True))


def runs_of(assembly: Assembly, counts: Counts, threads: int) -> list[Run]:
    """Each loop of the SASS runs as often as the loop of the IR that has the same lines, less any unrolling."""
    instructions = assembly.instructions
    times = [1.0] * len(instructions)
    owners: list[Loop | None] = [None] * len(instructions)
    bodies: dict[Loop, range] = {}
    for span in assembly.loops:
        loop = _loop_of(instructions[span.start : span.stop], counts)
        if loop is None or (loop in bodies and span.start in bodies[loop]):  # such as a wait for a barrier
            continue
        is_copy = loop in bodies  # for the trips that an unrolled loop leaves over
        bodies.setdefault(loop, span)
        unrolled = _unrolling(instructions[span.start : span.stop], loop, counts, threads)
        trips = 0.0 if is_copy else max(loop.trips / unrolled, min(loop.starts, loop.trips) / math.sqrt(unrolled))
        times[span.start : span.stop] = [trips * bool(times[span.start])] * len(span)
        owners[span.start : span.stop] = [loop] * len(span)
    runs, taken = [], 1.0
    for instruction, count, owner in zip(instructions, times, owners, strict=True):
        taken = counts.taken.get(instruction.place, taken)  # Triton's own lines go with the kernel's before them
        runs.append(Run(instruction, count * taken, owner))
    return runs


def _loop_of(body: list[Instruction], counts: Counts) -> Loop | None:
    votes = Counter(instruction.place for instruction in body if instruction.place in counts.taken)

    def likeness(loop: Loop) -> float:
        inside = sum(count for place, count in votes.items() if place in loop.places) / max(votes.total(), 1)
        return inside + len(votes.keys() & loop.places) / len(loop.places) / 2 + (loop.place == body[-1].place)

    best = max(counts.loops, key=likeness, default=None)
    return best if best and likeness(best) > 0.5 else None


def _unrolling(body: list[Instruction], loop: Loop, counts: Counts, threads: int) -> float:
    """How many trips one pass through the body makes, judged by the bytes that its largest access moves."""
    inner = {place for other in counts.loops if other.places < loop.places for place in other.places}
    wanted: dict[Place, float] = defaultdict(float)
    for traffic in counts.traffic:
        if traffic.place in loop.places and traffic.place not in inner and not traffic.is_tma:
            wanted[traffic.place] += traffic.item_size * max(traffic.tile / threads, 1)
    if not wanted:
        return 1
    place = max(wanted, key=wanted.__getitem__)
    moved = sum(one.width for one in body if one.place == place and one.name in GLOBAL_ACCESSES)
    return min(max(moved // wanted[place], 1), _MOST_UNROLLED)
