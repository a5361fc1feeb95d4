"""The reasons why a launch is slow. Each is costed by timing the same launch without it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace

from triton_mutate.grader.card import Card
from triton_mutate.grader.estimate.counts import CACHE_LINE, SECTOR, Counts, Place, Traffic
from triton_mutate.grader.estimate.model import resident_programs, room_for_programs, time_of
from triton_mutate.grader.estimate.profile import queue_of, tally_traffic
from triton_mutate.grader.estimate.work import Profile, Work
from triton_mutate.grader.verdict import Hazard
from triton_mutate.ir.concurrency import WARP
from triton_mutate.ir.memory_effects import Use

_WIDEST = 16  # the bytes that a thread can load at once
_GOOD_TILE = 128 * 128
_NAMES = [field.name for field in fields(Work)]
_PER_PROGRAM = _NAMES[_NAMES.index("instructions") : _NAMES.index("read_bytes")]
_WAITS = [
    name for name in _PER_PROGRAM if name.endswith("waits") or name in ("barriers", "fences", "stalls", "branches")
]
_BYTES = [name for name in _PER_PROGRAM if name.endswith(("bytes", "lines", "sectors"))]
_VERBS = {Use.READ: "load", Use.WRITE: "store", Use.ATOMIC: "atomic"}


@dataclass(frozen=True)
class Found:
    hazard: Hazard
    place: Place
    message: str
    us: float  # that would be saved


@dataclass(frozen=True)
class _Cure:
    place: Place
    message: str
    work: Work
    resident: float | None = None  # the programs that a multiprocessor would hold, if not as the work has it


def find_hazards(profiles: Sequence[Profile], card: Card) -> Iterator[Found]:
    """In the steps of one call."""
    has_launched = False
    for profile in profiles:
        us = float(time_of(profile.work, card).us)
        if profile.is_overwritten:
            yield Found(Hazard.NEEDLESS_FILL, profile.place, "it is filled, and then overwritten whole", us)
        elif profile.kind == "copy":
            size = _size(profile.work.written_bytes)
            yield Found(Hazard.COPY, profile.place, f"torch copies {size}, which is a launch and a pass of its own", us)
        elif profile.counts:
            if has_launched:
                passed_on = profile.work.warm_bytes
                saved = min(card.constants.launch_us + 2 * passed_on / card.sheet.dram_bytes_per_us, us)
                message = f"`{profile.counts.name}` is another launch, and goes over {_size(passed_on)} again"
                yield Found(Hazard.EXTRA_LAUNCH, profile.place, message, saved)
            has_launched = True
            for hazard, find_cure in _CURES.items():
                if cure := find_cure(profile, profile.counts, card):
                    saved = us - float(time_of(cure.work, card, cure.resident).us)
                    yield Found(hazard, cure.place, cure.message, max(saved, 0))


def _uncoalesced(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    if not (bad := [traffic for traffic in counts.traffic if _is_scattered(traffic)]):
        return None
    worst = max(bad, key=lambda traffic: traffic.sectors)
    used = worst.nbytes / (worst.sectors * SECTOR)
    message = (
        f"the {_VERBS[worst.use]} is not coalesced: its lanes use {used:.0%} of the 32-byte sectors that they touch"
    )
    return _Cure(worst.place, message, _vectorised(profile, counts, bad))


def _not_vectorised(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    if not (narrow := _narrow(profile, counts)):
        return None
    worst = max(narrow, key=lambda traffic: traffic.nbytes / profile.widths[traffic.place])
    message = (
        f"the {_VERBS[worst.use]} is not vectorised: a thread moves {profile.widths[worst.place]:.0f} bytes at a time, "
        "since the compiler cannot prove that addresses and masks go in aligned groups of 16 bytes"
    )
    work = _vectorised(profile, counts, narrow)
    if counts.products:  # an address for each element fills the registers, and such loads are not pipelined
        work = _unspilled(_pipelined(work, profile))
    return _Cure(worst.place, message, work)


def _spills(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    work = profile.work
    if not work.spill_cycles or (counts.products and not work.flops):
        return None
    message = (
        f"registers spill: each of the {work.warps * WARP:.0f} threads keeps {work.stack:,.0f} bytes in memory. "
        "Use more warps or a smaller tile"
    )
    place = max(profile.spills, key=profile.spills.__getitem__, default=profile.place)
    more_warps = min(2 ** math.ceil(math.log2(1 + work.stack / 4 / work.registers)), 32 / work.warps)
    cured = replace(_unspilled(work), warps=work.warps * more_warps)
    return _Cure(place, message, cured, resident_programs(work, card))


def _too_few_programs(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    work, multiprocessors = profile.work, card.sheet.multiprocessors
    room = multiprocessors * resident_programs(work, card)
    parts = min(room // work.programs, max(work.dram_waits + work.l2_waits + 2 * work.pipelined_waits, 2))
    if parts < 2 or work.programs * min(work.warps, 4) >= 8 * multiprocessors:
        return None
    message = f"the grid has only {work.programs:,.0f} programs, and the card has room for {room:,.0f} at once"
    return _Cure(
        profile.place, message, replace(_scaled(work, _PER_PROGRAM, 1 / parts), programs=work.programs * parts)
    )


def _too_many_programs(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    work, largest = profile.work, _largest(counts)
    if not largest or largest.runs > 1 or counts.products:
        return None
    times = min(_shortfall(largest, min(work.warps, 4)), work.programs / card.sheet.multiprocessors / 16)
    if times < 2:
        return None
    message = (
        f"there are {work.programs:,.0f} programs, each for only {_size(largest.nbytes / largest.runs)} of a tensor"
    )
    cured = _scaled(_scaled(work, _BYTES, times), ["instructions", "integer", "special"], math.sqrt(times))
    return _Cure(profile.place, message, replace(cured, programs=work.programs / times))


def _too_many_warps(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    work, largest = profile.work, _largest(counts)
    if not largest or (times := min(2 * _shortfall(largest, work.warps), work.warps / 4)) < 2 or work.warps < 16:
        return None
    message = (
        f"{work.warps * WARP:,.0f} threads share a tile of {largest.tile:,} elements, "
        f"and an SM holds only {resident_programs(work, card):.0f} such programs"
    )
    cured = _scaled(work, ["instructions", "integer", "requests", "shared_cycles"], 1 / math.sqrt(times))
    return _Cure(profile.place, message, replace(cured, warps=work.warps / times))


def _small_tile(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    work, largest = profile.work, _largest(counts)
    if counts.products and work.flops:
        dot = max(counts.products, key=lambda dot: dot.flops)
        times = min(_GOOD_TILE / math.prod(dot.shape), work.programs / card.sheet.multiprocessors)
        message = f"the product's tile is {'×'.join(map(str, dot.shape))}, so it makes little use of what it loads"
        cured = _scaled(work, [*_BYTES, "shared_cycles", "requests", "instructions", "integer"], times**-0.5)
        return _Cure(dot.place, message, cured) if times >= 2 else None
    if not largest or (times := min(_shortfall(largest, min(work.warps, 4)), largest.runs)) < 2:
        return None
    message = (
        f"the tile is only {_size(largest.tile * largest.item_size)}, so the loop makes {largest.runs:,.0f} short trips"
    )
    cured = _scaled(work, [*_WAITS, "instructions", "integer", "requests", "shared_cycles"], 1 / times)
    return _Cure(largest.place, message, cured)


def _low_occupancy(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    work = profile.work
    room = room_for_programs(work, card)
    resident, scarce = resident_programs(work, card), min(("registers", "shared memory"), key=room.__getitem__)
    possible = min(room["threads"], room["slots"], 3 * resident)
    if possible < 2 * resident or work.spill_cycles:
        return None
    needed = (
        f"{work.registers:.0f} registers a thread"
        if scarce == "registers"
        else f"{_size(work.shared_memory)} of shared memory"
    )
    message = (
        f"occupancy is {resident / room['threads']:.0%}: with {needed}, an SM holds {resident:.0f} of these programs"
    )
    return _Cure(profile.place, message, work, possible)


def _no_pipelining(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    largest, work = _largest(counts), profile.work
    if sum(profile.waits.values()) < 3 or not largest:
        return None
    if (counts.products and _narrow(profile, counts)) or (not counts.products and _shortfall(largest, 4) >= 4):
        return None  # that comes first
    message = "the loop is not pipelined: each trip waits for its own loads. `num_stages` lets it load ahead"
    return _Cure(max(profile.waits, key=profile.waits.__getitem__), message, _pipelined(work, profile))


def _no_tensor_cores(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    work = profile.work
    if work.flops or not counts.products:
        return None
    flops = sum(dot.flops for dot in counts.products)
    rest = max(1 - flops / 2 / WARP / work.instructions, 0) / 4  # most of the others fetch the products' operands
    cured = _scaled(_unspilled(work), ["instructions", "integer", "shared_cycles", "stalls"], rest)
    message = '`tl.dot` uses no tensor cores, as with fp32 operands and `input_precision="ieee"`'
    return _Cure(max(counts.products, key=lambda dot: dot.flops).place, message, replace(cured, flops=flops))


def _contended_atomics(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    work = profile.work
    if not (atomics := [traffic for traffic in counts.traffic if traffic.use is Use.ATOMIC]):
        return None
    once = work.written_bytes / SECTOR / work.programs
    cured = replace(work, queue=0, lock_turns=0, atomic_sectors=min(work.atomic_sectors, once))
    if work.lock_turns * card.constants.lock_turn > work.queue * card.constants.queued_atomic:
        lock = next(traffic for traffic in atomics if traffic.is_lock)
        return _Cure(lock.place, f"{work.lock_turns:,.0f} programs take turns at one lock", cured)
    worst = max(atomics, key=lambda traffic: queue_of(traffic, counts))
    return _Cure(worst.place, f"atomics contend: {work.queue:,.0f} of them queue for each KiB", cured)


def _fences(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    atomics = [traffic for traffic in counts.traffic if traffic.use is Use.ATOMIC]
    if not profile.work.fences or not atomics or profile.work.lock_turns:
        return None
    message = 'the atomic waits for a memory fence. If it orders nothing, give it `sem="relaxed"`'
    return _Cure(max(atomics, key=lambda traffic: traffic.nbytes).place, message, replace(profile.work, fences=0))


def _second_pass(profile: Profile, counts: Counts, card: Card) -> _Cure | None:
    if not (again := profile.work.second_pass_bytes):
        return None
    worst = max(counts.traffic, key=lambda traffic: traffic.second_pass)
    message = f"each program loads {_size(again)} that it has loaded before"
    return _Cure(worst.place, message, replace(profile.work, second_pass_bytes=0))


_CURES: dict[Hazard, Callable[[Profile, Counts, Card], _Cure | None]] = {
    Hazard.UNCOALESCED: _uncoalesced,
    Hazard.NOT_VECTORISED: _not_vectorised,
    Hazard.SPILLS: _spills,
    Hazard.TOO_FEW_PROGRAMS: _too_few_programs,
    Hazard.TOO_MANY_PROGRAMS: _too_many_programs,
    Hazard.TOO_MANY_WARPS: _too_many_warps,
    Hazard.SMALL_TILE: _small_tile,
    Hazard.LOW_OCCUPANCY: _low_occupancy,
    Hazard.NO_PIPELINING: _no_pipelining,
    Hazard.NO_TENSOR_CORES: _no_tensor_cores,
    Hazard.CONTENDED_ATOMICS: _contended_atomics,
    Hazard.FENCES: _fences,
    Hazard.SECOND_PASS: _second_pass,
}


def _is_scattered(traffic: Traffic) -> bool:
    return traffic.sectors >= 8 * traffic.runs and traffic.nbytes <= 0.5 * traffic.sectors * SECTOR


def _as_dense(traffic: Traffic) -> Traffic:
    used = traffic.nbytes / (traffic.sectors * SECTOR)
    fresh = min(traffic.fresh, traffic.sectors * used)
    return replace(
        traffic,
        sectors=traffic.sectors * used,
        lines=traffic.nbytes / CACHE_LINE if _is_scattered(traffic) else traffic.lines,
        pieces=1,
        fresh=fresh,
        second_pass=traffic.second_pass * used,
    )


def _could_move(traffic: Traffic, work: Work) -> float:
    return min(_WIDEST, traffic.tile * traffic.item_size / (work.warps * WARP))


def _narrow(profile: Profile, counts: Counts) -> list[Traffic]:
    return [
        traffic
        for traffic in counts.traffic
        if not _is_scattered(traffic)
        and traffic.nbytes <= traffic.sectors * SECTOR
        and traffic.use is not Use.ATOMIC
        and profile.widths.get(traffic.place, _WIDEST) <= _could_move(traffic, profile.work) / 2
    ]


def _vectorised(profile: Profile, counts: Counts, narrow: list[Traffic]) -> Work:
    """With these accesses dense and wide. Each request that goes takes its address, its mask and its packing along."""
    dense = [_as_dense(traffic) if traffic in narrow else traffic for traffic in counts.traffic]
    now, then = tally_traffic(counts)[0], tally_traffic(replace(counts, traffic=dense))[0]
    work = replace(profile.work, **{name: getattr(profile.work, name) - now[name] + then[name] for name in now})
    gone = sum(
        traffic.nbytes / WARP * max(1 / profile.widths[traffic.place] - 1 / _could_move(traffic, work), 0)
        for traffic in narrow
        if traffic.place in profile.widths
    )
    kept = max(1 - gone / max(work.requests, 1e-9), 1 / _WIDEST)
    return replace(
        work,
        requests=work.requests * kept,
        instructions=max(work.instructions - 6 * gone, work.instructions / 8),
        integer=max(work.integer - 4 * gone, work.integer / 8),
        stalls=work.stalls * math.sqrt(kept),
        l1_waits=work.l1_waits * kept,
        dram_waits=max(work.dram_waits * kept, min(work.dram_waits, max(traffic.runs for traffic in narrow))),
    )


def _pipelined(work: Work, profile: Profile) -> Work:
    in_loops = sum(profile.waits.values())
    kept = max(1 - in_loops / max(work.dram_waits + work.l2_waits, 1e-9), 0)
    trips = max((loop.trips for loop in profile.counts.loops), default=0) if profile.counts else 0
    cured = _scaled(work, ["dram_waits", "l2_waits", "l1_waits"], kept)
    waits = work.pipelined_waits + min(in_loops, trips) / 3
    return replace(cured, pipelined_waits=waits, exposed=1 / 3, awaited_flops=work.old_flops)


def _unspilled(work: Work) -> Work:
    instructions = max(work.instructions - work.spill_cycles, work.instructions / 2)
    return replace(work, stack=0, spill_cycles=0, spill_waits=0, instructions=instructions)


def _largest(counts: Counts) -> Traffic | None:
    return max(counts.traffic, key=lambda traffic: traffic.nbytes, default=None)


def _shortfall(traffic: Traffic, warps: float) -> float:
    """How many times larger its tile would have to be, for each thread to move all that it can at once."""
    return _WIDEST * warps * WARP / (traffic.tile * traffic.item_size)


def _scaled(work: Work, names: Sequence[str], factor: float) -> Work:
    return replace(work, **{name: getattr(work, name) * factor for name in names})


def _size(nbytes: float) -> str:
    unit, scale = next((pair for pair in (("MiB", 2**20), ("KiB", 2**10)) if nbytes >= pair[1]), ("bytes", 1))
    return f"{nbytes / scale:,.0f} {unit}"
