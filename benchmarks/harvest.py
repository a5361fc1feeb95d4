"""Harvests libraries, proves their exercises, and prints the figures of docs/harvesting.md.

    python benchmarks/harvest.py ops OUT LIBRARY SOURCES... -- PYTEST_ARGS   harvest one library into OUT/ops
    python benchmarks/harvest.py prove OUT [--cpu-minutes M]                 prove every mutant, op by op
    python benchmarks/harvest.py table OUT

SOURCES and the tests lie within LIBRARY. Both steps resume. Ops are proven in a random order, so a run that is cut
short is a fair sample. Keep OUT outside this repository: it holds the libraries' code.
"""

import argparse
import json
import os
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path


def cpu_seconds(pid=None):
    """Of a process and all below it, living or waited for."""
    pid = pid or os.getpid()
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = [
            child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
        ]
    except OSError:
        return 0
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def append(path, row):
    with path.open("a") as file:
        file.write(json.dumps(row, default=str) + "\n")


def harvest_library(options, pytest_args):
    os.chdir(options.library)
    sys.path[:0] = [str(options.library / "src"), str(options.library)]
    from triton_mutate.mutator.harvest.campaign import HarvestPlan, harvest
    from triton_mutate.mutator.suite.config import read_config
    from triton_mutate.mutator.suite.selection import triton_sources

    sources = triton_sources(read_config(), options.sources)
    arguments = ["-p", "no:cacheprovider", "-o", "addopts=", "--continue-on-collection-errors", *pytest_args]
    plan = HarvestPlan(
        sources,
        arguments,
        options.out / "ops",
        seconds=options.seconds,
        budget=60 * options.cpu_minutes,
        jobs=options.jobs,
        keeps_sightings=True,
    )
    found = harvest(plan, lambda done: None)
    row = {"library": options.library.name, "run": plan.digest, "seconds": cpu_seconds(), "idle": found.idle}
    append(options.out / "harvests.jsonl", row | {"outcomes": [vars(outcome) for outcome in found.outcomes]})


def prove_ops(options):
    import msgspec

    from triton_mutate.base.errors import UsageError
    from triton_mutate.grader.batch.pool import Pool
    from triton_mutate.grader.formats.known_ops import find_ops
    from triton_mutate.grader.formats.manifest import FILE_NAME
    from triton_mutate.grader.settings import Device, Settings
    from triton_mutate.grader.verdict import Task
    from triton_mutate.mutator.exercises.generate import Selection, prove_exercises

    done = {row["op"] for row in rows_of(options.out / "proofs.jsonl")}
    ops = [op for op in find_ops([str(options.out / "ops")]) if op.name not in done]
    ops.sort(key=lambda op: random.Random(op.name).random())
    (pool_folder := options.out / "exercises").mkdir(exist_ok=True)
    with Pool(Settings(Device.CPU), 1) as pool:
        for op in ops:
            if (before := cpu_seconds()) > 60 * options.cpu_minutes:
                break
            tried = []
            try:
                entries = prove_exercises(pool, [op], Selection(task=Task.DEBUG, everything=True), tried.append)
            except UsageError as error:
                print(f"{op.name}: {error}")
                continue
            with (pool_folder / FILE_NAME).open("ab") as manifest:
                stored = (msgspec.structs.replace(entry, op_folder=f"../ops/{op.name}") for entry in entries)
                manifest.write(msgspec.json.Encoder().encode_lines(stored))
            row = {"op": op.name, "library": op.harvested.origin.library, "mutants": len(tried), "proven": len(entries)}
            append(options.out / "proofs.jsonl", row | {"seconds": cpu_seconds() - before})


def print_table(out):
    kernels, seconds = defaultdict(dict), Counter()
    for row in rows_of(out / "harvests.jsonl"):
        seconds[row["library"]] += row["seconds"]
        for outcome in row["outcomes"]:
            key = outcome["op"] or (outcome["kernel"], outcome["file"], outcome["line"])
            kernels[row["library"]][key] = outcome
    proofs = {row["op"]: row for row in rows_of(out / "proofs.jsonl")}
    print("| Library | Kernels | Clean | Ops | CPU s | Ops proven | Mutants | Exercises | CPU s |\n" + "|---" * 9 + "|")
    totals, reasons = [0] * 8, Counter()
    for library, outcomes in kernels.items():
        made = {(row["kernel"], row["file"], row["line"]) for row in outcomes.values() if row["op"]}
        outcomes = [row for key, row in outcomes.items() if key not in made]  # another run may have done better
        ops = [Path(row["op"]).name for row in outcomes if row["op"] and Path(row["op"]).exists()]
        proven = [proofs[op] for op in ops if op in proofs]
        cells = [len(outcomes), sum(row["is_clean"] for row in outcomes), len(ops), seconds[library], len(proven)]
        cells += [sum(row[key] for row in proven) for key in ("mutants", "proven", "seconds")]
        totals = [total + cell for total, cell in zip(totals, cells, strict=True)]
        print(f"| {library} | " + " | ".join(f"{cell:,.0f}" for cell in cells) + " |")
        reasons.update(f"{library}: {row['kernel']}: {row['reason'][:150]}" for row in outcomes if not row["op"])
    print("| All | " + " | ".join(f"{cell:,.0f}" for cell in totals) + " |\n")
    print("\n".join(reasons))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["ops", "prove", "table"])
    parser.add_argument("out", type=lambda path: Path(path).resolve())
    parser.add_argument("library", nargs="?", type=lambda path: Path(path).resolve())
    parser.add_argument("sources", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=10, help="for each test function")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--cpu-minutes", type=float, default=float("inf"))
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:split])
    options.out.mkdir(parents=True, exist_ok=True)
    if options.step == "ops":
        harvest_library(options, sys.argv[split + 1 :])
    elif options.step == "prove":
        prove_ops(options)
    print_table(options.out)


if __name__ == "__main__":
    main()
