"""Joins the simulator's counts and the compiled kernel into the work of a launch."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace

from triton_mutate.base.views import ITEM_SIZES, View
from triton_mutate.capture.trace import Copy, Data, Fill, Options, Sum
from triton_mutate.grader.estimate.banks import passes
from triton_mutate.grader.estimate.counts import CACHE_LINE, SECTOR, Counts, Place, Traffic
from triton_mutate.grader.estimate.sass import GLOBAL_ACCESSES, Run, read_sass, runs_of
from triton_mutate.grader.estimate.waits import Sources, tally_waits
from triton_mutate.grader.estimate.work import Profile, Tally, Work
from triton_mutate.ir.concurrency import WARP
from triton_mutate.ir.memory_effects import Use

_KINDS = {
    **dict.fromkeys(
        "IADD3 LOP3 SHF LEA ISETP FSETP SEL FSEL PRMT IMNMX VIMNMX FMNMX F2FP PLOP3 IMAD".split(), "integer"
    ),
    **dict.fromkeys("MUFU I2F F2I F2F FRND POPC FLO BREV".split(), "special"),
    **dict.fromkeys("DADD DMUL DFMA DSETP".split(), "double"),
    **dict.fromkeys("RED REDG ATOM ATOMG".split(), "atomic_requests"),
    **dict.fromkeys("LDG LDGSTS STG".split(), "requests"),
    "ATOMS": "shared_atomics",
}
_ADDRESS = re.compile(r"\[(R\d+)\.64(?:\+(-?0x[0-9a-f]+))?\]")
_MOST_IN_L1 = 2**18  # bytes
_SLICE_BYTES = 1024  # neighbouring ones that one slice of L2 serves


@dataclass(frozen=True)
class Binary:
    options: Options
    shared_memory: int
    sass: str
    usage: str  # as cuobjdump gives it


def launch_profile(counts: Counts, binary: Binary, place: Place) -> Profile:
    warps = binary.options.num_warps
    runs = [run for run in runs_of(read_sass(binary.sass), counts, warps * WARP) if run.times]
    pieces = _pieces(runs)
    counts = replace(counts, traffic=[replace(one, pieces=pieces.get(one.place, 1)) for one in counts.traffic])
    tally, touched = tally_traffic(counts)
    _tally_instructions(runs, warps, tally)
    if any("MMA" in run.instruction.name for run in runs):
        tally["flops"] = max(tally["flops"], sum(dot.flops * dot.item_size / 2 for dot in counts.products))
    waits = tally_waits(runs, _sources(counts), binary.options.num_stages, tally)
    registers, stack = (max(map(int, re.findall(rf"{name}:(\d+)", binary.usage))) for name in ("REG", "STACK"))
    work = Work(counts.programs, counts.busiest, warps, registers, binary.shared_memory, stack, **tally)
    spills: dict[Place, float] = defaultdict(float)
    moves: dict[Place, list[int]] = defaultdict(list)
    for run in runs:
        if run.instruction.name in ("LDL", "STL") and run.instruction.place in counts.taken:
            spills[run.instruction.place] += run.times
        elif run.instruction.name in GLOBAL_ACCESSES:
            moves[run.instruction.place].append(run.instruction.width)
    widths = {place: sum(found) / len(found) for place, found in moves.items()}
    return Profile("launch", work, place, touched, counts, widths, waits, dict(spills))


def host_profile(step: Fill | Data | Copy | Sum, place: Place) -> Profile:
    """Torch fills and copies dense memory 16 bytes at a time, and all else element by element."""
    target, source = step.target, step.source if isinstance(step, Copy | Sum) else None
    written, read = _nbytes(target), _nbytes(source) if source else 0
    is_dense = _is_dense(target) and (
        source is None or (source.strides, source.shape, source.dtype) == (target.strides, target.shape, target.dtype)
    )
    work = Work(read_bytes=read, written_bytes=written, torch_elements=0 if is_dense else (source or target).numel)
    if isinstance(step, Sum):
        work = replace(work, programs=1, dram_waits=2, instructions=1000)
    elif source and _fastest_axis(source) != _fastest_axis(target):
        work = replace(work, torch_elements=2 * work.torch_elements)
    touched = {target.buffer: float(written)} | ({source.buffer: float(read)} if source else {})
    return Profile("copy" if isinstance(step, Data) else type(step).__name__.lower(), work, place, touched)


def after(profile: Profile, earlier: Profile) -> Profile:
    """A step may find in L2 what the one before it has touched."""
    warm = sum(min(nbytes, earlier.touched.get(buffer, 0)) for buffer, nbytes in profile.touched.items())
    return replace(profile, work=replace(profile.work, warm_bytes=warm, earlier_bytes=sum(earlier.touched.values())))


def _nbytes(view: View) -> int:
    return min(view.numel * ITEM_SIZES[view.dtype], view.end - view.offset * ITEM_SIZES[view.dtype])


def _is_dense(view: View) -> bool:
    return view.end == (view.offset + view.numel) * ITEM_SIZES[view.dtype]


def _fastest_axis(view: View) -> int:
    axes = [(stride, axis) for axis, stride in enumerate(view.strides) if stride and view.shape[axis] > 1]
    return min(axes, default=(0, 0))[1]


def footprint(accesses: list[Traffic], counts: Counts) -> float:
    """The bytes of one buffer that these touch over the whole launch, each counted once."""
    asked = sum(traffic.fresh for traffic in accesses) * SECTOR * counts.programs
    return min(asked, counts.extents.get(accesses[0].buffer, asked)) if accesses else 0.0


def queue_of(traffic: Traffic, counts: Counts) -> float:
    """How many of its updates reach one slice of L2."""
    return _updates(traffic) * counts.programs / math.ceil((counts.extents.get(traffic.buffer) or 1) / _SLICE_BYTES)


def _updates(traffic: Traffic) -> float:
    """Neighbours go a sector at a time, and all other lanes one by one."""
    is_dense = math.isclose(traffic.nbytes, traffic.sectors * SECTOR, rel_tol=0.02) and not traffic.collides
    return traffic.sectors if is_dense else traffic.nbytes / traffic.item_size


def tally_traffic(counts: Counts) -> tuple[Tally, dict[int, float]]:
    """The part of the work that follows from the addresses alone, and the bytes that are touched of each buffer."""
    tally: Tally = defaultdict(float)
    by_buffer: dict[int, list[Traffic]] = defaultdict(list)
    for traffic in counts.traffic:
        by_buffer[traffic.buffer].append(traffic)
    touched = {}
    for buffer, accesses in by_buffer.items():
        read = footprint([one for one in accesses if one.use is not Use.WRITE], counts)
        written = footprint([one for one in accesses if one.use is not Use.READ], counts)
        touched[buffer] = max(read, written)
        tally["read_bytes"] += read
        tally["written_bytes"] += written
        sectors, lines = sum(one.sectors for one in accesses), sum(one.lines for one in accesses)
        tally["scattered_bytes"] += (read + written) * (1 - sectors * SECTOR / (lines * CACHE_LINE))
        is_common = not written and read <= _MOST_IN_L1
        tally["common_extent"] += read * is_common
        for traffic in accesses:
            _tally_access(traffic, is_common, counts, tally)
    return tally, touched


def _tally_access(traffic: Traffic, is_common: bool, counts: Counts, tally: Tally) -> None:
    if traffic.is_tma:
        tally["shared_cycles"] += traffic.nbytes / CACHE_LINE
    else:
        tally["lines"] += traffic.lines * traffic.pieces
    if traffic.use is Use.READ:
        tally["common_bytes" if is_common else "fresh_bytes"] += traffic.fresh * SECTOR
        tally["fresh_lines"] += traffic.lines * traffic.fresh / traffic.sectors * (not is_common)
        tally["second_pass_bytes"] += traffic.second_pass * SECTOR * (not is_common)
    elif traffic.use is Use.WRITE:
        sectors = traffic.sectors * traffic.pieces
        tally["stored_bytes"] += sectors * SECTOR
        tally["stored_lines"] += traffic.lines * traffic.pieces
        tally["partial_stores"] += min(max(2 * (sectors - traffic.nbytes / SECTOR), 0), sectors)
    elif traffic.is_lock:
        locks = max(counts.extents.get(traffic.buffer, 0) / traffic.item_size, 1)
        tally["lock_turns"] = max(tally["lock_turns"], traffic.runs * counts.programs / locks)
    else:
        tally["atomic_sectors"] += _updates(traffic)
        tally["queue"] = max(tally["queue"], queue_of(traffic, counts))


def _sources(counts: Counts) -> Sources:
    """Where a line has several accesses, the slowest counts."""
    sources: Sources = {}
    for traffic in counts.traffic:
        nbytes = footprint([traffic], counts)
        dram = nbytes / (traffic.sectors * SECTOR * counts.programs)
        is_common = traffic.use is Use.READ and counts.extents.get(traffic.buffer, 0) <= _MOST_IN_L1 // 4
        l1 = 1 - (dram if is_common else (traffic.fresh + traffic.second_pass) / traffic.sectors)
        known = sources.get(traffic.place, (0, 1))
        sources[traffic.place] = max(known[0], dram), min(known[1], l1 * (traffic.use is Use.READ))
    return sources


def _pieces(runs: list[Run]) -> dict[Place, float]:
    """For each line, in how many instructions a thread moves its neighbouring elements.

    If the pointers are aligned and the mask is not, a thread keeps its 16 bytes but moves them one element at a time.
    Each instruction then touches all the sectors of the warp.
    """
    offsets: dict[tuple[Place, str, int], set[int]] = defaultdict(set)
    for instruction, _, _ in runs:
        if instruction.name in ("LDG", "STG") and (address := _ADDRESS.search(instruction.operands)):
            offsets[instruction.place, address[1], instruction.width].add(int(address[2] or "0", 16))
    pieces: dict[Place, float] = {}
    for (place, _, width), found in offsets.items():
        starts = sum(offset - width not in found for offset in found)
        pieces[place] = max(pieces.get(place, 1), min(len(found) / starts, SECTOR / width))
    return pieces


def _tally_instructions(runs: list[Run], warps: int, tally: Tally) -> None:
    conflicts = passes([run.instruction for run in runs])
    waiting = {
        run.loop for run in runs if run.instruction.name == "WARPGROUP" and run.instruction.operands.endswith("0x0 ")
    }
    for position, (instruction, count, loop) in enumerate(runs):
        name, times = instruction.name, count * warps
        tally["instructions"] += times
        if name in _KINDS:
            tally[_KINDS[name]] += times
        if name in ("LDS", "STS", "LDSM", "STSM", "LDGSTS", "SHFL"):
            tally["shared_cycles"] += times * conflicts.get(position, max(instruction.width / 4, 1))
        elif name in ("LDL", "STL"):
            tally["spill_cycles"] += times * max(instruction.width / 4, 1)
        elif name in ("UTMALDG", "UTMASTG"):
            tally["tma_copies"] += count
        elif name.endswith("GMMA") and (shape := re.search(r"\.64x(\d+)x", instruction.modifiers)):
            columns = int(shape[1])  # a warp has 16 of the 64 rows, and the depth is 32 bytes in every dtype
            tally["flops"] += times * 2 * 16 * columns * 16
            tally["awaited_flops"] += times * 2 * 16 * columns * 16 * (loop in waiting)
            rows = 64 * instruction.operands.split(",")[1].strip().startswith("gdesc")  # or they are in registers
            tally["shared_cycles"] += times * (rows + columns) * 32 / CACHE_LINE / 4
        elif name in ("HMMA", "IMMA", "QMMA"):
            for field in ("flops", "old_flops", "awaited_flops"):
                tally[field] += times * 2 * 16 * 8 * 16
