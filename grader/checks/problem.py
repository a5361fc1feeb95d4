"""Draws a case's inputs, and works out what the launcher should return for them."""

from typing import Any

import numpy as np

from triton_mutate.base.errors import UsageError
from triton_mutate.base.views import View
from triton_mutate.grader.checks.comparison import Reference, extent
from triton_mutate.grader.verdict import Failure, Reason
from triton_mutate.ir.dtypes import is_float, widen
from triton_mutate.search.drawing import draw, input_views
from triton_mutate.seeds import Case, Spec
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.views import array_of, flags_of, input_allocation

_SMALL = 2**20


def sparse_inputs(case: Case) -> list[Allocation]:
    """Inputs for a case that is too large to draw. Only small integer tensors, which may be indices, get values."""
    rng = np.random.default_rng(0)
    return [
        input_allocation(
            name, view, None if is_float(np.dtype(view.dtype)) or view.numel > _SMALL else draw(tensor, rng)
        )
        for (name, tensor), view in zip(case.tensors.items(), input_views(case), strict=True)
    ]


class Problem:
    """One draw of a case's inputs, with the answers."""

    def __init__(self, spec: Spec, case: Case, rng: np.random.Generator) -> None:
        self.inputs: list[Allocation] = []
        arguments: dict[str, Any] = dict(case.arguments)
        for (name, tensor), view in zip(case.tensors.items(), input_views(case), strict=True):
            values = draw(tensor, rng)
            self.inputs.append(input_allocation(name, view, values))
            exact = widen(values).astype(np.float64) if is_float(values.dtype) else values
            arguments[name] = np.broadcast_to(exact, tensor.shape)
        with np.errstate(all="ignore"):
            try:
                expected = spec.reference(*arguments.values())
            except Exception as error:
                raise UsageError(f"the op's reference fails on {case}: {type(error).__name__}: {error}") from error
            dtype = next(iter(case.tensors.values())).dtype
            self.references = [
                Reference(output, dtype) for output in (expected if isinstance(expected, tuple) else [expected])
            ]

    def check(self, outputs: tuple[View, ...], memory: list[Allocation]) -> None:
        """Raise a `Failure` unless these are the right outputs."""
        if len(outputs) != len(self.references):
            message = f"the launcher returns {len(outputs)} tensors, and should return {len(self.references)}"
            raise Failure(Reason.WRONG_VALUES, message)
        for number, (view, reference) in enumerate(zip(outputs, self.references, strict=True)):
            name = "the output" if len(outputs) == 1 else f"output {number}"
            found, wanted = (
                f"{dtype}{list(shape)}"
                for dtype, shape in ((view.dtype, view.shape), (reference.dtype, reference.value.shape))
            )
            if found != wanted:
                raise Failure(Reason.WRONG_VALUES, f"{name} is {found}, and should be {wanted}")
            allocation = memory[view.buffer]
            if (
                allocation.written is not None
                and (unwritten := ~flags_of(allocation, allocation.written, view).all(-1)).any()
            ):
                raise Failure(Reason.UNINITIALIZED, f"nothing writes {name} {extent(np.atleast_1d(unwritten))}")
            values = array_of(allocation, view)
            reference.check(name, values)
            if allocation.read_only:
                raise Failure(Reason.WRONG_VALUES, f"{name} is a view of {allocation.name}, and should be a new tensor")
            if reference.contiguous and not values.flags.c_contiguous:
                raise Failure(Reason.WRONG_VALUES, f"{name} has strides {view.strides}, and should be contiguous")
