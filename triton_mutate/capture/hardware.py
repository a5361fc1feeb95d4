"""What the simulator needs to know of a compiled kernel and its GPU."""

import triton

from triton_mutate.capture.target import MAX_THREADS, PROGRAMS_PER_MULTIPROCESSOR, REGISTERS_PER_MULTIPROCESSOR, Target
from triton_mutate.capture.trace import Options
from triton_mutate.simulator.frame import Hardware

_REGISTERS_PER_THREAD = 256
_HISTOGRAMS_WRAP = tuple(map(int, triton.__version__.split(".")[:2])) < (3, 8)


def hardware_of(options: Options, target: Target) -> Hardware:
    return Hardware(
        num_warps=options.num_warps,
        fp_fusion=options.enable_fp_fusion,
        capability=target.capability,
        resident_programs=target.multiprocessors * _programs_per_multiprocessor(options, target),
        histogram_period=target.warp_size if _HISTOGRAMS_WRAP else None,
        dependent_launch=options.launch_pdl,
    )


def _programs_per_multiprocessor(options: Options, target: Target) -> int:
    """How many a kernel may count on, however many registers the compiler gives it.

    A cooperative launch fails unless all its programs fit, so it may count on as many as there are threads for.
    """
    threads = options.num_warps * target.warp_size
    fitting = min(2 * MAX_THREADS // threads, PROGRAMS_PER_MULTIPROCESSOR)
    if not options.launch_cooperative_grid:
        fitting = min(fitting, REGISTERS_PER_MULTIPROCESSOR // (threads * (options.maxnreg or _REGISTERS_PER_THREAD)))
    return max(fitting, 1)
