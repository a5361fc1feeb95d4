"""How far the speed estimates are from timings.

python benchmarks/estimates.py time OUT [--seed N]      on a GPU: times the kernels, and keeps their profiles
python benchmarks/estimates.py errors FILE [--card CARD]   with no card, each family by a fit that has not seen it
python benchmarks/estimates.py fit FILE CARD            writes the constants that fit all of them
python benchmarks/estimates.py cost                     what an estimate adds to a warm verdict
"""

import itertools
import lzma
import pickle
import random
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec
import numpy as np
from common import ROOT, table

from triton_mutate.base.storage import write_document
from triton_mutate.grader.card import Card, Constants, Spread, read_card
from triton_mutate.grader.estimate.fit import Timed, fit
from triton_mutate.grader.estimate.ratio import compare
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Estimate, Task
from triton_mutate.mutator.calibration import timing
from triton_mutate.mutator.calibration.retuning import retuned
from triton_mutate.mutator.calibration.timing import Kernel
from triton_mutate.mutator.exercises.proof import LEAST_SLOWDOWN
from triton_mutate.mutator.faults import all_faults
from triton_mutate.seeds import Op, load_op, op_names

OTHER_STYLE = "other style"
Rows = list[tuple[Kernel, Timed]]


@click.group()
def main() -> None:
    pass


@main.command("time")
@click.argument("out", type=Path)
@click.option("--op", "ops", multiple=True)
@click.option("--seed", default=1)
@click.option("--versions", default=10, help="Of each seed.")
@click.option("--styled", default=7, help="Versions of each of the tests' repairs.")
@click.option("--faults", type=int, help="Speed mutants of each seed.  [default: all]")
@click.option("--seconds", default=3600.0, help="Stop after this long.")
def time_them(out, ops, seed, versions, styled, faults, seconds) -> None:
    rng, kernels, end = random.Random(seed), [], time.monotonic() + seconds
    for op in map(load_op, ops or op_names()):
        kernels += timing.kernels_of(op, versions, rng, faults)
        for code in (path.read_text() for path in sorted((ROOT / "tests/repairs" / op.name).glob("*.py"))):
            kernels += [Kernel(op, version, OTHER_STYLE) for version in (code, *retuned(code, styled, rng))]
    results = []
    with timing.timing_pool(Settings(timeout=25)) as pool:
        for pair in timing.time_kernels(pool, kernels):
            results.append(pair)
            if time.monotonic() > end:
                break
        rows = timing.beside_their_seeds(results)
        out.write_bytes(lzma.compress(pickle.dumps((timing.uncalibrated(pool.gpu_target), rows)), preset=1))
    print(f"{len(rows)} timed, of {len(results)} graded and {len(kernels)} made")
    left = Counter(result.verdict.message[-70:] for _, result in results if not result.profiles)
    table(["Left out", "Kernels"], left.most_common(12))


def read(file: Path) -> tuple[Card, Rows]:
    """A card with no fit yet, and the kernels: neither the seeds, nor two that the GPU cannot tell apart."""
    card, rows = pickle.loads(lzma.decompress(file.read_bytes()))
    distinct = {}
    for kernel, timed in sorted(rows, key=lambda row: (row[0].label != "seed", row[0].label == "retuned")):
        works = tuple(step.work for configs in timed.profiles for steps in configs for step in steps.profiles)
        distinct.setdefault((kernel.op.name, works), (kernel, timed))
    rows = [row for row in distinct.values() if row[0].label != "seed"]
    return msgspec.structs.replace(card, constants=Constants(), spread=Spread()), rows


def measured(timed: Timed) -> float:
    return float(np.exp(np.mean(np.log(timed.us) - np.log(timed.seed_us))))


def estimates(rows: Rows, start: Card, card: Card | None) -> list[Estimate]:
    families = sorted({timed.family for _, timed in rows})
    cards = {name: card or fit([timed for _, timed in rows if timed.family != name], start) for name in families}
    return [compare([""] * len(one.us), one.profiles, one.seed_profiles, cards[one.family]) for _, one in rows]


def summary(name: str, pairs: Sequence[tuple[float, Estimate]]) -> list[object]:
    """An error is the larger of the two ratios over the smaller, less 1."""
    truth, ratio, low, high = np.array([(real, guess.ratio, guess.low, guess.high) for real, guess in pairs]).T
    errors, flagged = np.maximum(ratio / truth, truth / ratio) - 1, ratio >= 1.3
    slow, near = truth >= 2, truth <= 1.1
    return [
        name,
        len(pairs),
        *(f"{error:.1%}" for error in np.percentile(errors, [50, 90])),
        f"{np.mean((low <= truth) & (truth <= high)):.1%}",
        f"{np.median(high / low):.2f}×",
        f"{flagged[slow].sum()} of {slow.sum()}",
        f"{flagged[near].sum()} of {near.sum()}",
    ]


HEADINGS = ["", "Kernels", "Median error", "90th percentile", "In range", "Range", "2×, flagged", "1.1×, flagged"]


@main.command()
@click.argument("file", type=Path)
@click.option("--card", type=Path)
def errors(file, card) -> None:
    start, rows = read(file)
    found = estimates(rows, start, card and read_card(card))
    groups: dict[str, list[tuple[float, Estimate]]] = {"all": [], OTHER_STYLE: []}
    right, tried = Counter(), Counter()
    for (kernel, timed), estimate in zip(rows, found, strict=True):
        for group in ("all", timed.family, *[OTHER_STYLE] * (kernel.label == OTHER_STYLE)):
            groups.setdefault(group, []).append((measured(timed), estimate))
        if (fault := all_faults().get(kernel.label)) and measured(timed) >= LEAST_SLOWDOWN:
            tried[fault.name] += 1
            right[fault.name] += bool(estimate.reasons) and estimate.reasons[0].hazard in fault.hazards
    print(f"{start.device}, Triton {start.triton}\n")
    table(HEADINGS, [summary(name, pairs) for name, pairs in groups.items() if pairs])
    named = [(name, count, right[name]) for name, count in tried.items()]
    table(["Speed fault", "Exercises", "Named first"], [*named, ("all", tried.total(), right.total())])


@main.command("fit")
@click.argument("files", type=Path, nargs=-1)
@click.argument("card", type=Path)
def fit_all(files, card) -> None:
    found = [read(file) for file in files]
    write_document(card, fit([timed for _, rows in found for _, timed in rows], found[0][0]))


@main.command()
def cost() -> None:
    """Each verdict is on the seed under a new name, so that nothing of it has been compiled."""
    rows, names = [], itertools.count()
    with Grader(Settings(Device.CPU, estimate=False)) as plain, Grader(Settings(Device.CPU, estimate=True)) as asked:
        for op in map(load_op, ("vector_add", "softmax_row", "matmul_2d")):

            def seconds(grader: Grader, op: Op = op) -> float:
                source, start = op.source.replace("_kernel", f"_kernel{next(names)}"), time.perf_counter()
                assert bool(grader.grade(Candidate(source.encode(), op, Task.DEBUG)).verdict.estimate) == (
                    grader is asked
                )
                return time.perf_counter() - start

            without, with_one = np.median([(seconds(plain), seconds(asked)) for _ in range(4)][1:], axis=0).tolist()
            rows.append((op.name, without, with_one, with_one - without))
    table(["Op", "Verdict, s", "With an estimate", "Added"], rows)


if __name__ == "__main__":
    main()
