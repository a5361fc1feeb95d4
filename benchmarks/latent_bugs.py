"""`mutate check` on a seeded sample of the test functions of real libraries, and its top findings on a GPU.

    python benchmarks/latent_bugs.py find --fla DIR --liger DIR --flaggems DIR --out DIR
    python benchmarks/latent_bugs.py confirm --out DIR      # on a GPU, with the libraries where they were

`confirm` runs each reproducer, or for a memory fault the saved launch under compute-sanitizer.
"""

import argparse
import json
import os
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import command, run

# The kernels, the files of tests, pytest's options, and how many test functions share the library's seconds.
LIBRARIES = {
    "liger": (["src/liger_kernel/ops"], "test/transformers/test_*.py", [], 24),
    "flaggems": (["src/flag_gems/ops", "src/flag_gems/fused"], "tests/test_*_ops.py", [], 28),
    "fla": (["fla/ops", "fla/modules"], "tests/[om]*s/**/test_*.py", [], 10),
}
LEFT_OUT = re.compile(r"monkey|model|dtensor|distributed|pointwise|cute|cutile|tilelang|transformers\.py|npu")
ORDER = {"ordinary": 0, "unusual": 1, "strange": 2}


def find(options, library):
    folder, (paths, pattern, more, count) = getattr(options, library), LIBRARIES[library]
    rng, tests = random.Random(options.seed), {}
    for file in sorted(path.relative_to(folder) for path in folder.glob(pattern)):
        names = re.findall(r"^def (test_\w+)", (folder / file).read_text(), re.MULTILINE)
        if found := [f"{file}::{name}" for name in names if not LEFT_OUT.search(f"{file}::{name}")]:
            tests[file] = found
    # One function of each file, unless there are few files.
    pool = [found[0] for found in tests.values()] if len(tests) > count else sum(tests.values(), [])  # noqa: RUF017
    words = ["check", *paths, "-j", 1, "--json", "--budget", options.seconds, "--out", options.out / library, "--"]
    words += ["-o", "addopts=", *more, *sorted(rng.sample(pool, count))]
    path = os.pathsep.join(filter(None, [str(folder / "src"), os.environ.get("PYTHONPATH")]))
    done = run(command("mutate", *words), folder, PYTHONPATH=path)
    (options.out / f"{library}.txt").write_text(done.stderr)
    rows = [json.loads(line) | {"library": str(folder)} for line in done.stdout.splitlines()]
    (options.out / f"{library}.json").write_text(json.dumps(rows))


def top_findings(options):
    """The libraries take turns, each in its own order."""
    lists = [json.loads(file.read_text()) for file in sorted(options.out.glob("*.json"))]
    ranked = sorted(
        ((ORDER[row["ordinariness"]], place, row) for rows in lists for place, row in enumerate(rows)),
        key=lambda entry: entry[:2],
    )
    return [row for _, _, row in ranked[: options.top]]


def may_wait(row):
    """A kernel that may deadlock is never run on a GPU."""
    return row["reason"] in ("deadlock", "timeout") or "An atomic orders" in row["message"]


def confirm(row):
    words = ["timeout", 60, sys.executable, row["repro"]]
    if row["launch"] and row["reason"] == "out_of_bounds":
        words = ["timeout", 60, "compute-sanitizer", "--error-exitcode", 9, sys.executable, row["launch"]]
    done = run(
        words,
        row["library"],
        PYTORCH_NO_CUDA_MEMORY_CACHING="1" if row["launch"] else "0",
        PYTHONPATH=f"src:.:{os.environ.get('PYTHONPATH', '')}",
    )
    said = re.findall(
        r"Invalid __global__ \w+.*|^E? *\w*Error.*|\d+ (?:passed|failed)", done.stdout + done.stderr, re.MULTILINE
    )
    return f"exit {done.returncode}: {said[0][:200] if said else ''}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["find", "confirm"])
    for option in (*LIBRARIES, "out"):
        parser.add_argument(f"--{option}", type=lambda path: Path(path).resolve(), required=option == "out")
    parser.add_argument("--seconds", type=float, default=100, help="for each library")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--top", type=int, default=20)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in LIBRARIES if arguments.step == "find" else ():
        if getattr(arguments, name):
            find(arguments, name)
    findings = top_findings(arguments)
    with ThreadPoolExecutor(20) as threads:
        is_safe = [arguments.step == "confirm" and not may_wait(row) for row in findings]
        verdicts = threads.map(lambda row, safe: confirm(row) if safe else "", findings, is_safe)
        for number, (finding, verdict) in enumerate(zip(findings, verdicts, strict=True), 1):
            print(f"{number}. {finding['file']}:{finding['line']} {finding['reason']} {verdict}", flush=True)
            print(f"    {finding['input']}\n    {finding['message']}")
