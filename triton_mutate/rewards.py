"""Reward functions for TRL and verl, on the rows that `mutate export` writes. docs/training.md gives the scale."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from triton_mutate import api
from triton_mutate.api import Outcome, Verdict
from triton_mutate.grader.formats.ground_truth import GroundTruth
from triton_mutate.seeds import Op

WRONG, UNJUDGED, CORRECT, PASSED, MOST_FOR_SPEED = 0.0, 0.25, 0.5, 1.0, 0.5


def score(verdict: Verdict) -> float | None:
    """None if the grader could not judge."""
    if verdict.verdict is Outcome.PASS:
        faster = -math.log2(verdict.speed.ratio / 0.95) if verdict.speed else 0.0  # beyond what noise could give
        return PASSED + MOST_FOR_SPEED * min(max(faster, 0.0), 1.0)
    if verdict.correct:
        return WRONG if verdict.untouched else CORRECT
    return WRONG if verdict.verdict is Outcome.FAIL else None


def trl_reward(completions: Sequence[Any], ground_truth: Sequence[str], **columns: Any) -> list[float | None]:
    """For `GRPOTrainer(reward_funcs=trl_reward)`, with a dataset in the `trl` format."""
    return [score(verdict) for verdict in _grade(completions, ground_truth)]


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **kwargs: Any
) -> dict[str, float]:
    """For verl, with a dataset in the `verl` format. It has no way to say "no judgement", so see `judged`."""
    (verdict,) = _grade([solution_str], [ground_truth])
    earned = score(verdict)
    # A reply can make itself unverifiable, and must gain nothing by that. It cannot make the grader fail.
    fallback = UNJUDGED if verdict.verdict is Outcome.ERROR else WRONG
    return {
        "score": fallback if earned is None else earned,
        "passed": float(verdict.verdict is Outcome.PASS),
        "correct": float(verdict.correct),
        "judged": float(earned is not None),
    }


def _grade(completions: Sequence[Any], truths: Sequence[str]) -> list[Verdict]:
    candidates = [_candidate(completion, truth) for completion, truth in zip(completions, truths, strict=True)]
    # A GPU that is busy training gives poor timings, and has no memory to spare.
    return api.grade_all(candidates, api.Settings(api.Device(os.environ.get("TRITON_MUTATE_DEVICE", "cpu").lower())))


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
