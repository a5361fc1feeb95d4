"""Faults caught and false alarms, on a spread of mutants from every op and on the tests' correct repairs."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from common import HERE, ROOT, command, run, table
from mixes import exercises

MUTANTS = 130


def compare(folder: Path, peers: dict[str, tuple[list[str], dict[str, str]]]) -> None:
    entries = exercises(folder, "--all", "--count", MUTANTS)
    repairs = [
        path for path in sorted(ROOT.glob("tests/repairs/*/*.py")) if path.stem not in ("in_gluon", "with_self_test")
    ]
    files = [
        *((entry.op, folder / entry.id / "fix.py") for entry in entries),
        *((path.parent.name, path) for path in repairs),
    ]
    (listing := folder / "listing.json").write_text(json.dumps([(op, str(path)) for op, path in files]))
    graded = run(command("grade", *(path for _, path in files), "--device", "cpu", "--json")).stdout.splitlines()
    flagged = {"ours": [json.loads(line)["verdict"] != "pass" for line in graded]}
    for name, (words, environment) in peers.items():
        result = run([*words, HERE / "allclose.py"], LISTING=str(listing), OMP_NUM_THREADS="1", **environment)
        flagged[name] = json.loads(
            next((line for line in result.stdout.splitlines() if line.startswith("[")), None) or sys.exit(result.stderr)
        )
    rows = [[name, sum(flags[: len(entries)]), sum(flags[len(entries) :])] for name, flags in flagged.items()]
    table(["Checker", f"Caught, of {len(entries)}", f"False alarms, of {len(repairs)}"], rows)


def main(options: argparse.Namespace) -> None:
    peers = {"the interpreter": ([sys.executable], {"TRITON_INTERPRET": "1"})}
    if options.ttsem:
        peers["ttsem"] = [sys.executable, "-m", "ttsem.sanitize"], {"PYTHONPATH": f"{options.ttsem}:{HERE}"}
    with tempfile.TemporaryDirectory() as name:
        compare(Path(name), peers)
