"""How a variant's contract differs from its op's. It is plain data, so any file may carry it with no trust."""

import enum
from typing import Annotated, Literal

import msgspec

VERSION = 1
Name = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]{0,63}\Z")]
Constant = Annotated[float, msgspec.Meta(ge=-1024, le=1024)]


class _Data(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A field that this release does not know would change the contract, so it is refused."""


class Input(_Data, frozen=True):
    """What the op gets for one of its parameters: an argument, perhaps changed in ways that lose nothing."""

    name: Name  # of the variant's argument
    axes: tuple[int, ...] = ()  # the op gets `argument.permute(*axes)`
    negated: bool = False
    halved: bool = False  # rounded to fp16

    @property
    def is_changed(self) -> bool:
        return bool(self.axes or self.negated or self.halved)


class Action(enum.StrEnum):
    """None of these saturates. A clamp would hide from the op's cases the very errors that they were made to show."""

    SCALE = "scale"
    SHIFT = "shift"
    LEAK = "leak"  # scales the negative elements only


class Step(_Data, frozen=True):
    """One operation on each element of the op's first result, with a constant or an argument of its own."""

    action: Action
    constant: Constant = 0.0
    argument: Name | None = None
    is_tensor: bool = False  # the argument has the result's shape


class Variation(_Data, frozen=True):
    version: Literal[1]
    launcher: Name
    parameters: tuple[Name, ...]
    inputs: tuple[Input, ...]  # in the order of the op's own parameters
    steps: Annotated[tuple[Step, ...], msgspec.Meta(max_length=4)] = ()
    transposed: bool = False  # the first result is
    dtype: Literal["float32", "float16", "bfloat16", "int32", "int64"] | None = None  # of the first result
    no_copies: bool = False  # the launcher may not copy with torch

    @property
    def changes_result(self) -> bool:
        return bool(self.steps or self.dtype)

    @property
    def meaning(self) -> tuple[object, ...]:
        """The same for two variations if renaming and reordering turns an answer to one into an answer to the other."""
        inputs = tuple((given.axes, given.negated, given.halved) for given in self.inputs)
        steps = tuple((step.action, step.constant, step.is_tensor) for step in self.steps)
        return inputs, steps, self.transposed, self.dtype

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()
