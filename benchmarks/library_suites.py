"""`mutate test` on ops of real libraries, with their own tests.

    python benchmarks/library_suites.py witnesses --fla DIR --liger DIR --attorch DIR --out DIR
    python benchmarks/library_suites.py speed --release DIR ...     # CPU time against a checkout of the first release
    python benchmarks/library_suites.py screening ...               # statuses with and without it

`witnesses` writes a file of tests beside each op's own, so give it copies. Finished runs in --out are not made again.
"""

import argparse
import json
import os
import resource
import sys
from collections import Counter
from pathlib import Path

from common import command, run, table

# The library, its file, the tests and which of their cases: those that a CPU runs in a few seconds.
OPS = {
    "hgrn": (
        "fla",
        "fla/ops/hgrn/fused_recurrent.py",
        "tests/ops/test_hgrn.py",
        "T63 or (D500 and 15) or B2-T1024-D500",
    ),
    "comba": (
        "fla",
        "fla/ops/comba/fused_recurrent.py",
        "tests/ops/test_comba.py",
        "test_fused_recurrent and (T63 or D60)",
    ),
    "l2norm": ("fla", "fla/modules/l2norm.py", "tests/modules/test_l2norm.py", "T63 or T500"),
    "dyt": ("liger", "src/liger_kernel/ops/dyt.py", "test/transformers/test_dyt.py", ""),
    "rms_norm": (
        "attorch",
        "attorch/rms_norm_kernels.py",
        "tests/test_rms_norm_layer.py",
        "multiple or (False-input_dtype0 and 1e-05 and (shape0] or shape11] or shape13]))",
    ),
    "cross_entropy": (
        "attorch",
        "attorch/cross_entropy_loss_kernels.py",
        "tests/test_cross_entropy_loss_layer.py",
        "False-input_dtype0 and (shape0] or shape1] or shape3])",
    ),
    "softmax": (
        "attorch",
        "attorch/softmax_kernels.py",
        "tests/test_softmax_layers.py",
        "False-input_dtype0 and (shape0] or shape11] or shape13])",
    ),
}


def mutate_test(options, op, name, *more, tests=None, release=None):
    """Its rows by id, and the CPU seconds of it and all its forks."""
    library, file, own_tests, cases = OPS[op]
    folder, kept = getattr(options, library), options.out / f"{op}.{name}.json"
    if not kept.exists():
        main = [sys.executable, "-P", "-c", "from triton_mutate.mutator.cli import main; main()"]
        words = ["test", file, "--device", "cpu", "-j", 1, "--json", "--out", options.out / f"{op}.{name}", *more, "--"]
        words += ["-o", "addopts=", *([tests] if tests else [own_tests, "-k", cases])]
        paths = [release, folder / "src", os.environ.get("PYTHONPATH")]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = run(
            [*(main if release else command("mutate")), *words],
            folder,
            PYTHONPATH=os.pathsep.join(str(path) for path in paths if path),
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(done.stderr, end="", file=sys.stderr)
        if done.returncode:
            sys.exit(f"{op}: mutate test ended with {done.returncode}")
        rows = {row["id"]: row for row in map(json.loads, done.stdout.splitlines())}
        kept.write_text(json.dumps([rows, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime]))
    return json.loads(kept.read_text())


def witnesses(options, op):
    written = Path(OPS[op][2]).with_name(f"test_{op}_written.py")
    rows, _ = mutate_test(options, op, "written", "--write-tests", written)
    missed = {key: row for key, row in rows.items() if row["status"] in ("survived", "equivalent")}
    kinds = Counter(row["witness"]["judge"] if row["witness"] else row["status"] for row in missed.values())
    tested = [key for key, row in missed.items() if row["witness"] and row["witness"]["judge"] != "analysis"]
    faults = [word for fault in sorted({missed[key]["fault"] for key in tested}) for word in ("--fault", fault)]
    again = mutate_test(options, op, "again", "--tries", 0, *faults, tests=written)[0] if tested else {}
    caught = sum(again[key]["status"] in ("killed", "simulator_only", "timeout") for key in tested)
    count = (getattr(options, OPS[op][0]) / written).read_text().count("\ndef test_") if tested else 0
    uncovered = sum(row["status"] == "no_coverage" for row in rows.values())
    return [
        uncovered,
        len(missed),
        kinds["equivalent"],
        len(tested),
        kinds["analysis"],
        kinds["survived"],
        count,
        caught,
    ]


def speed(options, op):
    old, old_seconds = mutate_test(options, op, "release", release=options.release)
    faults = [word for fault in sorted({row["fault"] for row in old.values()}) for word in ("--fault", fault)]
    rows, seconds = mutate_test(options, op, "screened", "--tries", 0, *faults)
    _, searching = mutate_test(options, op, "default", *faults)
    return [len(old), len(rows), old_seconds, seconds, old_seconds / seconds, searching, old_seconds / searching]


def screening(options, op):
    rows, _ = mutate_test(options, op, "screened", "--tries", 0)
    faults = [word for fault in sorted({row["fault"] for row in rows.values()}) for word in ("--fault", fault)]
    plain, _ = mutate_test(options, op, "unscreened", "--tries", 0, "--no-screening", *faults)
    return [len(rows), sum(row["status"] != plain[key]["status"] for key, row in rows.items())]


MEASURES = {
    "witnesses": (
        witnesses,
        "Not launched|Survive or equivalent|Equivalent|Killing input|Size worked out|Neither|Tests|Caught by them",
    ),
    "speed": (speed, "Mutants then|Now|CPU s then|Now, scoring|Faster by|Now, with killing inputs|Faster by"),
    "screening": (screening, "Mutants|Statuses that differ"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("--ops", nargs="+", choices=OPS, default=list(OPS))
    for option in ("fla", "liger", "attorch", "release", "out"):
        parser.add_argument(f"--{option}", type=lambda path: Path(path).resolve(), required=option == "out")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    measure, headings = MEASURES[arguments.measure]
    table(["Op", *headings.split("|")], ([op, *measure(arguments, op)] for op in arguments.ops))
