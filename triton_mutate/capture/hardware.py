"""What the simulator needs to know of a compiled kernel and its GPU."""

from triton_mutate.capture.target import MAX_THREADS, Target
from triton_mutate.capture.trace import Options
from triton_mutate.simulator.frame import Hardware

_PROGRAMS_PER_MULTIPROCESSOR = 32


def hardware_of(options: Options, target: Target) -> Hardware:
    by_threads = max(2 * MAX_THREADS // (options.num_warps * target.warp_size), 1)
    resident = target.multiprocessors * min(by_threads, _PROGRAMS_PER_MULTIPROCESSOR)
    return Hardware(options.num_warps, options.enable_fp_fusion, target.capability, resident)
