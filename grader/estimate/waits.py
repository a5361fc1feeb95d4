"""Follows one warp through the SASS, to count what it waits for."""

from collections import defaultdict
from collections.abc import Sequence

from triton_mutate.grader.estimate.counts import Loop, Place
from triton_mutate.grader.estimate.sass import Run
from triton_mutate.grader.estimate.work import Tally

# The cycles from an instruction to its result. Any other takes `_USUAL`.
_LATENCIES = {
    **dict.fromkeys("MUFU I2F F2I F2F FRND POPC FLO DADD DMUL DFMA".split(), 18),
    **dict.fromkeys("LDS LDSM SHFL REDUX ATOMS S2R LDC HMMA IMMA QMMA".split(), 28),
}
_USUAL = 5
_SLOW = {"LDG": "global", "ATOMG": "global", "ATOM": "global", "LDL": "spill"}
Sources = dict[Place, tuple[float, float]]  # the shares of a line's loads that come from DRAM and from L1


def tally_waits(runs: Sequence[Run], sources: Sources, stages: int, tally: Tally) -> dict[Place, float]:
    """Returns the waits for global memory in loops that are not pipelined, by the line of the load."""
    in_loops: dict[Place, float] = defaultdict(float)

    def slowest(loads: Sequence[Run]) -> tuple[Run, float, float]:
        shares = ((load, *sources.get(load.instruction.place, (0, 0))) for load in loads)
        return max(shares, key=lambda found: found[1] - found[2])

    def wait_for_memory(loads: Sequence[Run], times: float) -> None:
        load, dram, l1 = slowest(loads)
        tally["dram_waits"] += times * dram
        tally["l1_waits"] += times * l1
        tally["l2_waits"] += times * max(1 - dram - l1, 0)
        in_loops[load.instruction.place] += times * bool(load.loop) * (1 - l1)

    # A warp waits when it needs a register that a load has yet to fill. By then, the loads beside it have ended too.
    pending: dict[str, dict[str, Run]] = {"global": {}, "spill": {}}
    copies: dict[Loop | None, list[Run]] = defaultdict(list)  # the asynchronous loads of each loop
    for run in runs:
        instruction = run.instruction
        for kind, loads in pending.items():
            if loads and (awaited := next(filter(None, map(loads.get, instruction.reads)), None)):
                if kind == "global":
                    wait_for_memory([*loads.values()], min(awaited.times, run.times))
                else:
                    tally["spill_waits"] += min(awaited.times, run.times)
                loads.clear()
        if instruction.name in _SLOW:
            pending[_SLOW[instruction.name]].update(dict.fromkeys(instruction.writes, run))
        elif instruction.name in ("LDGSTS", "UTMALDG"):
            copies[run.loop].append(run)
    for loop, some in copies.items():
        times = max(run.times for run in some)
        if loop and (ahead := (loop.stages or stages) - 1) > 0:
            tally["pipelined_waits"] += times / ahead
            tally["pipelined_dram_waits"] += times / ahead * slowest(some)[1]
            tally["exposed"] = max(tally["exposed"], 1 / ahead)
        else:
            wait_for_memory(some, times)
    _tally_stalls(runs, tally)
    return {place: times for place, times in in_loops.items() if times}


def _tally_stalls(runs: Sequence[Run], tally: Tally) -> None:
    """A warp issues one instruction in a cycle, in order, and each only once its operands are there."""
    clock, ready = 0, dict[str, int]()
    for instruction, times, _ in runs:
        name = instruction.name
        start = max([clock + 1, *(ready.get(register, 0) for register in instruction.reads)])
        tally["stalls"] += (start - clock - 1) * times
        clock = start
        ready.update(dict.fromkeys(instruction.writes, start + _LATENCIES.get(name, _USUAL)))
        if name in ("BRA", "BSYNC", "CALL", "WARPSYNC"):
            tally["branches"] += times
        elif name == "BAR":
            tally["barriers"] += times
        elif name == "MEMBAR" and "CTA" not in instruction.modifiers:
            tally["fences"] += times
