"""Joins the simulator's counts and the compiled kernel into the work of a launch."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from triton_mutate.base.views import ITEM_SIZES, View
from triton_mutate.capture.trace import Copy, Data, Fill, Options, Sum
from triton_mutate.grader.estimate.counts import CACHE_LINE, SECTOR, Counts, Place, Traffic
from triton_mutate.grader.estimate.sass import GLOBAL_ACCESSES, Instruction, Run, read_sass, runs_of
from triton_mutate.grader.estimate.work import Profile, Work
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
_WAITS = {"LDG": "global", "ATOMG": "global", "ATOM": "global", "LDL": "spill_waits"} | dict.fromkeys(
    "LDS LDSM SHFL REDUX".split(), "short_waits"
)
_REGISTER = re.compile(r"\bR(\d+)")
_MOST_IN_L1 = 2**18  # bytes

Tally = dict[str, float]


@dataclass(frozen=True)
class Binary:
    options: Options
    shared_memory: int
    sass: str
    usage: str  # as cuobjdump gives it


def launch_profile(counts: Counts, binary: Binary, place: Place) -> Profile:
    warps = binary.options.num_warps
    runs = [run for run in runs_of(read_sass(binary.sass), counts, warps * WARP) if run.times]
    tally, touched = tally_traffic(counts)
    for run in runs:
        _tally_instruction(run.instruction, run.times * warps, tally)
    if any("MMA" in run.instruction.name and run.instruction.name != "HFMA2" for run in runs):
        tally["flops"] = max(tally["flops"], sum(dot.flops * dot.item_size / 2 for dot in counts.products))
    waits = _tally_waits(runs, counts, binary.options.num_stages, tally)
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
    """How many of its updates reach one cache line. Lanes with one address take turns, and neighbours go together."""
    lines = min(traffic.lines * counts.programs, -(-counts.extents.get(traffic.buffer, 1) // CACHE_LINE))
    turns = max(traffic.sectors, traffic.nbytes / SECTOR)
    if traffic.nbytes > traffic.sectors * SECTOR:
        turns = traffic.nbytes / traffic.item_size
    return turns * counts.programs / max(lines, 1)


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
        tally["lines"] += traffic.lines
    if traffic.use is Use.READ:
        tally["common_bytes" if is_common else "fresh_bytes"] += traffic.fresh * SECTOR
        tally["second_pass_bytes"] += traffic.second_pass * SECTOR * (not is_common)
    elif traffic.use is Use.WRITE:
        tally["stored_bytes"] += traffic.sectors * SECTOR
        tally["partial_stores"] += max(traffic.sectors - traffic.nbytes / SECTOR, 0)
    elif traffic.is_lock:
        locks = max(counts.extents.get(traffic.buffer, 0) / traffic.item_size, 1)
        tally["lock_turns"] = max(tally["lock_turns"], traffic.runs * counts.programs / locks)
    else:
        collides = traffic.nbytes > traffic.sectors * SECTOR
        tally["atomic_sectors"] += traffic.nbytes / traffic.item_size if collides else traffic.sectors
        tally["queue"] = max(tally["queue"], queue_of(traffic, counts))


def _tally_instruction(instruction: Instruction, times: float, tally: Tally) -> None:
    name, modifiers = instruction.name, instruction.modifiers
    tally["instructions"] += times
    if name in _KINDS:
        tally[_KINDS[name]] += times
    if name in ("LDS", "STS", "LDGSTS", "SHFL"):
        tally["shared_cycles"] += times * max(instruction.width / 4, 1)
    elif name in ("LDSM", "STSM"):
        tally["shared_cycles"] += times * (int(modifiers[-1]) if modifiers[-2:] in (".2", ".4") else 1)
    elif name in ("LDL", "STL"):
        tally["spill_cycles"] += times * max(instruction.width / 4, 1)
    elif name.endswith("GMMA") and (shape := re.search(r"\.64x(\d+)x", modifiers)):
        columns = int(shape[1])  # a warp has 16 of the 64 rows, and the depth is 32 bytes in every dtype
        tally["flops"] += times * 2 * 16 * columns * 16
        rows = 64 * instruction.operands.split(",")[1].strip().startswith("gdesc")  # or they are in registers
        tally["shared_cycles"] += times * (rows + columns) * 32 / CACHE_LINE / 4
    elif name in ("HMMA", "IMMA", "QMMA"):
        tally["flops"] += times * 2 * 16 * 8 * 16
        tally["old_flops"] += times * 2 * 16 * 8 * 16


def _tally_waits(runs: list[Run], counts: Counts, stages: int, tally: Tally) -> dict[Place, float]:
    """A warp waits when it needs a register that a load has yet to fill. By then, the loads beside that have ended too.

    Returns the waits for global memory in loops, by the line of the load.
    """
    misses: dict[Place, float] = defaultdict(float)  # the share of each line's loads that reach DRAM
    for traffic in counts.traffic:
        share = footprint([traffic], counts) / (traffic.sectors * SECTOR * counts.programs)
        misses[traffic.place] = max(misses[traffic.place], share)
    pending: dict[str, dict[int, Run]] = {kind: {} for kind in ("global", "spill_waits", "short_waits")}
    in_loops: dict[Place, float] = defaultdict(float)

    def wait_for_memory(loads: list[Run], times: float) -> None:
        slowest = max(loads, key=lambda load: misses[load.instruction.place])
        tally["dram_waits"] += times * misses[slowest.instruction.place]
        tally["cache_waits"] += times * (1 - misses[slowest.instruction.place])
        in_loops[slowest.instruction.place] += times * bool(slowest.loop)

    copies: dict[object, list[Run]] = defaultdict(list)  # the asynchronous loads of each loop
    for run in runs:
        name, modifiers, operands, _ = run.instruction
        registers = [*map(int, _REGISTER.findall(operands))]
        for kind, loads in pending.items():
            if loads and (awaited := next(filter(None, map(loads.get, registers)), None)):
                if kind == "global":
                    wait_for_memory([*loads.values()], min(awaited.times, run.times))
                else:
                    tally[kind] += min(awaited.times, run.times)
                loads.clear()
        if name in _WAITS and registers and "RZ," not in operands[:10]:
            filled = range(registers[0], registers[0] + max(run.instruction.width // 4, 1))
            pending[_WAITS[name]].update(dict.fromkeys(filled, run))
        elif name in ("LDGSTS", "UTMALDG"):
            copies[run.loop].append(run)
        elif name == "BAR":
            tally["barriers"] += run.times
        elif name == "MEMBAR" and "CTA" not in modifiers:
            tally["fences"] += run.times
        elif name == "WARPGROUP" and "DEPBAR" in modifiers and operands.strip().endswith("0x0"):
            tally["product_waits"] += run.times
    for some in copies.values():
        loop, times = some[0].loop, max(run.times for run in some)
        if loop and (ahead := (loop.stages or stages) - 1) > 0:
            tally["pipelined_waits"] += times / ahead
        else:
            wait_for_memory(some, times)
    return {place: times for place, times in in_loops.items() if times}
