"""Times kernels on the GPU at hand, with the profile of each, and makes a card of that."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from importlib import metadata

import msgspec

from triton_mutate.base.errors import UsageError
from triton_mutate.capture.target import Target
from triton_mutate.grader.batch.pool import Pool
from triton_mutate.grader.card import Card, DataSheet, shipped_card
from triton_mutate.grader.estimate.fit import Timed, fit
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.grade import Progress, Result
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.calibration.retuning import retuned
from triton_mutate.mutator.exercises.proof import drafts_of
from triton_mutate.seeds import Op, load_op, op_names

LEAST_KERNELS = 50
_IN_A_ROW = 12  # kernels of one op, which a worker grades faster since it remembers the seed


@dataclass(frozen=True)
class Kernel:
    op: Op
    code: str
    label: str  # "seed", "retuned", or the name of a speed fault


def kernels_of(op: Op, versions: int, rng: random.Random, faults: int | None = None) -> list[Kernel]:
    """The seed, its speed mutants or so many of them, and so many retuned versions."""
    mutants = [Kernel(op, draft.code, draft.mutants[0].fault.name) for draft in drafts_of(op, Task.OPTIMIZE)]
    return [
        Kernel(op, op.source, "seed"),
        *(mutants if faults is None else rng.sample(mutants, min(faults, len(mutants)))),
        *(Kernel(op, code, "retuned") for code in retuned(op.source, versions, rng)),
    ]


def timing_pool(settings: Settings, jobs: int | None = None) -> Pool:
    return Pool(replace(settings, device=Device.CUDA, estimate=True, card=None), jobs)


def time_kernels(pool: Pool, kernels: Sequence[Kernel]) -> Iterator[tuple[Kernel, Result]]:
    """In no order. The grader times only what it has found to be right."""
    by_op: dict[Op, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        by_op[kernel.op].append(kernel)
    rows = [some[first : first + _IN_A_ROW] for some in by_op.values() for first in range(0, len(some), _IN_A_ROW)]
    rows.sort(key=lambda row: "dot(" not in row[0].code)  # these take longest to compile

    def grade(row: list[Kernel]) -> list[tuple[Kernel, Result]]:
        return [(one, pool.submit(Candidate(one.code.encode(), one.op, Task.DEBUG)).result()) for one in row]

    threads = ThreadPoolExecutor(pool.width)
    try:
        for done in as_completed([threads.submit(grade, row) for row in rows]):
            yield from done.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def beside_their_seeds(results: Sequence[tuple[Kernel, Result]]) -> list[tuple[Kernel, Timed]]:
    seeds = {kernel.op: result.profiles for kernel, result in results if kernel.label == "seed"}
    timed = []
    for kernel, result in results:
        if (speed := result.verdict.speed) and result.profiles and (seed := seeds.get(kernel.op)):
            us, seed_us = zip(*((shape.candidate_us, shape.seed_us) for shape in speed.shapes), strict=True)
            timed.append((kernel, Timed(kernel.op.family, result.profiles, seed, us, seed_us)))
    return timed


def uncalibrated(target: Target) -> Card:
    return msgspec.structs.replace(
        shipped_card(),
        device=target.device,
        target=target.name,
        sheet=DataSheet.of(target),
        triton=metadata.version("triton"),
        kernels=0,
    )


def calibrate(pool: Pool, per_op: int, progress: Progress) -> tuple[Card, list[Timed]]:
    assert pool.gpu_target
    rng, faults = random.Random(0), (per_op - 1) // 2
    ops = [op for op in map(load_op, op_names()) if op.spec.runs_on(pool.gpu_target.name)]
    kernels = [kernel for op in ops for kernel in kernels_of(op, per_op - 1 - faults, rng, faults)]
    results = []
    for pair in time_kernels(pool, kernels):
        results.append(pair)
        progress(len(results) / len(kernels))
    timed = [one for _, one in beside_their_seeds(results)]
    if len(timed) < LEAST_KERNELS:
        why = next((result.verdict.message for _, result in results if not result.profiles), "too few were asked for")
        raise UsageError(f"only {len(timed)} kernels could be timed, and a fit needs {LEAST_KERNELS}: {why}")
    return fit(timed, uncalibrated(pool.gpu_target)), timed
