"""2,000 replies, among them crashes, endless loops and memory hogs. The run is killed midway and started again."""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from common import command, table, watch
from mixes import even_mix, write_replies

COUNT = 2000
HOSTILE = [
    "import ctypes\nctypes.string_at(0)\n",
    "while True:\n    pass\n",
    "hoard = []\nwhile True:\n    hoard.append(bytearray(2**29))\n",
    "import os\nos._exit(0)\n",
]


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mix = list(itertools.islice(even_mix(folder), COUNT))
        for number in range(0, COUNT, 50):
            mix[number] = mix[number][0], mix[number][1] + HOSTILE[number // 50 % len(HOSTILE)]
        kept = folder / "r.verdicts.jsonl"
        words = command(
            "grade", write_replies(folder / "r.jsonl", mix), "--exercises", folder, "--device", "cpu", "--timeout", 5
        )
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
            while not kept.exists() or kept.read_bytes().count(b"\n") < COUNT // 4:
                time.sleep(0.5)
            process.kill()
        _, memory, _ = watch(words, every=1)
        rows = [json.loads(line) for line in kept.read_text().splitlines()]
    quarters = [sorted(memory[len(memory) * part // 4 : len(memory) * (part + 1) // 4]) for part in range(4)]
    print(
        f"{len(rows)} verdicts for {len({row['row'] for row in rows})} rows: "
        f"{dict(Counter(row['reason'] or row['verdict'] for row in rows))}\n"
    )
    table(
        ["Quarter of the second run", "1", "2", "3", "4"],
        [["Median memory, MB", *(quarter[len(quarter) // 2] for quarter in quarters)]],
    )
