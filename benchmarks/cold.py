"""A cold `grade fix.py` and a warm regrade, against the time that importing torch and Triton takes."""

import argparse
import statistics
import sys
import time

from common import BASIC_OPS, ROOT, command, seconds, table, watch

from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Extras, Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task
from triton_mutate.seeds import load_op, op_names

IMPORT = [sys.executable, "-c", "import torch, triton"]


def main(options: argparse.Namespace) -> None:
    base = seconds(IMPORT, 7)
    print(f"`import torch, triton` takes {base:.2f} s.\n")
    files = {name: ROOT / "seeds" / name / "kernel.py" for name in op_names()}
    files["matmul_2d, one config"] = ROOT / "tests/repairs/matmul_2d/one_config.py"
    cold = {name: seconds(command("grade", file, "--device", "cpu"), 3) / base for name, file in files.items()}
    slowest = max(cold.keys() - BASIC_OPS, key=cold.__getitem__)
    rows = []
    with Grader(Settings(Device.CPU)) as grader:
        for name in dict.fromkeys([*BASIC_OPS, "matmul_2d, one config", slowest]):
            op, times = load_op(name.partition(",")[0]), []
            for number in range(6):  # each save moves every line, so nothing that was compiled can be used again
                started = time.perf_counter()
                grader.grade(
                    Candidate(b"\n" * number + files[name].read_bytes(), op, Task.DEBUG), extras=Extras(diagnose=True)
                )
                times.append(time.perf_counter() - started)
            _, together, largest = watch(command("grade", files[name], "--device", "cpu"), every=0.01)
            rows.append(
                [
                    name + " (the slowest of the rest)" * (name == slowest),
                    cold[name],
                    statistics.median(times[1:]) / base,
                    largest,
                    max(together),
                ]
            )
    table(["Correct repair of", "Cold / import", "Warm / import", "Largest process, MB", "All processes, MB"], rows)
