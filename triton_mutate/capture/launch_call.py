"""A launch's grid, options and arguments as data. Reading it needs neither torch nor Triton."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from triton_mutate.base.views import ITEM_SIZES, Count, Counts, View


class TensorArgument(msgspec.Struct, frozen=True, tag="tensor"):
    buffer: Count
    dtype: str
    offset: Count
    shape: Counts
    strides: Counts
    seen_as: str | None = None  # Triton's dtype, if `triton.reinterpret` gave it another

    @property
    def view(self) -> View:
        return View(self.buffer, self.dtype, self.offset, self.shape, self.strides)


class DescriptorArgument(msgspec.Struct, frozen=True, tag="descriptor"):
    base: TensorArgument
    shape: Counts
    strides: Counts
    block_shape: Counts
    padding: str


class TupleArgument(msgspec.Struct, frozen=True, tag="tuple"):
    items: "tuple[SavedArgument, ...]"


class ValueArgument(msgspec.Struct, frozen=True, tag="value"):
    value: bool | int | float | str | None


class NonFiniteArgument(msgspec.Struct, frozen=True, tag="float"):
    value: Literal["inf", "-inf", "nan"]


class DtypeArgument(msgspec.Struct, frozen=True, tag="dtype"):
    name: str  # Triton's, such as "bf16"


class GlobalArgument(msgspec.Struct, frozen=True, tag="global"):
    """Anything else that JSON cannot hold, such as a function, has a name in the source."""

    name: str


SavedArgument = (
    TensorArgument
    | DescriptorArgument
    | TupleArgument
    | ValueArgument
    | NonFiniteArgument
    | DtypeArgument
    | GlobalArgument
)


class LaunchCall(msgspec.Struct, frozen=True):
    """The contents of launch.json."""

    version: int
    kernel: str  # its name in the source
    target: str
    grid: tuple[Count, Count, Count]
    options: dict[str, bool | int]
    arguments: dict[str, SavedArgument]

    def leaves(self) -> Iterator[tuple[str, SavedArgument]]:
        """Its arguments with their names, and tuples taken apart."""
        pending = list(self.arguments.items())[::-1]
        while pending:
            name, argument = pending.pop()
            if isinstance(argument, TupleArgument):
                pending += [(f"{name}_{index}", item) for index, item in enumerate(argument.items)][::-1]
            else:
                yield name, argument

    def tensors(self) -> Iterator[tuple[str, TensorArgument]]:
        for name, argument in self.leaves():
            if isinstance(argument, TensorArgument | DescriptorArgument):
                yield name, argument if isinstance(argument, TensorArgument) else argument.base

    def check_views(self, sizes: Sequence[int]) -> None:
        """Raises `ValueError` unless every tensor lies within buffers of so many bytes."""
        for view in (tensor.view for _, tensor in self.tensors()):
            is_valid = view.dtype in ITEM_SIZES and len(view.shape) == len(view.strides) and view.buffer < len(sizes)
            if not is_valid or view.end > sizes[view.buffer]:
                raise ValueError("a tensor does not lie in its buffer")
