"""The time that a step takes on a card.

Several things can limit a launch, and the slowest decides: DRAM, L2, the units of a multiprocessor, the rate at which
programs start, atomics, and the waits of programs that have too few others to hide behind. All of it works on arrays
too, which is how the constants are fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from triton_mutate.capture.target import PROGRAMS_PER_MULTIPROCESSOR, REGISTERS_PER_MULTIPROCESSOR
from triton_mutate.grader.card import Card
from triton_mutate.grader.estimate.counts import CACHE_LINE
from triton_mutate.grader.estimate.work import Number, Profile, Work
from triton_mutate.ir.concurrency import WARP

_SCHEDULERS = 4  # of a multiprocessor
_RESERVED_BYTES = 1024  # of shared memory, for each program
_LEAST_L1_BYTES = 28 * 1024
_PLAIN_FLOPS = 256  # in a cycle, with no tensor cores


@dataclass(frozen=True)
class Time:
    us: Number
    shares: dict[str, Number]  # how much of it each limit decides; they add up to 1


def room_for_programs(work: Work, card: Card) -> dict[str, Number]:
    """How many programs a multiprocessor holds, as far as each of its resources goes."""
    threads = work.warps * WARP
    return {
        "registers": REGISTERS_PER_MULTIPROCESSOR // (np.ceil(work.registers / 8) * 8 * threads),
        "shared memory": card.sheet.shared_memory // (work.shared_memory + _RESERVED_BYTES),
        "threads": card.sheet.threads // threads,
        "slots": PROGRAMS_PER_MULTIPROCESSOR + 0 * threads,
    }


def resident_programs(work: Work, card: Card) -> Number:
    return np.maximum(np.minimum.reduce([*room_for_programs(work, card).values()]), 1)


def time_of(work: Work, card: Card, resident: Number = None) -> Time:
    sheet, costs = card.sheet, card.constants
    resident = resident_programs(work, card) if resident is None else resident
    each = np.ceil(work.programs / sheet.multiprocessors)  # the programs of the busiest multiprocessor
    active = np.clip(each, 1, resident)  # and those that it runs at once
    at_once = np.minimum(work.programs, active * sheet.multiprocessors)

    # What the caches hold.
    l1 = _LEAST_L1_BYTES + np.maximum(sheet.shared_memory - active * work.shared_memory, 0)
    l2 = sheet.l2_bytes * costs.l2_share
    stacks = work.stack * work.warps * WARP
    spilled = work.spill_cycles * CACHE_LINE * _missed(stacks * active, l1)
    loaded = (
        work.fresh_bytes
        + work.common_bytes * np.maximum(_missed(work.common_extent, l1), 1 / np.maximum(each, 1))
        + work.second_pass_bytes * _missed(work.second_pass_bytes * active, l1)
    )
    moved = loaded + spilled + work.stored_bytes * costs.store_cost
    again = work.second_pass_bytes * _missed(work.second_pass_bytes * at_once * costs.second_pass_distance, l2)
    again += spilled * _missed(stacks * at_once, l2)
    cold = 1 - work.warm_bytes * (1 - _missed(work.earlier_bytes, l2)) / (work.read_bytes + work.written_bytes + 1)
    dram_bytes = (
        (work.read_bytes * cold + again * work.programs) / costs.read_efficiency
        + work.written_bytes * cold / costs.write_efficiency
        + work.scattered_bytes * cold * costs.scattered_cost
    )

    # The cycles for which one program keeps each unit of its multiprocessor busy.
    tensor = (work.flops + work.old_flops * costs.old_flop_cost) / (sheet.tensor_flops * costs.tensor_efficiency)
    spills = work.spill_cycles * costs.spill
    memory_pipe = (
        work.shared_cycles * costs.shared
        + work.shared_atomics * costs.shared_atomic
        + (work.requests + work.atomic_requests) * costs.request
        + work.lines * costs.line
        + work.tma_copies * costs.tma_copy
        + spills
    )
    arithmetic = _slowest(
        costs.sharpness,
        work.instructions * costs.instruction,
        work.integer * costs.integer,
        work.special * costs.special,
        work.double * WARP / sheet.double_lanes,
    )
    port = moved / costs.port_bytes
    busy = _slowest(costs.pipe_sharpness, tensor, arithmetic, memory_pipe, port)

    # The cycles that one program takes with the multiprocessor to itself.
    spill_waits = work.spill_waits * (costs.spill_wait + costs.missed_spill_wait * _missed(stacks * active, l1))
    far_waits = work.dram_waits + work.l2_waits
    straggling = costs.straggler_wait * np.log2(1 + work.fresh_lines / np.maximum(far_waits + work.pipelined_waits, 1))
    from_dram = (costs.dram_wait - costs.l2_wait) * cold
    waits = (
        costs.program_wait
        + work.warps * costs.warp_start
        + far_waits * (costs.l2_wait + straggling)
        + work.dram_waits * from_dram
        + work.l1_waits * costs.l1_wait
        + work.barriers * costs.barrier
        + work.fences * costs.fence
        + spill_waits
    )
    one_warp = work.instructions / work.warps * costs.warp_instruction + work.stalls * costs.stall
    one_warp += work.branches * costs.branch
    idle = _SCHEDULERS / np.minimum(work.warps, _SCHEDULERS)  # each warp has a quarter of the units
    awaited = work.awaited_flops / np.maximum(work.flops, 1)
    own = _slowest(costs.pipe_sharpness, one_warp, arithmetic * idle, memory_pipe, tensor * (1 - awaited))
    own += costs.serial_share * (tensor * awaited * idle + port * (work.exposed == 0))
    ahead = work.pipelined_waits * (costs.pipelined_wait + straggling) + work.pipelined_dram_waits * from_dram
    alone = _slowest(costs.sharpness, waits + own, ahead + (own + port) * work.exposed * costs.exposed_share)
    waves = np.maximum((each / active + np.ceil(each / active)) / 2, work.busiest * np.minimum(each, 1))

    by_l2 = (
        moved / costs.l2_bytes
        + work.fresh_lines * costs.loaded_line
        + work.stored_lines * costs.stored_line
        + work.partial_stores * costs.partial_store
    )
    cycles = {
        "dram": dram_bytes / sheet.dram_bytes_per_us * sheet.cycles_per_us,
        "l2": by_l2 * work.programs / sheet.multiprocessors,
        "compute": busy * each + work.torch_elements * costs.torch_element / sheet.multiprocessors,
        "latency": alone * waves,
        "starts": each * costs.program_start,
        "atomics": work.atomic_sectors * work.programs * costs.atomic_sector / sheet.multiprocessors
        + work.queue * costs.queued_atomic
        + work.lock_turns * costs.lock_turn,
    }
    running = _slowest(costs.sharpness, *cycles.values())
    ramp = costs.ramp * alone * np.minimum(each, 1) * (1 - 1 / np.maximum(waves, 1))
    us = costs.launch_us + (running + ramp) / sheet.cycles_per_us

    part = (running + ramp) / sheet.cycles_per_us / us
    shares = {name: part * (limit / running) ** (1 + costs.sharpness) for name, limit in cycles.items()}
    # The units also take their part of the time that a program spends alone.
    by_tensor, by_memory = ((unit / (busy + 1e-9)) ** (1 + costs.pipe_sharpness) for unit in (tensor, memory_pipe))
    by_spills = by_memory * spills / (memory_pipe + 1e-9)
    crowded, lone = shares["compute"], shares["latency"] / alone
    own_tensor = np.minimum(tensor, own)
    shares["tensor"] = crowded * by_tensor + lone * own_tensor
    shares["spills"] = crowded * by_spills + lone * spill_waits
    shares["compute"] = crowded * (1 - by_tensor - by_spills) + lone * (own - own_tensor)
    shares["latency"] = lone * (alone - own - spill_waits)
    return Time(us, shares | {"launch": 1 - part})


def roofline_us(profiles: Sequence[Profile], card: Card) -> float:
    """The least time that the data sheet allows for touching each buffer once, and for the products."""
    sheet, cycles = card.sheet, 0.0
    touched: dict[int, float] = {}
    for profile in profiles:
        touched |= {buffer: max(nbytes, touched.get(buffer, 0)) for buffer, nbytes in profile.touched.items()}
        for dot in profile.counts.products if profile.counts else ():
            rate = sheet.tensor_flops * 2 / dot.item_size if profile.work.flops else _PLAIN_FLOPS
            cycles += dot.flops * profile.work.programs / rate
    return max(sum(touched.values()) / sheet.dram_bytes_per_us, cycles / sheet.multiprocessors / sheet.cycles_per_us)


def _missed(nbytes: Number, capacity: Number) -> Number:
    """The share that has left a cache by the time that it is needed again."""
    return 1 - 1 / (1 + (nbytes / capacity) ** 4)


def _slowest(sharpness: float, *limits: Number) -> Number:
    """A soft maximum: between the sum, for things that take turns, and the largest, for things that overlap."""
    largest = np.maximum.reduce(np.broadcast_arrays(*limits)) + 1e-9
    return largest * (sum((limit / largest) ** (1 + sharpness) for limit in limits) + 1e-18) ** (1 / (1 + sharpness))
