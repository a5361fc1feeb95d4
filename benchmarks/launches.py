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
        [theirs and mine and theirs / mine for theirs, mine in zip(times, ours, strict=True)]
        for times in peers.values()
    ]
    rows: list[list[Any]] = [
        [
            f"{name} {'×'.join(map(str, sizes))}",
            1000 * (ours[index] or 0),
            *(column[index] or "fails" for column in ratios),
        ]
        for index, (name, sizes, _) in enumerate(LAUNCHES)
    ]
    for label, names in (("all", [launch[0] for launch in LAUNCHES]), ("the basic seeds", BASIC_OPS)):
        chosen = (
            [ratio for ratio, launch in zip(column, LAUNCHES, strict=True) if ratio and launch[0] in names]
            for column in ratios
        )
        rows.append([f"Geometric mean of {label}", "", *map(statistics.geometric_mean, chosen)])
    table(["Launch", "Ours, ms", *(f"× faster than {name}" for name in peers)], rows)
