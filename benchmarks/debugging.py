"""Over the debug exercises: whether the default "why" has the faulty line, its length, and whether advice is true."""

import argparse
import ast
import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from common import command, run, table

from triton_mutate.debugger.text import why_lines
from triton_mutate.grader.feedback.advice import Cause
from triton_mutate.grader.formats.candidate import of_exercise
from triton_mutate.grader.formats.manifest import Entry, read_manifest
from triton_mutate.grader.grade import Extras, Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.mutator.fault import Kind
from triton_mutate.mutator.faults import find_fault

_EDGES = {Kind.MISSING_MASK, Kind.INCOMPLETE_MASK, Kind.PADDING_LEAK, Kind.FILL_VALUE, Kind.WRONG_BOUND}
_ADDRESSES = {Kind.MISSING_OFFSET, Kind.WRONG_DIMENSION, Kind.WRONG_AXIS, Kind.STRIDE_ASSUMPTION}
# Advice counts as true if the fault is of one of its kinds, or if its change has one of the words.
TRUE_OF = {
    Cause.TUNING: ({Kind.AUTOTUNE_SIDE_EFFECT}, ()),
    Cause.LARGE_OFFSETS: ({Kind.INT32_OVERFLOW}, ()),
    Cause.STRIDES: ({Kind.STRIDE_ASSUMPTION, Kind.MISSING_CONTIGUOUS}, ("stride",)),
    Cause.PRECISION: ({Kind.LOW_PRECISION, Kind.TF32, Kind.NARROWING_CAST}, ()),
    Cause.EDGES: (_EDGES, ("cdiv", "mask")),
    Cause.LOST_UPDATE: ({Kind.RACE}, ()),
    Cause.SAME_ADDRESS: (_ADDRESSES | _EDGES, ()),
}


def kernel_lines(source: str) -> set[int]:
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    kernels = (node for node in functions if any("jit" in ast.unparse(one) for one in node.decorator_list))
    return {line for node in kernels for line in range(node.lineno, (node.end_lineno or 0) + 1)}


def examine(grader: Grader, folder: Path, entry: Entry) -> dict[str, Any]:
    (change,) = entry.changes
    in_kernel, started = change.line in kernel_lines(entry.source), time.process_time()
    extras = Extras(diagnose=True, debug=in_kernel)
    result = grader.grade(of_exercise(entry.source.encode(), entry, folder), timed=False, extras=extras)
    verdict, debugger = result.verdict, result.debugging and result.debugging.debugger
    why = debugger and debugger.why()
    shown = {(line.line, line.last_line) for line in why.lines} if why else set()
    shown = shown or ({(verdict.line, verdict.line)} if verdict.line else set())
    advice = result.diagnosis and result.diagnosis.advice
    kinds, words = TRUE_OF[advice.cause] if advice else ((), ())
    return {
        "id": entry.id,
        "op": entry.op,
        "fault": entry.fault,
        "verdict": verdict.verdict,
        "reason": verdict.reason,
        "in_kernel": in_kernel,
        "has_line": any(first <= change.line <= last for first, last in shown),
        "lines": len(shown),
        "rows": len(list(why_lines(why, 100))) if why else 1,
        "kernel_lines": len({line for launch in debugger.to_json()["launches"] for line in launch["lines"]})
        if why
        else 0,
        "problem": verdict.message if verdict.verdict == "error" else result.debugging and result.debugging.problem,
        "advice": advice and advice.cause,
        "text": advice and advice.text,
        "is_true": find_fault(entry.fault).kind in kinds or any(word in change.diff for word in words),
        "seconds": time.process_time() - started,
    }


def report(rows: list[dict[str, Any]]) -> None:
    inside = [row for row in rows if row["in_kernel"]]
    figures = [
        len(inside),
        f"{statistics.mean(row['has_line'] for row in inside):.1%}",
        statistics.median(row["lines"] for row in inside),
        statistics.quantiles([row["lines"] for row in inside], n=10)[-1],
        statistics.median(row["rows"] for row in inside),
        statistics.median(row["kernel_lines"] for row in inside),
    ]
    headings = ["Faults in a kernel", "Line shown", "Median lines", "90th percentile", "Median rows", "Of lines"]
    table(headings, [figures])
    table(["Line not shown", "Exercises"], Counter(row["fault"] for row in inside if not row["has_line"]).most_common())
    causes = [[row for row in rows if row["advice"] == cause] for cause in (*Cause, None)]
    counts = ([group[0]["advice"], len(group), sum(row["is_true"] for row in group)] for group in causes if group)
    table(["Advice", "Given", "Fits the fault"], counts)
    misfits = Counter((row["advice"], row["fault"]) for row in rows if row["advice"] and not row["is_true"])
    table(["Advice that does not fit", "Fault", "Exercises"], ((*pair, count) for pair, count in misfits.most_common()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exercises", type=Path, help="a folder of debug exercises; by default, all are made")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth exercise")
    parser.add_argument("--rows", type=Path, help="keep each exercise's row in this file, and resume from it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Grader(Settings(Device.CPU)) as grader:
        folder, kept = options.exercises or Path(scratch), options.rows or Path(scratch, "rows.jsonl")
        if not options.exercises:
            run(command("mutate", "generate", "--all", "--task", "debug", "--device", "cpu", "--out", folder))
        rows = {row["id"]: row for row in map(json.loads, kept.read_text().splitlines())} if kept.exists() else {}
        for entry in list(read_manifest(folder).values())[:: options.every]:
            if entry.id not in rows:
                rows[entry.id] = examine(grader, folder, entry)
                with kept.open("a") as file:
                    print(json.dumps(rows[entry.id]), file=file)
    report(list(rows.values()))


if __name__ == "__main__":
    main()
