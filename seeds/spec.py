"""The definition of an op: its written contract, its reference and the cases that test it."""

import enum
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from triton_mutate.search.cases import Case, Coordinate
from triton_mutate.search.constants import Constants
from triton_mutate.search.domain import Domain
from triton_mutate.seeds.measured_slack import measured_slack

EPSILON = 2.0**-23  # of fp32
Array = TypeVar("Array", bound=Any)  # of NumPy or of torch


class _Unstated(float):
    """No slack was given, so it is measured."""


_UNSTATED = _Unstated()


@dataclass(frozen=True)
class Expected:
    """One output, and how far an honest kernel may stray from it beyond the rounding of the output itself.

    With no `slack`, it is measured by running the reference in fp32. Where it is infinite, anything passes.
    """

    value: np.ndarray
    slack: np.ndarray | float = _UNSTATED  # absolute error of fp32 arithmetic, per element
    dtype: str | None = None  # by default, that of the first argument
    contiguous: bool = False  # whether the contract fixes its layout
    rounded_terms: np.ndarray | float = 0.0  # the size of any terms that may be rounded to the output's dtype
    typical_terms: np.ndarray | None = None  # the same on average, where that is far less than at worst

    @property
    def lacks_slack(self) -> bool:
        return isinstance(self.slack, _Unstated) and self.value.dtype.kind == "f" and not np.any(self.rounded_terms)

    def __getitem__(self, key: Any) -> "Expected":
        """Some of its elements."""
        return self.mapped(lambda array: array[key])

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Expected":
        """With its elements picked or rearranged."""
        arrays = {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        shape = self.value.shape
        moved: dict[str, Any] = {name: function(np.broadcast_to(array, shape)) for name, array in arrays.items()}
        return replace(self, **moved)


@dataclass(frozen=True)
class PartialReference:
    """Part of the first output, for sizes that are too large to work out whole.

    Both functions take the arguments, with tensors whose elements are worked out when they are indexed.
    """

    shape: Callable[..., tuple[int, ...]]
    line: Callable[..., Expected]  # first takes an index: an integer for each axis, but an array for the last


def summation_slack(magnitude: Array, length: int) -> Array:
    """The error of adding `length` terms in fp32, in any order, whose absolute values add up to `magnitude`.

    Errors add like a random walk. The factor is about four times what a serial sum of positive terms shows.
    """
    return magnitude * (EPSILON * (2 + math.sqrt(length) / 2))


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
    limits: Sequence[Case] = ()  # the largest sizes that are always tried; too large to simulate whole
    sweep: Sequence[Case] = ()  # sizes that vary from call to call in real use; for `recompile` tasks
    family: str | None = None  # ops whose seeds are alike; a dataset keeps each family within one split
    host: Host = Host.COPY
    gemm: Callable[..., Case | None] | None = None  # from M, N, K, a dtype and two layouts, if the contract has them
    torch_equivalent: Callable[..., Any] | None = None  # takes the torch module, then the arguments; for benchmarks
    domain: Domain | None = None  # the contract, to draw more cases from; by default these cases at smaller sizes
    partial_reference: PartialReference | None = None  # without one, the largest sizes are checked only for bounds
    sharp: Mapping[Coordinate, Any] = field(default_factory=dict)  # options that leave next to no slack at any size
    past_fp32: Sequence[Case] = ()  # with whole numbers that fp32 cannot hold; only for code that may round them
    least_capability: int = 80  # of a GPU that has its dtypes
    reference_takes_case: bool = False  # as the keyword `case`, for the sake of its dtypes
    seed_constants: Constants = field(default_factory=Constants)  # set on loading: what the cases were made for

    def runs_on(self, target: str) -> bool:
        """Whether a target, such as "sm_86", has this op's dtypes."""
        return not target.startswith("sm_") or int(target.removeprefix("sm_")) >= self.least_capability

    def expected(self, case: Case, arguments: Sequence[Any]) -> list[Expected]:
        """Each output for one draw of a case, with its slack."""

        def outputs(arguments: Sequence[Any]) -> list[Expected]:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # from `torch.from_numpy`
                found = self.reference(*arguments, **({"case": case} if self.reference_takes_case else {}))
            listed = found if isinstance(found, tuple) else [found]
            return [replace(output, value=np.asarray(output.value)) for output in listed]

        found = outputs(arguments)
        if not any(output.lacks_slack for output in found):
            return found
        slacks = measured_slack(lambda nearby: [output.value for output in outputs(nearby)], arguments)
        return [replace(one, slack=slack) if one.lacks_slack else one for one, slack in zip(found, slacks, strict=True)]
