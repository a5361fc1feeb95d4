"""The sandboxed worker's part for a harvested op: it compiles a candidate's kernel for each fixed launch."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
import triton

from triton_mutate.base.views import ITEM_SIZES, Argument, Descriptor, View
from triton_mutate.capture import replay
from triton_mutate.capture.trace import Kernel, Launch
from triton_mutate.grader.sandbox.loader import load_module
from triton_mutate.grader.sandbox.protocol import Invoke, Load
from triton_mutate.grader.sandbox.recorder import Recorder
from triton_mutate.grader.sandbox.tensors import ValuelessTensors


@dataclass(frozen=True)
class _Pointer:
    """As much of a tensor as Triton looks at."""

    view: View
    dtype: Any

    def data_ptr(self) -> int:
        return self.view.offset * ITEM_SIZES[self.view.dtype]


class _Tensors(ValuelessTensors):
    def pointee(self, value: Any, position: int) -> Any:
        return value if isinstance(value, _Pointer) else super().pointee(value, position)


class KernelRecorder(Recorder):
    def __init__(self, load: Load) -> None:
        super().__init__(load, _Tensors)
        self._module: ModuleType | None = None
        self._launched: list[Launch] | None = None  # None while the source is imported

    def reload(self, load: Load) -> None:
        """Go on with another source. That is only for the mutants of one op, which need no guard from each other."""
        self._load, self._module, self._launched, self._has_launched = load, None, None, False

    def traces(self, request: Invoke) -> Iterator[Launch]:
        call, name = json.loads(request.launch or b""), self._load.launcher
        if not self._module:
            with self._tape, self._tensors:
                self._module = load_module(self._load.source, name, lambda: self._has_launched, lambda tree: tree)
        if (kernel := getattr(self._module, name, None)) is None:
            raise NameError(f"the file defines no kernel called `{name}`")
        if not isinstance(kernel, triton.runtime.JITFunction):
            raise TypeError(f"`{name}` must have `@triton.jit` and no other decorator, since its launches are fixed")
        self._over_limit = {excess.kernel: excess for excess in request.over_limit}
        self._launched = []
        triton.set_allocator(lambda size, alignment, stream: None)
        kernel[tuple(call["grid"])](**call["options"] | replay.arguments_of(call, self._module, _pointer))
        yield from self._launched[-1:]

    def launch(self, kernel: Kernel, grid: Sequence[Any], arguments: list[Any]) -> None:
        if self._launched is None:  # by a self-test
            return super().launch(kernel, grid, arguments)
        self._launched.append(Launch(kernel, (1, 1, 1), tuple(map(_described, arguments))))


def _pointer(buffer: int, dtype: str, offset: int, shape: list[int], strides: list[int], seen_as: str | None) -> Any:
    view = View(buffer, dtype, offset, tuple(shape), tuple(strides))
    return _Pointer(view, triton.language.dtype(seen_as) if seen_as else getattr(torch, dtype))


def _described(value: Any) -> Argument:
    if hasattr(value, "block_shape"):
        return Descriptor(value.base.view, tuple(value.shape), tuple(value.strides), value.padding == "nan")
    return value.view if isinstance(value, _Pointer) else int(value) if isinstance(value, bool) else value
