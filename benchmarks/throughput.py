"""Verdicts a second on each core, for an even mix of right and wrong repairs of the basic ops, start-up included."""

import argparse
import itertools
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from common import command, run, table
from mixes import as_kernelbench, even_mix, write_replies

from triton_mutate.base.processes import usable_cores


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mix = list(itertools.islice(even_mix(folder), 120 * usable_cores()))
        started = time.perf_counter()
        result = run(
            command("grade", write_replies(folder / "r.jsonl", mix), "--exercises", folder, "--device", "cpu", "--json")
        )
        ours = len(mix) / (time.perf_counter() - started) / usable_cores()
        rows = [["ours", dict(Counter(json.loads(line)["verdict"] for line in result.stdout.splitlines())), ours, 1.0]]
        if options.ttsem:
            started, verdicts = time.perf_counter(), Counter[str]()
            for entry, source in mix[:12]:
                for file, text in zip(
                    ("task.py", "answer.py"), as_kernelbench(entry.op, source, large=False), strict=True
                ):
                    (folder / file).write_text(text)
                judged = run(
                    [sys.executable, "-m", "ttsem", "judge", "task.py", "answer.py", "--json", "--scale", "none"],
                    folder,
                    PYTHONPATH=options.ttsem,
                )
                verdicts[json.loads(judged.stdout or sys.exit(judged.stderr))["full"]["verdict"]] += 1
            theirs = 12 / (time.perf_counter() - started)
            rows.append(["ttsem's judge, one at a time", dict(verdicts), theirs, ours / theirs])
    table(["Grader", "Verdicts", "A second, per core", "Ours / this"], rows)
