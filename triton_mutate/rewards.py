"""Reward functions for TRL and verl, on the rows that `mutate export` writes. docs/training.md gives the scale."""

import itertools
import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from triton_mutate import api
from triton_mutate.api import Outcome, Verdict
from triton_mutate.grader.batch.pool import default_workers
from triton_mutate.grader.formats.ground_truth import GroundTruth
from triton_mutate.seeds import Op, load_op

WRONG, CORRECT, PASSED, MOST_FOR_SPEED = 0.0, 0.5, 1.0, 0.5
_VERL_PROCESSES = 8  # verl's default number of reward workers, each of which has a pool of ours
_probes = itertools.count(1)


def score(verdict: Verdict, estimates: bool = False) -> float:
    """A reply that cannot be judged earns what a wrong one does, since a reply can bring that about.

    With `estimates`, the slow end of an estimate's range stands in for a measurement that is missing.
    """
    ratio, has_passed = verdict.speed.ratio if verdict.speed else None, verdict.verdict is Outcome.PASS
    if estimates and verdict.estimate and verdict.task and verdict.verdict is Outcome.UNVERIFIED:
        ratio = verdict.estimate.high
        has_passed = ratio <= verdict.task.speed_limit and not verdict.untouched
    if has_passed:
        faster = -math.log2(ratio / 0.95) if ratio else 0.0  # beyond what noise could give
        return PASSED + MOST_FOR_SPEED * min(max(faster, 0.0), 1.0)
    return CORRECT if verdict.correct and not verdict.untouched else WRONG


def trl_reward(completions: Sequence[Any], ground_truth: Sequence[str], **columns: Any) -> list[float]:
    """For `GRPOTrainer(reward_funcs=trl_reward)`, with a dataset in the `trl` format."""
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # as torchrun and accelerate set it
    return [score(verdict, estimates=True) for verdict in _grade(completions, ground_truth, processes)]


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **kwargs: Any
) -> dict[str, float]:
    """For verl, with a dataset in the `verl` format."""
    (verdict,) = _grade([solution_str], [ground_truth], _VERL_PROCESSES)
    return {
        "score": score(verdict, estimates=True),
        "passed": float(verdict.verdict is Outcome.PASS),
        "correct": float(verdict.correct),
        "judged": float(verdict.correct or verdict.verdict is Outcome.FAIL),
    }


def _grade(completions: Sequence[Any], truths: Sequence[str], processes: int) -> list[Verdict]:
    """Raises if the grader cannot work, so that training does not go on with rewards that mean nothing.

    The op's own seed shows whether an `error` is the grader's, or something that one reply brings about.
    """
    settings, jobs = _settings(), _jobs(processes)
    candidates = [_candidate(completion, truth) for completion, truth in zip(completions, truths, strict=True)]
    verdicts = api.grade_all(candidates, settings, jobs)
    failed = [index for index, verdict in enumerate(verdicts) if verdict.verdict is Outcome.ERROR]
    ops = {candidates[index].op for index in failed}
    for verdict in api.grade_all(map(_fresh_seed, ops), settings, jobs):
        if not verdict.correct:
            raise api.InternalError(f"no reward can be given, since the seed of {verdict.op} gets: {verdict.message}")
    for index, verdict in zip(
        failed, api.grade_all([candidates[index] for index in failed], settings, jobs), strict=True
    ):
        verdicts[index] = verdict
        if verdict.verdict is Outcome.ERROR:
            warnings.warn(f"a reply earns nothing, since twice {verdict.message}", stacklevel=1)
    return verdicts


def _fresh_seed(op: Op) -> api.Candidate:
    """On lines where it has not been lately, so that no worker remembers its compilation."""
    op = op if op.source else load_op("relu")  # an op that has only a spec
    return api.Candidate(b"\n" * (next(_probes) % 10_000) + op.source.encode(), op, api.Task.DEBUG)


def _settings() -> api.Settings:
    """The CPU by default: a GPU that is busy training gives poor timings, and has no memory to spare."""
    device = _choice("TRITON_MUTATE_DEVICE", ("cpu", "cuda", "auto"))
    estimate = None if _is_set("TRITON_MUTATE_ESTIMATES") else False  # verdicts carry none unless that is set
    return api.Settings(api.Device(device), trusted=_is_set("TRITON_MUTATE_TRUSTED"), estimate=estimate)


def _is_set(variable: str) -> bool:
    return _choice(variable, ("0", "false", "no", "1", "true", "yes")) in ("1", "true", "yes")


def _choice(variable: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    value = os.environ.get(variable, "").strip().lower() or choices[0]
    if value not in choices:
        raise api.UsageError(f"{variable} is {value!r}; write one of {', '.join(choices)}")
    return value


def _jobs(processes: int) -> int:
    value = os.environ.get("TRITON_MUTATE_JOBS", "").strip()
    if value and not (value.isdecimal() and int(value)):
        raise api.UsageError(f"TRITON_MUTATE_JOBS is {value!r}; write a whole number from 1")
    return int(value) if value else default_workers(processes)


def _candidate(completion: Any, truth: str) -> api.Candidate:
    candidate = GroundTruth.parse(truth).candidate(completion)
    if candidate.note:
        warnings.warn(f"a reply is {candidate.note}", stacklevel=1)
    if candidate.handed_out or candidate.task not in (api.Task.OPTIMIZE, api.Task.RECOMPILE):
        return candidate
    return replace(candidate, handed_out=_possible_exercises(candidate.op, candidate.task))


@cache
def _possible_exercises(op: Op, task: api.Task) -> tuple[bytes, ...]:
    """For a row of version 1, which does not hold its exercise."""
    from triton_mutate.mutator.exercises.proof import drafts_of

    return tuple(draft.candidate.source for draft in drafts_of(op, task))
