"""A warm launch with all checks on, against Triton's interpreter and ttsem. The same script runs under each."""

import argparse
import json
import statistics
import sys
from typing import Any

from common import BASIC_OPS, ROOT, command, run, table
from launch_times import LAUNCHES

SCRIPT = ROOT / "benchmarks" / "launch_times.py"


def main(options: argparse.Namespace) -> None:
    def times(words: list[str], **environment: str) -> list[float | None]:
        result = run(words, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", **environment)
        return json.loads(
            next((line for line in result.stdout.splitlines() if line.startswith("[")), None) or sys.exit(result.stderr)
        )

    ours = times(command("mutate", "run", SCRIPT, "cuda"))
    peers = {"interpreter": times([sys.executable, SCRIPT, "cpu"], TRITON_INTERPRET="1")}
    if options.ttsem:
        peers["ttsem"] = times(
            [sys.executable, "-m", "ttsem.sanitize", SCRIPT],
            PYTHONPATH=f"{options.ttsem}:{ROOT / 'benchmarks'}",
        )
    ratios = [
        [theirs and mine and theirs / mine for theirs, mine in zip(each, ours, strict=True)] for each in peers.values()
    ]
    rows: list[list[Any]] = [
        [f"{name} {'×'.join(map(str, sizes))}", 1000 * (ours[index] or 0), *(each[index] or "fails" for each in ratios)]
        for index, (name, sizes, _) in enumerate(LAUNCHES)
    ]
    for label, names in (("all", [each[0] for each in LAUNCHES]), ("the basic seeds", BASIC_OPS)):
        chosen = (
            [ratio for ratio, launch in zip(each, LAUNCHES, strict=True) if ratio and launch[0] in names]
            for each in ratios
        )
        rows.append([f"Geometric mean of {label}", "", *map(statistics.geometric_mean, chosen)])
    table(["Launch", "Ours, ms", *(f"× faster than {name}" for name in peers)], rows)
