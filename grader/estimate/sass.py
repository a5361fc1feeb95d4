"""Reads a kernel's SASS, and works out how often a warp runs each instruction."""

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
_REGISTER = re.compile(r"\bR\d+")
_RESULT = re.compile(r"\s*(?:P\w, )?R(\d+),")
_MOST_UNROLLED = 16


class Instruction(NamedTuple):
    name: str  # such as "LDG"
    modifiers: str  # such as ".E.128"
    operands: str
    place: Place
    width: int  # the bytes that one thread moves, if it is a load or a store
    reads: list[str]  # registers
    writes: list[str]


@dataclass(frozen=True)
class Assembly:
    instructions: list[Instruction]
    loops: list[range]  # each from the target of a backward branch to the branch, the longest first


class Run(NamedTuple):
    instruction: Instruction
    times: float  # in one warp of the average program
    loop: Loop | None


@lru_cache(maxsize=16)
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
            instructions.append(_instruction(name, operands, place))
            name = instructions[-1].name
            if name == "EXIT" or (may_go_on and name == "BRA" and not guard):
                end, may_go_on = len(instructions), bool(guard)
            if name == "BRA" and (start := labels.get(operands.rpartition("(")[2].strip(") "))) is not None:
                loops[len(instructions)] = start
    ends = {start: stop for stop, start in loops.items() if stop <= end}
    return Assembly(instructions[:end], sorted((range(*ends) for ends in ends.items()), key=len, reverse=True))


def _instruction(mnemonic: str, operands: str, place: Place) -> Instruction:
    name, dot, modifiers = mnemonic.partition(".")
    found = _WIDTH.search(dot + modifiers)
    width = int(found[1]) * int(found[2] or 1) // 8 if found else 4
    if name in ("LDSM", "STSM"):
        width = 4 * (int(modifiers[-1]) if modifiers[-2:] in (".2", ".4") else 1)
    reads, writes = _REGISTER.findall(operands), []
    if result := _RESULT.match(operands):
        count = max(width // 4, 1) if name.startswith("LD") else 1
        reads, writes = reads[1:], [f"R{int(result[1]) + number}" for number in range(count)]
    return Instruction(name, dot + modifiers, operands, place, width, reads, writes)


def runs_of(assembly: Assembly, counts: Counts, threads: int) -> list[Run]:
    """Each loop of the SASS runs as often as the loop of the IR that has the same lines.

    Say that ptxas has unrolled a loop of 6 trips 4 times. Its body then runs once, and the other copies of those lines
    share the 2 trips that are left.
    """
    instructions = assembly.instructions
    times = [1.0] * len(instructions)
    owners: list[Loop | None] = [None] * len(instructions)
    done: set[Loop] = set()
    for span in assembly.loops:
        loop = _loop_of(instructions[span.start : span.stop], counts)
        if loop is None or loop in done:  # such as a wait for a barrier
            continue
        done.add(loop)
        place, nbytes = _largest_access(loop, counts, threads)
        moves = {
            at: one.width / nbytes
            for at, one in enumerate(instructions)
            if one.place == place and one.name in GLOBAL_ACCESSES
        }
        unrolled = min(max(sum(share for at, share in moves.items() if at in span) // 1, 1), _MOST_UNROLLED)
        trips = loop.trips / unrolled
        if unrolled > 1 and loop.starts and (copies := sum(share for at, share in moves.items() if at not in span)):
            trips = loop.trips / loop.starts // unrolled * loop.starts
            for at in range(min(moves), max(moves) + len(span) // int(unrolled)):
                if at < len(instructions) and instructions[at].place in loop.places:
                    times[at], owners[at] = (loop.trips - trips * unrolled) / copies, loop
        times[span.start : span.stop], owners[span.start : span.stop] = [trips] * len(span), [loop] * len(span)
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


def _largest_access(loop: Loop, counts: Counts, threads: int) -> tuple[Place | None, float]:
    """The line that moves the most bytes in a trip, and how many for each thread. Its copies show any unrolling."""
    inner = {place for other in counts.loops if other.places < loop.places for place in other.places}
    nbytes: dict[Place | None, float] = defaultdict(float)
    for traffic in counts.traffic:
        if traffic.place in loop.places and traffic.place not in inner and not traffic.is_tma:
            nbytes[traffic.place] += traffic.item_size * max(traffic.tile / threads, 1)
    return max(nbytes.items(), key=lambda pair: pair[1], default=(None, 1))
