"""A launch's arguments, as the simulator takes them."""

from collections.abc import Sequence

import numpy as np

from triton_mutate.base.views import ITEM_SIZES, Argument, Descriptor, View
from triton_mutate.ir.dtypes import bits
from triton_mutate.ir.memory_effects import Use
from triton_mutate.ir.module import Type
from triton_mutate.simulator.kernel import Executable
from triton_mutate.simulator.memory import ADDRESS_BITS
from triton_mutate.simulator.ops.descriptors import descriptor
from triton_mutate.simulator.values import Pointers, Value


def bind(kernel: Executable, arguments: Sequence[Argument]) -> list[Value]:
    """A launch's arguments as the simulator's values. Buffer n is allocation n + 1, so that null points nowhere."""
    return [_value(kind, argument) for kind, argument in zip(kernel.module.entry.parameters, arguments, strict=True)]


def _value(kind: Type, argument: Argument) -> Value:
    def address(view: View) -> np.ndarray:
        return np.array([((view.buffer + 1) << ADDRESS_BITS) + view.offset * ITEM_SIZES[view.dtype]])

    match argument:
        case Descriptor(base, shape, strides, pads_with_nan):
            return descriptor(address(base), shape, strides, kind.dtype.itemsize, pads_with_nan)
        case View():
            return Pointers(address(argument))
        case None:
            return Pointers(np.zeros(1, np.int64))
    with np.errstate(all="ignore"):
        if kind.element == "bf16":  # Triton's launcher drops the low bits
            return (bits(np.array([argument], np.float32)) >> 16).astype(np.uint16).view(kind.dtype)
        return np.array([argument]).astype(kind.dtype)


def fits_parameters(kernel: Executable, arguments: Sequence[Argument]) -> bool:
    def fits(kind: Type, argument: Argument) -> bool:
        if kind.descriptor:
            return isinstance(argument, Descriptor) and len(argument.shape) == len(argument.strides) == len(kind.shape)
        return (
            isinstance(argument, View | None) if kind.pointer else isinstance(argument, int | float) and not kind.shape
        )

    parameters = kernel.module.entry.parameters
    return len(parameters) == len(arguments) and all(map(fits, parameters, arguments))


def is_repeatable(kernel: Executable, arguments: Sequence[Argument]) -> bool:
    """Whether running a launch twice is the same as running it once, since it reads nothing that it writes."""
    uses: dict[int, Use] = {}
    for argument, use in zip(arguments, kernel.parameter_uses, strict=True):
        if isinstance(argument, View | Descriptor):
            buffer = (argument if isinstance(argument, View) else argument.base).buffer
            uses[buffer] = uses.get(buffer, Use.NONE) | use
    return not kernel.stray_uses and all(use.is_repeatable for use in uses.values())
