"""The definition of an op: its written contract, its reference and the cases that test it."""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from triton_mutate.search.cases import Case

EPSILON = 2.0**-23  # of fp32


@dataclass(frozen=True)
class Expected:
    """One output, and how far an honest kernel may stray from it beyond the rounding of the output itself."""

    value: np.ndarray
    slack: np.ndarray | float = 0.0  # absolute error of fp32 arithmetic, per element
    dtype: str | None = None  # by default, that of the first argument
    contiguous: bool = False  # whether the contract fixes its layout
    rounded_terms: np.ndarray | float = 0.0  # the size of any terms that may be rounded to the output's dtype


def summation_slack(magnitude: np.ndarray, length: int) -> np.ndarray:
    """The error of adding `length` terms in fp32, in any order, whose absolute values add up to `magnitude`.

    Errors add like a random walk. The factor is about four times what a serial sum of positive terms shows.
    """
    return EPSILON * (2 + math.sqrt(length) / 2) * magnitude


class Host(enum.Flag):
    """What a launcher may do to data with torch."""

    NOTHING = 0
    COPY = enum.auto()
    SUM = enum.auto()

    @property
    def rule(self) -> str:
        allowed = "allocate, fill and view tensors"
        if Host.COPY in self:
            allowed = "allocate, fill, view, copy, pad and cast tensors"
        if Host.SUM in self:
            allowed += ", add up a kernel's partial results with `sum`"
        return (
            f"The launcher may {allowed}, and compute whatever depends on no input's values. "
            "All other work happens in Triton kernels. It may not read values on the host, change its inputs, "
            "or rely on what a kernel computed in an earlier call."
        )


@dataclass(frozen=True)
class Spec:
    """Everything that the grader knows about an op. Each `spec.py` names one `SPEC`."""

    launcher: str
    contract: str  # its first line is the op's summary
    reference: Callable[..., Expected | tuple[Expected, ...]]  # takes the arguments, with floats as float64 arrays
    cases: Callable[[int], Sequence[Case]]  # given the candidate's longest tile side; cheapest first
    timing: Sequence[Case]
    limits: Sequence[Case] = ()  # the contract's largest sizes; too large to simulate whole
    sweep: Sequence[Case] = ()  # sizes that vary from call to call in real use; for `recompile` tasks
    family: str | None = None  # ops whose seeds are alike; a dataset keeps each family within one split
    host: Host = Host.COPY
    gemm: Callable[..., Case | None] | None = None  # from M, N, K, a dtype and two layouts, if the contract has them
    torch_equivalent: Callable[..., Any] | None = None  # takes the torch module, then the arguments; for benchmarks
