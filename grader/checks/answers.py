"""The answers to one fixed launch on some values, and how a student's copy of a harvested op stores them."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from triton_mutate.base.errors import UsageError
from triton_mutate.base.views import View
from triton_mutate.grader.checks.comparison import Reference, extent
from triton_mutate.grader.checks.problem import Problem
from triton_mutate.grader.verdict import Failure, Reason
from triton_mutate.ir.dtypes import is_float, widen
from triton_mutate.search.drawing import draw, input_views
from triton_mutate.seeds import Expected
from triton_mutate.seeds.harvested.cases import LaunchCase
from triton_mutate.simulator.memory import Allocation
from triton_mutate.simulator.views import array_of, flags_of, input_allocation


def usual_values(case: LaunchCase) -> np.random.Generator:
    return np.random.default_rng(case.launch.nbytes)


class Answers(Problem):
    original: object = None  # the original's IR and arguments, if they are known
    lines: set[int]  # and the lines that were compiled into it
    unused: list[np.ndarray | None]  # of each output: the elements that hold nothing, before and after

    def __init__(self, case: LaunchCase, rng: np.random.Generator) -> None:
        views = dict(zip(case.tensors, input_views(case), strict=True))
        given = {name: input_allocation(name, views[name], draw(tensor, rng)) for name, tensor in case.tensors.items()}
        names = [buffer.name for buffer in case.outputs]
        self.inputs, self.names = list(given.values()), [f"`{name}`" for name in names]
        self.before = [array_of(given[name], views[name]) if name in given else None for name in names]

    def check(self, outputs: tuple[View, ...], memory: list[Allocation]) -> None:
        self._require_written(outputs, memory)
        self.check_values([array_of(memory[view.buffer], view) for view in outputs])

    def check_values(self, outputs: Sequence[np.ndarray]) -> None:
        for number, got in enumerate(outputs):
            self._compare(number, got)
            if (unused := self.unused[number]) is not None and (strays := unused & ~np.isnan(widen(got))).any():
                message = f"{self.names[number]} is written {extent(strays)}, which the original leaves alone"
                raise Failure(Reason.WRONG_VALUES, message)

    def _compare(self, number: int, got: np.ndarray) -> None:
        self.references[number].check(self.names[number], got)

    def _require_written(self, outputs: tuple[View, ...], memory: list[Allocation]) -> None:
        for name, view in zip(self.names, outputs, strict=True):
            allocation = memory[view.buffer]
            if allocation.written is not None and (
                (unwritten := ~flags_of(allocation, allocation.written, view).all(-1)).any()
            ):
                raise Failure(Reason.UNINITIALIZED, f"nothing writes {name} {extent(np.atleast_1d(unwritten))}")

    @staticmethod
    def _references(expected: Sequence[Expected]) -> list[Reference]:
        return [Reference(output, "") for output in expected]


class StoredAnswers(Answers):
    """For the usual values. They come with the inputs, since another NumPy may draw other ones."""

    def __init__(self, case: LaunchCase, read: Callable[[str], bytes]) -> None:
        super().__init__(case, usual_values(case))

        def array(name: str, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
            if len(content := read(f"{case.number}-{name}")) != math.prod(shape) * np.dtype(dtype).itemsize:
                raise UsageError(f"the op's stored answers to launch {case.number} are damaged")
            return np.frombuffer(content, dtype).reshape(shape)

        for number, given in enumerate(self.inputs):
            given.data[...] = array(f"input{number}", "uint8", given.data.shape)
        expected, self.unused = [], []
        for number, buffer in enumerate(case.outputs):
            value = array(f"value{number}", buffer.dtype, buffer.shape)
            slack, most, together, unused = array(f"error{number}", "float32", (4, *buffer.shape)).astype(np.float64)
            if is_float(value.dtype):
                expected.append(Expected(widen(value).astype(np.float64), slack, buffer.dtype, False, most, together))
            else:
                expected.append(Expected(value, slack if slack.any() else 0, buffer.dtype))
            self.unused.append(unused > 0 if unused.any() else None)
        self.references = self._references(expected)


def stored_form(case: LaunchCase, answers: Answers, expected: Sequence[Expected]) -> Iterator[tuple[str, bytes]]:
    """The members of values.zip that `StoredAnswers` reads."""
    for number, given in enumerate(answers.inputs):
        yield f"{case.number}-input{number}", given.data.tobytes()
    for number, (output, unused) in enumerate(zip(expected, answers.unused, strict=True)):
        parts = output.slack, output.rounded_terms, output.typical_terms, unused
        errors = [np.broadcast_to(0 if part is None else part, output.value.shape) for part in parts]
        yield f"{case.number}-value{number}", output.value.astype(str(output.dtype)).tobytes()
        with np.errstate(over="ignore"):
            yield f"{case.number}-error{number}", np.array(errors, np.float32).tobytes()
