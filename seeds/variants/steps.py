"""Carries an op's expected result, and the error that it may have, through a variant's steps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from triton_mutate.seeds.spec import EPSILON, Expected
from triton_mutate.seeds.variants.variation import Action, Step

# The values that a step's scalar takes. The first is its default, and the contract allows all between the extremes.
SCALARS = {
    Action.SCALE: (0.7, -1.3, 1.0, 0.0625, 16.0, -16.0),
    Action.SHIFT: (0.0, 0.3, -2.7, 1000.0, -1000.0),
    Action.LEAK: (0.2, 0.01, 1.0),
}
_LARGEST = float(np.finfo(np.float32).max)
_FLUSHED = 2.0**-124  # GPUs may flush a denormal intermediate to zero, before a step makes it larger


def after_steps(expected: Expected, steps: Sequence[Step], operands: Sequence[Any]) -> Expected:
    """A step multiplies the error that it is given by its slope, and adds the rounding of its operands and result."""
    value, slack, gain = expected.value, expected.slack, 1.0
    overflows = np.zeros(value.shape, bool)
    for step, operand in zip(steps, operands, strict=True):
        size = abs(value)
        slack = slack + EPSILON * size + _FLUSHED
        overflows = overflows | (size + slack > _LARGEST)
        if step.action is Action.SHIFT:
            value, slack = value + operand, slack + EPSILON * abs(operand)
        elif step.action is Action.SCALE:
            value, slack, gain = value * operand, (slack + EPSILON * size) * abs(operand), gain * abs(operand)
        else:
            slope = np.where(value < -slack, abs(operand), max(abs(operand), 1))
            value, slack = np.where(value < 0, value * operand, value), (slack + EPSILON * size) * slope
            gain = gain * max(abs(operand), 1)
    slack = np.where(np.isinf(expected.slack) | (overflows & (abs(value) <= _LARGEST)), np.inf, slack)
    typical = None if expected.typical_terms is None else expected.typical_terms * gain
    return replace(
        expected, value=value, slack=slack, rounded_terms=expected.rounded_terms * gain, typical_terms=typical
    )


def after_integer_steps(expected: Expected, steps: Sequence[Step], dtype: str) -> Expected:
    value, slack = np.asarray(expected.value, np.int64), expected.slack
    for step in steps:
        if step.action is Action.SCALE:
            value, slack = value * int(step.constant), slack * abs(step.constant)
        else:
            value = value + int(step.constant)
    return replace(expected, value=value.astype(dtype), slack=slack)
