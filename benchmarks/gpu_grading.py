"""Grading with timing, against KernelBench's evaluator. Needs a GPU.

python benchmarks/gpu_grading.py [--kernelbench PYTHONPATH] [--workloads FILE] [--detection]
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import detection
from common import BASIC_OPS, ROOT, command, run, table
from mixes import as_kernelbench, even_mix, renamed, write_replies

from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task
from triton_mutate.seeds import load_op

EVALUATE = """
import json, sys, time, torch
from kernelbench.eval import eval_kernel_against_ref
for task, answer in json.load(open(sys.argv[1])):
    started = time.perf_counter()
    precision = next(getattr(torch, name) for name in ("bfloat16", "float16", "float32") if f"torch.{name}" in task)
    result = eval_kernel_against_ref(task, answer, num_correct_trials=5, num_perf_trials=100,
                                     measure_performance=True, backend="triton", precision=precision)
    print("@", time.perf_counter() - started, result and result.correctness)
"""


def evaluate(pairs: list[tuple[str, str]], folder: Path, path: str) -> list[tuple[float, str]]:
    """KernelBench's evaluator with its own script's settings, on these candidates in one process."""
    (file := folder / "pairs.json").write_text(json.dumps([as_kernelbench(*pair, large=True) for pair in pairs]))
    result = run([sys.executable, "-c", EVALUATE, file], PYTHONPATH=path)
    found = [(float(line.split()[1]), line.split()[2]) for line in result.stdout.splitlines() if line.startswith("@")]
    return found or [(0.0, result.stderr[-300:])]


def warm(grader: Grader, folder: Path, kernelbench: str | None) -> None:
    op, rows = load_op("matmul_2d"), []
    repairs = ROOT / "tests/repairs/matmul_2d"
    for label, source in (
        ("one config", (repairs / "one_config.py").read_text()),
        ("autotuned", op.source),
        ("split along K", (repairs / "tf32_split_k.py").read_text()),
    ):
        sources, times = [renamed(source, time.time_ns() + number) for number in range(6)], []
        for variant in sources:
            started = time.perf_counter()
            assert grader.grade(Candidate(variant.encode(), op, Task.DEBUG)).verdict.speed
            times.append(time.perf_counter() - started)
        ours = statistics.median(times[1:])
        theirs = (
            evaluate([(op.name, variant) for variant in sources], folder, kernelbench)[-5:]
            if kernelbench
            else [(0.0, "")]
        )
        peer = statistics.median(row[0] for row in theirs)
        rows.append([label, ours, peer, theirs[-1][1], peer / ours])
    table(["A warm verdict on a new matmul", "Ours, s", "KernelBench, s", "It says correct", "Ratio"], rows)


def batch(idle: dict[str, float], folder: Path, kernelbench: str | None) -> None:
    mix = list(itertools.islice(even_mix(folder / "mix"), 240))
    started = time.perf_counter()
    result = run(
        command(
            "grade", write_replies(folder / "r.jsonl", mix), "--exercises", folder / "mix", "--device", "cuda", "--json"
        )
    )
    ours = len(mix) / (time.perf_counter() - started)
    verdicts = [json.loads(line) for line in result.stdout.splitlines()]
    drifts = [row["speed"]["ratio"] / idle[row["op"]] - 1 for row in verdicts if row["speed"]]
    print(
        f"{len(verdicts)} verdicts, {len(drifts)} timed; "
        f"against the idle ratios, from {min(drifts):+.2%} to {max(drifts):+.2%}\n"
    )
    rows = [["ours, start-up included", ours, 1.0]]
    if kernelbench:
        started, sample = time.perf_counter(), [mix[number] for number in (0, 3, 4, 7, 9, 10)]
        for entry, source in sample:
            evaluate([(entry.op, source)], folder, kernelbench)
        theirs = len(sample) / (time.perf_counter() - started)
        rows.append(["KernelBench, a process for each", theirs, ours / theirs])
    table(["Grader", "Verdicts a second", "Ours / this"], rows)


def workloads(file: str) -> None:
    started = time.perf_counter()
    result = run(command("grade", ROOT / "tests/repairs/matmul_2d/one_config.py", "--shapes", file, "--json"))
    row = json.loads(result.stdout or sys.exit(result.stderr))
    print(
        f"{row['speed'] and len(row['speed']['shapes'])} workloads in {time.perf_counter() - started:.0f} s: "
        f"{row['message']}\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernelbench", metavar="PYTHONPATH")
    parser.add_argument("--workloads", metavar="FILE")
    parser.add_argument("--detection", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        with Grader(Settings(Device.CUDA)) as grader:
            print(f"{grader.target.device}\n")
            speeds = {
                op.name: grader.grade(Candidate(op.source.encode(), op, Task.DEBUG)).verdict.speed
                for op in map(load_op, BASIC_OPS)
            }
            warm(grader, Path(name), options.kernelbench)
        batch({op: speed.ratio for op, speed in speeds.items() if speed}, Path(name), options.kernelbench)
        if options.workloads:
            workloads(options.workloads)
        if options.detection:
            detection.compare(Path(name, "detection"), {"`allclose` on the GPU": ([sys.executable], {"LARGE": "1"})})
