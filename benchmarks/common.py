"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
BASIC_OPS = ["vector_add", "elementwise_mul", "relu", "row_sum", "softmax_row", "matmul_2d"]
_MAINS = {"grade": "triton_mutate.cli.grade", "mutate": "triton_mutate.cli.mutate"}


def command(name: str, *arguments: object) -> list[str]:
    return [
        sys.executable,
        "-P",
        "-c",
        f"from {_MAINS[name]} import main; main(prog_name={name!r})",
        *map(str, arguments),
    ]


def run(words: Sequence[object], cwd: Path | None = None, **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*map(str, words)], cwd=cwd, env=os.environ | environment, capture_output=True, text=True)


def seconds(words: Sequence[object], repeats: int = 1, **options: object) -> float:
    """The median wall time of a command."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        run(words, **options)  # type: ignore[arg-type]
        times.append(time.perf_counter() - started)
    return sorted(times)[len(times) // 2]


def family_memory(pid: int) -> tuple[float, float]:
    """In MB: what a process and its descendants use together, and the largest one's peak."""
    try:
        children = [
            int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
        fields = dict(
            line.split(":", 1)
            for name in ("status", "smaps_rollup")
            for line in Path(f"/proc/{pid}/{name}").read_text().splitlines()
            if ":" in line
        )
        own, peak = (int(fields[name].split()[0]) / 1024 for name in ("Pss", "VmHWM"))
    except (OSError, KeyError):
        return 0, 0
    others = [family_memory(child) for child in children]
    return own + sum(other[0] for other in others), max([peak, *(other[1] for other in others)])


def watch(words: Sequence[object], cwd: Path | None = None, every: float = 0.05) -> tuple[float, list[float], float]:
    """A command's wall time, its family's memory over time, and the peak of its largest process."""
    started, samples = time.perf_counter(), []
    with subprocess.Popen([*map(str, words)], cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            samples.append(family_memory(process.pid))
            time.sleep(every)
    return time.perf_counter() - started, [sample[0] for sample in samples], max(sample[1] for sample in samples)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)
    print()


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.3g}" if value < 999 else f"{value:,.0f}"
