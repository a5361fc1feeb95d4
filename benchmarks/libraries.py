"""Runs the smallest case of every test function of a Triton library, and prints the table of outcomes.

    python benchmarks/libraries.py LIBRARY TESTS... --out sim.jsonl             # on the simulator
    python benchmarks/libraries.py LIBRARY TESTS... --out gpu.jsonl --native --only-failures-of sim.jsonl
    python benchmarks/libraries.py LIBRARY --out sim.jsonl --against gpu.jsonl  # the table alone

TESTS are files or folders within LIBRARY. Run it again to resume. This file is also the pytest plugin that it uses.
"""

import argparse
import dataclasses
import json
import math
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

CASES_TRIED = 400
IDLE_SECONDS = 1
COLLECTING_SECONDS = 900
WAITING = 8  # times the limit, by the clock, for a test that hangs and uses no CPU
FILES_AT_ONCE = 40  # each batch is one process, so that the library is seldom imported and memory stays bounded
OUTCOMES = {
    "pass": "passed, with kernels launched",
    "idle": "passed, and launched nothing",
    "fault": "stopped at a fault",
    "fail": "failed",
    "gap": "could not be simulated",
    "timeout": "ran out of time",
    "crash": "ended the process",
    "uncollected": "files that could not be imported",
    "no_kernels": "passed, and launch nothing on the GPU either",
    "skip": "skipped by the library",
}


def read(path):
    """The last row of each test or file. A kill may have torn a line."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {row["test"]: row for row in (json.loads(line) for line in lines if line.endswith("}"))}


def append(path, test, outcome, **more):
    with path.open("a") as file:
        file.write(json.dumps({"test": test, "outcome": outcome, **more}) + "\n")


def size_of(value):
    """The product of the integers in a test's parameters."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return math.prod(size_of(field) or 1 for field in vars(value).values())
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return math.prod(map(size_of, value))
    return abs(value) if type(value) is int else 1


def rank(item):
    """The smallest case comes first. Those that are skipped, or may be empty and so launch nothing, come last."""
    skips = any(not mark.args or mark.args[0] is True for mark in item.iter_markers("skipif"))
    parameters = list(getattr(getattr(item, "callspec", None), "params", {}).values())
    is_empty = any(isinstance(value, list | tuple) and size_of(value) == 0 and value[0] != 0 for value in parameters)
    nonzero = [size_of(value) or 1 for value in parameters]
    return skips or bool(item.get_closest_marker("skip")), is_empty, math.prod(nonzero)


def function_of(test):
    return test.partition("[")[0]


def is_drawn(function, share, seed):
    """A larger share takes all that a smaller one does."""
    return random.Random(f"{seed}:{function}").random() < share


class Campaign:
    """Within pytest: runs the cases, and writes a row as each starts and as it ends."""

    def __init__(self, out, only, native, share, seed, limit):
        self.out, self.only, self.native = out, only, native
        self.share, self.seed, self.limit = share, seed, limit
        self.launches, self.row = 0, {}
        if native:
            import triton

            triton.knobs.runtime.launch_enter_hook.add(self.count)

    def count(self, metadata):
        self.launches += 1

    def pytest_collectreport(self, report):
        if not report.passed and report.nodeid:
            is_gap = getattr(report, "triton_account", {}).get("gaps")
            outcome = "skip" if report.skipped and not is_gap else "uncollected"
            append(self.out, report.nodeid, outcome, detail=report.longreprtext[-500:])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        """A case that the library skips, or that soon returns with no launch, gives way to the next smallest."""
        rows, cases = read(self.out), {}
        done = {function_of(test) for test, row in rows.items() if row["outcome"] != "skip"}
        for item in session.items:
            if function_of(item.nodeid) not in done and (self.only is None or item.nodeid in self.only):
                cases.setdefault(function_of(item.nodeid), []).append(item)
        for items in (items for name, items in cases.items() if is_drawn(name, self.share, self.seed)):
            patience = time.process_time() + IDLE_SECONDS
            for item in sorted(items, key=rank)[:CASES_TRIED]:
                if item.nodeid not in rows:
                    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
                    is_idle = self.row["outcome"] == "idle" and time.process_time() < patience
                    if self.row["outcome"] != "skip" and not is_idle:
                        break
        return True

    def pytest_runtest_logstart(self, nodeid):
        append(self.out, nodeid, "started")
        self.launches, self.row, self.started = 0, {"outcome": "pass"}, time.process_time()
        signal.setitimer(signal.ITIMER_PROF, self.limit)  # its signal ends the process

    def pytest_runtest_logreport(self, report):
        account = getattr(report, "triton_account", {})
        self.launches += account.get("launches", 0)
        if self.row["outcome"] == "pass" and not report.passed:
            faults = [fault for fault in account.get("faults", {}).values() if not fault["accepted"]]
            outcome = "fault" if faults else "gap" if account.get("gaps") else "skip" if report.skipped else "fail"
            crash = getattr(report.longrepr, "reprcrash", None)
            self.row = {"outcome": outcome, "detail": crash.message[:1000] if crash else report.longreprtext[-1000:]}

    def pytest_runtest_logfinish(self, nodeid):
        signal.setitimer(signal.ITIMER_PROF, 0)
        if self.row["outcome"] == "pass" and not self.launches:
            self.row["outcome"] = "idle"
        append(
            self.out, nodeid, **self.row, launches=self.launches, seconds=round(time.process_time() - self.started, 2)
        )
        if self.native and self.row["outcome"] == "fail":
            import torch

            torch.cuda.synchronize()  # if the context is dead, this ends the process, and the next one goes on


def pytest_configure(config):
    plan = json.loads(os.environ["LIBRARY_CAMPAIGN"])
    only = plan["only"] and {test for test, row in read(Path(plan["only"])).items() if is_failure(row)}
    config.pluginmanager.register(Campaign(**plan | {"out": Path(plan["out"]), "only": only}))


def is_failure(row):
    return row["outcome"] not in ("pass", "skip", "no_kernels", "done")


def run_batch(options, files):
    """Run pytest until each of the files' functions has an outcome, with a new process after each that ends one."""
    out, only = options.out, options.only_failures_of
    plan = {"out": str(out), "only": only and str(only.resolve()), "native": options.native}
    plan |= {"share": options.share, "seed": options.seed, "limit": options.limit}
    paths = [options.library / "src", options.library, Path(__file__).resolve().parent, os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "LIBRARY_CAMPAIGN": json.dumps(plan),
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
    }
    command = [sys.executable, "-m", "pytest", "-p", "libraries", "-p", "no:cacheprovider", "-o", "addopts=", "-q"]
    command += ["--tb=short", "--continue-on-collection-errors", "--rootdir=.", *shlex.split(options.pytest_args)]
    command += [] if options.native else ["--simulate-triton"]
    while True:
        before = out.stat().st_size
        with out.with_suffix(".log").open("a") as log:
            streams = {"stdout": log, "stderr": log, "stdin": subprocess.DEVNULL}
            child = subprocess.Popen(
                [*command, *files], cwd=options.library, env=environment, process_group=0, **streams
            )
        try:
            is_late = watch(child, out, WAITING * options.limit)
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
        code = child.wait()
        if stopped := [test for test, row in read(out).items() if row["outcome"] == "started"]:
            append(
                out,
                stopped[0],
                "timeout" if is_late or code == -signal.SIGPROF else "crash",
                detail=f"exit code {code}",
            )
        elif code in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            return
        elif out.stat().st_size == before or code != pytest.ExitCode.INTERNAL_ERROR:
            sys.exit(f"pytest ended with {code} outside any test: see {out.with_suffix('.log')}")


def watch(child, out, limit):
    """Wait for pytest to end. True if it writes no row for too long."""
    size, deadline = out.stat().st_size, time.monotonic() + COLLECTING_SECONDS
    while child.poll() is None:
        time.sleep(0.2)
        if size != (size := out.stat().st_size):
            is_running = '"started"' in out.read_text()[-2000:].splitlines()[-1]
            deadline = time.monotonic() + (limit if is_running else COLLECTING_SECONDS)
        if time.monotonic() > deadline:
            return True
    return False


def files_of_tests(folder):
    return {*folder.rglob("test_*.py"), *folder.rglob("*_test.py")}


def run(options):
    roots = [options.library / path for path in options.tests]
    if missing := [str(root) for root in roots if not root.exists()]:
        sys.exit(f"no such tests: {', '.join(missing)}")
    found = sorted(file for root in roots for file in (files_of_tests(root) if root.is_dir() else [root]))
    files = [str(file.relative_to(options.library)) for file in found]
    if options.only_failures_of:
        failing = {test.partition("::")[0] for test, row in read(options.only_failures_of).items() if is_failure(row)}
        files = [file for file in files if file in failing]
    rows = read(options.out)
    interrupted = {test for test, row in rows.items() if row["outcome"] == "started" or row["outcome"] in options.redo}
    reopened = {f"{test.partition('::')[0]}::" for test in interrupted}
    reopened |= {test for test, row in rows.items() if row.get("share", 1) < options.share}
    rows = {test: row for test, row in rows.items() if test not in interrupted | reopened}
    (partial := options.out.with_suffix(".partial")).write_text(
        "".join(f"{json.dumps(row)}\n" for row in rows.values())
    )
    partial.replace(options.out)
    files = [file for file in files if f"{file}::" not in rows]
    for first in range(0, len(files), FILES_AT_ONCE):
        print(f"{first} of {len(files)} files", file=sys.stderr)
        run_batch(options, batch := files[first : first + FILES_AT_ONCE])
        for file in batch:
            append(options.out, f"{file}::", "done", share=options.share)


def by_function(rows):
    """The row of each test function's last case that was not skipped."""
    ended = [row for row in rows.values() if row["outcome"] in OUTCOMES]
    return {function_of(row["test"]): row for row in sorted(ended, key=lambda row: row["outcome"] != "skip")}


def print_table(rows, on_gpu):
    rows, on_gpu = by_function(rows), by_function(on_gpu)
    for test, row in rows.items():
        if row["outcome"] == on_gpu.get(test, {}).get("outcome") == "idle":
            row["outcome"] = "no_kernels"
    counts = Counter(row["outcome"] for row in rows.values())
    excused = Counter(
        row["outcome"]
        for test, row in rows.items()
        if is_failure(row) and on_gpu.get(test, {}).get("outcome") in ("fail", "crash", "uncollected")
    )
    print("| Outcome | Tests | Of those, fail on the GPU too |\n|---|---|---|")
    for outcome, words in OUTCOMES.items():
        print(f"| {words} | {counts[outcome]} | {excused[outcome] if on_gpu else 'not run'} |")
    if total := len(rows) - counts["skip"] - counts["no_kernels"]:
        good, faults = counts["pass"] + excused.total(), counts["fault"] - excused["fault"]
        print(f"\n{good} of {total} ({good / total:.1%}) pass with their kernels launched, or fail on the GPU too.")
        print(f"If the {faults} other faults are real, that is {(good + faults) / total:.1%}.")
    print(f"The tests took {sum(row.get('seconds', 0) for row in rows.values()):.0f} CPU seconds.")
    for test, row in rows.items():
        if is_failure(row):
            lines = row.get("detail", "").strip().splitlines() or [""]
            there = f" (GPU: {on_gpu[test]['outcome']})" if test in on_gpu else ""
            print(f"{row['outcome']}{there}: {test}: {lines[-1 if row['outcome'] == 'uncollected' else 0][:250]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=lambda path: Path(path).resolve())
    parser.add_argument("tests", nargs="*")
    parser.add_argument("--out", type=lambda path: Path(path).resolve(), required=True, help="JSON lines of outcomes")
    parser.add_argument("--native", action="store_true", help="run on this machine's GPU")
    parser.add_argument("--limit", type=float, default=120, help="CPU seconds for each test")
    parser.add_argument("--only-failures-of", type=Path, metavar="FILE", help="run what did not pass in that run")
    parser.add_argument("--against", type=Path, metavar="FILE", help="a native run, for the table's last column")
    parser.add_argument(
        "--redo", nargs="+", default=[], choices=OUTCOMES, help="run the tests with these outcomes again"
    )
    parser.add_argument("--share", type=float, default=1, help="take this share of the test functions, at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pytest-args", default="")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that pytest is stopped too
    if options.tests:
        options.out.parent.mkdir(parents=True, exist_ok=True)
        run(options)
    print_table(read(options.out), read(options.against) if options.against else {})


if __name__ == "__main__":
    main()
