"""The work of one step of a launcher, in numbers that hold for any card of one architecture."""

from dataclasses import dataclass, field
from typing import Any

from triton_mutate.grader.estimate.counts import Counts, Place

Number = Any  # a float, or when constants are fitted an array with one for each of many steps
Tally = dict[str, float]  # by the names of `Work`


@dataclass(frozen=True)
class Work:
    """Unless it says otherwise, a figure is for the average program, and instructions are counted for each warp."""

    programs: Number = 0.0
    busiest: Number = 1.0  # the busiest program's work, against the average
    warps: Number = 4.0
    registers: Number = 32.0  # of each thread
    shared_memory: Number = 0.0  # bytes
    stack: Number = 0.0  # the bytes that each thread spills to
    exposed: Number = 0.0  # 1 / the trips that pipelined loads run ahead

    instructions: Number = 0.0
    integer: Number = 0.0  # those that run at half the rate
    special: Number = 0.0  # exponentials, roots and conversions, at an eighth of it
    double: Number = 0.0
    flops: Number = 0.0  # on tensor cores, as if in fp16
    awaited_flops: Number = 0.0  # of those, the ones that a loop waits for in the same trip
    old_flops: Number = 0.0  # and the ones by `mma.sync`, which Hopper runs more slowly than `wgmma`
    shared_cycles: Number = 0.0  # passes of 128 bytes through shared memory
    shared_atomics: Number = 0.0
    tma_copies: Number = 0.0
    spill_cycles: Number = 0.0  # and through the stack
    requests: Number = 0.0  # loads and stores of global memory
    lines: Number = 0.0  # the cache lines that they touch

    # How often a warp has to wait, one time after another.
    dram_waits: Number = 0.0
    l2_waits: Number = 0.0
    l1_waits: Number = 0.0
    pipelined_waits: Number = 0.0  # divided by the trips that loads run ahead
    pipelined_dram_waits: Number = 0.0  # of those
    spill_waits: Number = 0.0
    stalls: Number = 0.0  # cycles, for the results of earlier instructions
    branches: Number = 0.0
    barriers: Number = 0.0
    fences: Number = 0.0

    fresh_bytes: Number = 0.0  # loaded from L2, in whole sectors
    fresh_lines: Number = 0.0  # the cache lines that those lie in
    common_bytes: Number = 0.0  # or from a tensor that all programs share, and which L1 may hold
    second_pass_bytes: Number = 0.0  # loaded again in a later loop
    stored_bytes: Number = 0.0
    stored_lines: Number = 0.0
    partial_stores: Number = 0.0  # sectors that a store fills only in part
    atomic_sectors: Number = 0.0
    atomic_requests: Number = 0.0

    # For the whole launch.
    read_bytes: Number = 0.0  # each counted once
    written_bytes: Number = 0.0
    common_extent: Number = 0.0  # the size of the tensors that all programs share
    scattered_bytes: Number = 0.0  # of all bytes, the ones that a program takes in pieces smaller than a cache line
    warm_bytes: Number = 0.0  # and the ones that the step before has touched
    earlier_bytes: Number = 0.0  # all that it has touched
    queue: Number = 0.0  # the atomics that reach one slice of L2
    lock_turns: Number = 0.0  # the programs that take one lock
    torch_elements: Number = 0.0  # that torch copies or adds up one by one


@dataclass(frozen=True)
class Profile:
    """A step's work, with what it takes to point at a line."""

    kind: str  # "launch", "fill", "copy" or "sum"
    work: Work
    place: Place  # in the launcher
    touched: dict[int, float]  # the bytes of each buffer
    counts: Counts | None = None
    widths: dict[Place, float] = field(default_factory=dict)  # the bytes that a thread moves at once on each line
    waits: dict[Place, float] = field(default_factory=dict)  # for the loads in loops that are not pipelined
    spills: dict[Place, float] = field(default_factory=dict)
    is_overwritten: bool = False  # a fill that nothing reads


@dataclass(frozen=True)
class Steps:
    """What a launcher does on one case under one config."""

    config: str | None
    profiles: list[Profile]


Shapes = list[list[Steps]]  # for each case, each config
