"""The trace: all that a launcher asked of the GPU, as plain data.

A trace comes from a process that ran the candidate's code, so nothing in it is believed. The types below bound each
field as it is decoded, and `validate` checks what the types cannot.
"""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from triton_mutate.base import limits
from triton_mutate.base.views import ITEM_SIZES, Argument, Count, Descriptor, Record, View

Text = Annotated[str, Meta(max_length=limits.MESSAGE_CHARACTERS)]
Line = Annotated[int, Meta(ge=1, le=limits.SOURCE_BYTES)] | None


def bounded(text: str) -> str:
    """Any text as a `Text`."""
    return text.encode(errors="replace").decode()[: limits.MESSAGE_CHARACTERS]


class Buffer(Record, frozen=True):
    nbytes: Count
    dtype: str
    line: Line = None  # where it was allocated
    kept: Count | None = None  # its index in the call before, if the launcher held on to it


class Options(Record, frozen=True):
    """The compiler's options that a launch may set."""

    num_warps: Annotated[int, Meta(ge=1, le=1024)]
    num_stages: Annotated[int, Meta(ge=0, le=1024)]
    num_ctas: Annotated[int, Meta(ge=1, le=16)]
    enable_fp_fusion: bool
    launch_cooperative_grid: bool
    maxnreg: Count | None = None
    launch_pdl: bool = False


class Kernel(Record, frozen=True):
    """One compilation. The IR carries no alignment facts, so that launches which differ only in those share it."""

    ir: Annotated[str, Meta(max_length=limits.IR_CHARACTERS)]
    options: Options
    divisible: tuple[Count, ...]  # the parameters that the compiler may take for multiples of 16
    key: Text  # Triton compiles again whenever this is new, even if the IR turns out the same


class Launch(Record, frozen=True):
    kernel: Kernel
    grid: tuple[Count, Count, Count]
    arguments: tuple[Argument, ...]  # one for each parameter of the IR
    line: Line = None
    trial: bool = False  # one of the autotuner's timing runs
    pointees: tuple[View, ...] = ()  # as in `Data`, for addresses that are passed as integers


class Fill(Record, frozen=True):
    target: View
    value: bool | int | float


class Data(Record, frozen=True, omit_defaults=True):
    """Values that the launcher computed from no input."""

    target: View
    content: bytes
    pointees: tuple[View, ...] = ()  # the buffers whose addresses are among the values, as the simulator has them


class Copy(Record, frozen=True):
    target: View
    source: View
    line: Line = None


class Sum(Record, frozen=True):
    """Adds `source` up along the axes where `target` has size 1."""

    target: View
    source: View
    line: Line = None


Step = Launch | Fill | Data | Copy | Sum


class Call(Record, frozen=True):
    """One call of the launcher. The first buffers hold its tensor arguments, in order."""

    buffers: Annotated[tuple[Buffer, ...], Meta(max_length=limits.STEPS)]
    steps: Annotated[tuple[Step, ...], Meta(max_length=limits.STEPS)]
    outputs: Annotated[tuple[View, ...], Meta(max_length=16)]

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]


class Config(Record, frozen=True):
    """The config that an autotuner chose: each setting's name, and its value as text."""

    settings: Annotated[tuple[tuple[Text, Text], ...], Meta(max_length=limits.CONFIGS)]


Configs = Annotated[tuple[Config, ...], Meta(max_length=limits.CONFIGS)]


def describe_configs(configs: Configs) -> str | None:
    parts = (", ".join(f"{name}={value}" for name, value in config.settings) for config in configs)
    return "; ".join(parts)[: limits.MESSAGE_CHARACTERS] or None


class Trace(Record, frozen=True):
    """Calls on the same tensors, with one choice of autotune configs. The autotuner tunes during the first.

    There are two, and a third if that differs from the second.
    """

    calls: Annotated[tuple[Call, ...], Meta(min_length=2, max_length=3)]
    choices: tuple[Count, ...]  # a config for each autotuner, in the order in which they first ran
    configs: Configs  # what was chosen, by those that had a choice
    tunings: tuple[Text, ...]  # the autotuners' keys: each new one is another run over all the configs
    decisions: tuple[
        tuple[Count, Count], ...
    ] = ()  # each place where the launcher's Python chose, with a choice it made

    @property
    def launches(self) -> list[Launch]:
        return [launch for call in self.calls for launch in call.launches]


def views(step: Step) -> Iterator[View]:
    if isinstance(step, Launch | Data):
        yield from step.pointees
    if isinstance(step, Launch):
        for argument in step.arguments:
            if isinstance(argument, View | Descriptor):
                yield argument if isinstance(argument, View) else argument.base
    else:
        yield step.target
        if isinstance(step, Copy | Sum):
            yield step.source


def validate(trace: Trace, inputs: list[View]) -> None:
    """Raise `ValueError` unless every view lies in its buffer and every step is well formed."""
    earlier: tuple[Buffer, ...] = ()
    for call in trace.calls:
        given = [(view.end, view.dtype) for view in inputs]
        _require(
            [(buffer.nbytes, buffer.dtype) for buffer in call.buffers[: len(inputs)]] == given, "the inputs changed"
        )
        for buffer in call.buffers:
            _require(buffer.dtype in ITEM_SIZES, "a buffer has an unknown dtype")
            if buffer.kept is not None:
                _require(len(inputs) <= buffer.kept < len(earlier), "a kept buffer does not exist")
                _require(earlier[buffer.kept].nbytes == buffer.nbytes, "a kept buffer changed size")
        for view in (*call.outputs, *(view for step in call.steps for view in views(step))):
            _require(view.dtype in ITEM_SIZES and len(view.shape) == len(view.strides), "a view is malformed")
            _require(view.buffer < len(call.buffers), "a view has no buffer")
            _require(view.end <= call.buffers[view.buffer].nbytes, "a view leaves its buffer")
            _require(view.numel <= 2**40, "a view is too large")
        for step in call.steps:
            _require(_is_well_formed(step), f"a {type(step).__name__.lower()} step is malformed")
        earlier = call.buffers


def _is_well_formed(step: Step) -> bool:
    match step:
        case Data(target, content, pointees):
            size = ITEM_SIZES[target.dtype]
            return len(content) == target.numel * size and (size == 8 or not pointees)
        case Copy(target, source):
            return target.shape == source.shape
        case Sum(target, source):
            return len(target.shape) == len(source.shape) and all(
                kept in (1, size) for kept, size in zip(target.shape, source.shape, strict=True)
            )
        case Launch(kernel, _, arguments):
            return all(index < len(arguments) for index in kernel.divisible)
    return True


def is_aligned(argument: Argument) -> bool:
    if isinstance(argument, View):
        return argument.offset * ITEM_SIZES[argument.dtype] % 16 == 0
    return isinstance(argument, int) and argument % 16 == 0


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)
