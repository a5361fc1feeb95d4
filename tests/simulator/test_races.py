"""The race detector, on seeded random kernels, against an oracle that compares every pair of accesses."""

import itertools
import random
from collections import defaultdict
from typing import NamedTuple

import pytest
import torch
from kernel_text import jit

from triton_mutate.live.simulation import LaunchFault
from triton_mutate.simulator.faults import Race

pytestmark = pytest.mark.simulated
PROGRAMS, LANES, ROOM = 3, 128, 300
SEEDS = range(150)


class Step(NamedTuple):
    kind: str
    offset: str = "0"
    mask: str = "i >= 0"

    @property
    def is_scalar(self):
        return "i" not in self.offset.replace("pid", "")


class Touch(NamedTuple):
    program: int
    lane: int
    step: int
    barriers: int  # how many its program has passed
    kind: str
    is_scalar: bool


def draw_steps(seed):
    rng = random.Random(seed)
    usual = ["i", "i", "i", "i + 128", "i ^ 1", "i + 1", "127 - i", "i // 2", "i * 2", "i * 5 % 128", "0", "40"]
    offsets = rng.sample(usual, rng.randint(1, 3))
    steps = []
    for _ in range(rng.randint(2, 6)):
        start = rng.choices([f"pid * {ROOM}", f"(pid + 1) % {PROGRAMS} * {ROOM}", "pid * 0"], [20, 1, 1])[0]
        mask = rng.choice(["i >= 0", "i >= 0", "i < 20", "i >= 64", "i % 3 == pid"])
        steps.append(Step(rng.choice(["load", "load", "store", "add"]), f"{start} + ({rng.choice(offsets)})", mask))
        steps += [Step("barrier")] * (rng.random() < 0.3)
    return steps


def stored(step):
    """No two stores agree, and none stores what was there."""
    return f"{(step + 1) * 10**6} + pid * 10**4"


def source(steps):
    lines = [f"pid, i = tl.program_id(0), tl.arange(0, {LANES})", "total = i * 0"]
    for number, step in enumerate(steps):
        place, mask = f"x + {step.offset}", None if step.is_scalar else step.mask
        lines.append(
            {
                "load": f"total += tl.load({place}{f', {mask}, 0' if mask else ''})",
                "store": f"tl.store({place}, {stored(number)}{' + i * 10' * bool(mask)}, {mask})",
                "add": f"tl.atomic_add({place}, 1, {mask}, sem='relaxed')",
                "barrier": "tl.debug_barrier()",
            }[step.kind]
        )
    return "\n".join([*lines, f"tl.store(out + pid * {LANES} + i, total)"])


def races(first, second):
    """The rules at the top of checks/races.py, for two touches of one element in the order that they were made."""
    if first.kind == second.kind != "store":
        return False
    if first.program != second.program:
        return True
    if first.barriers != second.barriers:
        return False
    if first.kind == "store" and second.kind != "add" and first.lane != second.lane:
        return True
    every_warp_loads = [touch.kind == "load" and touch.is_scalar for touch in (first, second)]
    return (
        first.lane // 32 != second.lane // 32 or every_warp_loads[1] or (every_warp_loads[0] and second.kind == "store")
    )


def oracle(steps):
    """Run one program at a time, and one lane at a time. None for a race, or else the memory and the totals."""
    memory, totals, touches = [0] * (PROGRAMS * ROOM), [0] * (PROGRAMS * LANES), defaultdict(list)
    for pid in range(PROGRAMS):
        for number, step in enumerate(steps):
            barriers = sum(earlier.kind == "barrier" for earlier in steps[:number])
            code = compile(f"{step.offset}, {step.mask}, {stored(number)} + i * 10", "step", "eval")
            for i in range(0 if step.kind == "barrier" else 1 if step.is_scalar else LANES):
                element, is_active, value = eval(code, {"pid": pid, "i": i})
                if not (is_active or step.is_scalar):
                    continue
                touches[element].append(Touch(pid, i, number, barriers, step.kind, step.is_scalar))
                if step.kind != "load":
                    memory[element] = value if step.kind == "store" else memory[element] + 1
                    continue
                for lane in range(LANES) if step.is_scalar else [i]:
                    totals[pid * LANES + lane] += memory[element]
    pairs = (pair for same in touches.values() for pair in itertools.combinations(same, 2))
    return None if any(itertools.starmap(races, pairs)) else (memory, totals)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_races_if_the_oracle_says_so(seed):
    steps = draw_steps(seed)
    x, out = (torch.zeros(PROGRAMS * size, dtype=torch.int32, device="cuda") for size in (ROOM, LANES))
    try:
        jit("x, out", source(steps))[(PROGRAMS,)](x, out)
        found = x.tolist(), out.tolist()
    except LaunchFault as fault:
        assert isinstance(fault.finding, Race), fault
        found = None
    assert found == oracle(steps), source(steps)


def test_both_answers_are_common():
    assert 15 < sum(oracle(draw_steps(seed)) is None for seed in SEEDS[:60]) < 45
