"""Looks for wrong verdicts, with kernels that the grader was not written for. One process; use other seeds for more.

python benchmarks/blind_spots.py wrong SEED COUNT   faults that apply only under a random condition must fail
python benchmarks/blind_spots.py right SEED COUNT   right kernels that take turns under such a condition must pass
python benchmarks/blind_spots.py draws SEED COUNT   every seed and test repair must pass on COUNT draws of the inputs

A wrong kernel counts only if it fails when run whole on an input that is built from its condition. Those with the
wrong verdict are written to `blind-spots/`.
"""

import itertools
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from common import ROOT, table
from conditions import KINDS, draw_condition, in_kernel, in_launcher, inputs_for

from triton_mutate.grader.checks.correctness import CorrectnessCheck
from triton_mutate.grader.checks.simulation import Simulation
from triton_mutate.grader.checks.whole_cases import WholeCases
from triton_mutate.grader.formats.candidate import header
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Failure, Reason, Stop, Task
from triton_mutate.mutator.faults import exercise_faults
from triton_mutate.mutator.mutants import Mutant, find_mutants
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.seeds import Case, Op, load_op, op_names

Attempt = tuple[str, Op, str, Stop | None]  # its kind, its op, its source, and what stopped the grader


def check(grader: Grader, op: Op, source: str, case: Case | None = None, salt: str = "") -> Stop | None:
    """Grade a source, or run it on one case."""
    grader._toolchain.tidy()
    with grader.record(source.encode(), op, deadline := Deadline(600)) as recording:
        simulation = Simulation(recording, deadline)
        try:
            if case:
                WholeCases(op.spec, recording, simulation).run(case)
            else:
                correctness = CorrectnessCheck(op.spec, recording, simulation, lambda done: None)
                correctness.digest.update(salt.encode())
                correctness.run(Depth.RESOURCES)
        except Stop as stop:
            return stop
    return None


@cache
def mutants_by_fault() -> dict[str, list[tuple[Op, Mutant]]]:
    found: dict[str, list[tuple[Op, Mutant]]] = {}
    faults = [fault for fault in exercise_faults() if fault.task is Task.DEBUG]
    for op in map(load_op, op_names()):
        for mutant in find_mutants(Source(op.source), faults):
            found.setdefault(mutant.fault.name, []).append((op, mutant))
    return found


def wrong(grader: Grader, rng: random.Random) -> Iterator[Attempt]:
    plain = cache(lambda op, code: check(grader, op, code))
    for fault in itertools.cycle(sorted(mutants_by_fault())):
        op, mutant = rng.choice(mutants_by_fault()[fault])
        failure = plain(op, mutant.code)
        if not isinstance(failure, Failure) or failure.reason not in mutant.fault.predicts:
            continue
        for _ in range(4):
            condition, place = draw_condition(rng, op, rng.choice(("band", *KINDS))), "kernel"
            if rng.random() < 0.4 or not (source := in_kernel(rng, op, condition, mutant.code)):
                source, place = in_launcher(rng, op, condition, op.source, mutant.code), "launcher"
            cases = itertools.islice(inputs_for(rng, op, condition, failure.origin[0]), 2) if source else ()
            shown = next((stop for case in cases if source and (stop := check(grader, op, source, case))), None)
            if (
                source
                and isinstance(shown, Failure)
                and (shown.reason is failure.reason or shown.reason is not Reason.COMPILE_ERROR)
            ):
                note = f"# {fault}, shown on {shown.case}\n"
                yield f"{condition.kind}, in the {place}", op, note + source, check(grader, op, source)
                break


def right(grader: Grader, rng: random.Random) -> Iterator[Attempt]:
    while True:
        op = load_op(rng.choice(op_names()))
        condition = draw_condition(rng, op, rng.choice(KINDS))
        styles = [op.source, *(path.read_text() for path in sorted((ROOT / "tests/repairs" / op.name).glob("*.py")))]
        styles = [style for style in styles if "torch.library" not in style]  # which registers a name only once
        if source := in_launcher(rng, op, condition, *rng.sample(styles, 2)) or in_kernel(
            rng, op, condition, op.source
        ):
            yield condition.kind, op, source, check(grader, op, source)


def draws(grader: Grader, rng: random.Random) -> Iterator[Attempt]:
    while True:
        for path in right_files():
            op, salt = load_op(path.parent.name), str(rng.random())
            yield (
                path.parent.name,
                op,
                f"# salt {salt}\n{path.read_text()}",
                check(grader, op, path.read_text(), salt=salt),
            )


def right_files() -> list[Path]:
    return sorted([*ROOT.glob("seeds/*/kernel.py"), *ROOT.glob("tests/repairs/*/*.py")])


def main(mode: str, seed: int, count: int) -> None:
    generators: dict[str, Callable[..., Iterator[Attempt]]] = {"wrong": wrong, "right": right, "draws": draws}
    tried, missed, started = Counter[str](), Counter[str](), time.monotonic()
    with Grader(Settings(Device.CPU)) as grader:
        attempts = generators[mode](grader, random.Random(seed))
        for number, (kind, op, source, stop) in enumerate(
            itertools.islice(attempts, count * (len(right_files()) if mode == "draws" else 1))
        ):
            tried[kind] += 1
            if not isinstance(stop, Failure) if mode == "wrong" else stop:
                missed[kind] += 1
                (path := Path("blind-spots", f"{mode}-{seed}-{number}.py")).parent.mkdir(exist_ok=True)
                path.write_text(f"# expect: {'fail' if mode == 'wrong' else 'pass'}\n{header(op, Task.DEBUG)}{source}")
                print(path, op.name, kind, stop and f"{stop.reason}: {stop.message}; on {stop.case}", flush=True)
    rows = [(kind, tried[kind], missed[kind]) for kind in sorted(tried)]
    table(["Kind", "Tried", "Wrong verdicts"], [*rows, ("All", tried.total(), missed.total())])
    print(f"{time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["wrong" | "right" | "draws" as mode, seed, count]:
            main(mode, int(seed), int(count))
        case _:
            sys.exit(__doc__)
