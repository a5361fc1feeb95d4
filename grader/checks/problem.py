"""Draws a case's inputs, and works out what the launcher should return for them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from triton_mutate.base.errors import UsageError
from triton_mutate.base.views import View
from triton_mutate.grader.checks.comparison import Reference, extent
from triton_mutate.grader.checks.lazy_memory import History, LazyTensor, Unknown, can_locate
from triton_mutate.grader.verdict import Failure, Reason
from triton_mutate.ir.dtypes import is_float, widen
from triton_mutate.search.drawing import draw, input_views
from triton_mutate.seeds import Case, Expected, Spec
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.views import array_of, flags_of, input_allocation, locate, offsets_of

_RANDOM_LINES = 2
_TERMS_PER_LINE = 2**15  # how much the reference may read for one line of a large output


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
                expected = spec.expected(case, list(arguments.values()))
            except Exception as error:
                raise UsageError(f"the op's reference fails on {case}: {type(error).__name__}: {error}") from error
            self.references = [_reference(output, case) for output in expected]

    def check(self, outputs: tuple[View, ...], memory: list[Allocation]) -> None:
        """Raise a `Failure` unless these are the right outputs."""
        if len(outputs) != len(self.references):
            message = f"the launcher returns {len(outputs)} tensors, and should return {len(self.references)}"
            raise Failure(Reason.WRONG_VALUES, message)
        for number, (view, reference) in enumerate(zip(outputs, self.references, strict=True)):
            name = "the output" if len(outputs) == 1 else f"output {number}"
            _require_form(name, view, reference.dtype, reference.value.shape)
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


class LargeProblem:
    """One draw of the inputs of a case that is too large to hold. Answers are worked out a line at a time."""

    def __init__(self, spec: Spec, case: Case, rng: np.random.Generator) -> None:
        pairs = zip(case.tensors.items(), input_views(case), strict=True)
        self.inputs = {name: LazyTensor(tensor, view, rng) for (name, tensor), view in pairs}
        self._arguments = [*(dict(case.arguments) | self.inputs).values()]
        self._parts, self._case, self._rng = spec.partial_reference, case, rng

    def check(self, outputs: tuple[View, ...], histories: list[History]) -> bool:
        """Raise a `Failure` if the first output is wrong where it is known. Returns whether any value was compared."""
        if not self._parts or not outputs or any(Unknown() in given.history.writes for given in self.inputs.values()):
            return False
        view, history = outputs[0], histories[outputs[0].buffer]
        name, shape = "the output" if len(outputs) == 1 else "output 0", self._parts.shape(*self._arguments)
        _require_form(name, view, np.dtype(view.dtype), shape)
        if view.buffer < len(self.inputs):
            raise Failure(Reason.WRONG_VALUES, f"{name} is a view of an input, and should be a new tensor")
        if not can_locate(view) or view.dtype != history.dtype.name:
            return False
        index, inside = locate(view, history.samples())
        for line in self._lines(index[:, inside], shape):
            where = (*line[:-1, 0].tolist(), line[-1])
            with np.errstate(all="ignore"):
                expected = self._parts.line(where, *self._arguments)
                reference = _reference(expected, self._case)
            _require_form(name, view, reference.dtype, shape)
            reference.check(name, history.read(offsets_of(view, line))[0], line)
        return bool(inside.any())

    def _lines(self, index: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        """Some of the indices, in groups that differ only along the last axis. The first and the last are there."""
        if not index.size:
            return
        rows = np.ravel_multi_index(tuple(index[:-1]), shape[:-1]) if len(shape) > 1 else np.zeros_like(index[0])
        most = max(_TERMS_PER_LINE * math.prod(shape) // max(math.prod(self._case.sizes), math.prod(shape)), 4)
        for row in {rows.min(), rows.max(), *self._rng.choice(rows, _RANDOM_LINES)}:
            line = index[:, rows == row]
            count = line.shape[1]
            yield line if count <= most else line[:, np.unique([0, count - 1, *self._rng.integers(count, size=most)])]


def _reference(expected: Expected, case: Case) -> Reference:
    tensors = list(case.tensors.values())
    factor, typical = max(tensor.error_growth for tensor in tensors), expected.typical_terms
    if typical is not None:
        expected = replace(expected, rounded_terms=expected.rounded_terms * factor, typical_terms=typical * factor)
    return Reference(replace(expected, slack=expected.slack * factor), tensors[0].dtype)


def _require_form(name: str, view: View, dtype: np.dtype, shape: Sequence[int]) -> None:
    if (found := f"{view.dtype}{list(view.shape)}") != (wanted := f"{dtype}{list(shape)}"):
        raise Failure(Reason.WRONG_VALUES, f"{name} is {found}, and should be {wanted}")
