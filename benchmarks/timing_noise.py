"""Grades seeds against themselves, to show how far a measured ratio strays from 1. Needs a GPU.

python benchmarks/timing_noise.py [OP...]
"""

import sys
import time

from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task
from triton_mutate.seeds import load_op

RUNS = 20

if __name__ == "__main__":
    with Grader(Settings(Device.CUDA)) as grader:
        for op in map(load_op, sys.argv[1:] or ["matmul_2d", "vector_add", "softmax_row"]):
            started = time.monotonic()
            speeds = [grader.grade(Candidate(op.source.encode(), op, Task.OPTIMIZE)).verdict.speed for _ in range(RUNS)]
            ratios = [speed.ratio for speed in speeds if speed]
            within = sum(abs(ratio - 1) <= 0.02 for ratio in ratios)
            print(
                f"{op.name} on {grader.target.device}: {within} of {RUNS} within ±2%,",
                f"from {min(ratios):.4f} to {max(ratios):.4f}; {(time.monotonic() - started) / RUNS:.2f} s a verdict",
            )
