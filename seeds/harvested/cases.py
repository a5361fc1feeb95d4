"""A harvested op in the grader's terms: each fixed launch is a case, whose tensors are the buffers that hold values."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from triton_mutate.base.views import View
from triton_mutate.search.cases import Case, Layout, Tensor
from triton_mutate.seeds.harvested.folder import FixedLaunch, Harvested, Leeway, Role, SavedBuffer
from triton_mutate.seeds.harvested.statement import contract, describe_launch
from triton_mutate.seeds.harvested.values import drawer
from triton_mutate.seeds.spec import Spec


@dataclass(frozen=True, eq=False, kw_only=True)
class LaunchCase(Case):
    """It has no sizes and no options, so nothing can vary it."""

    launch: FixedLaunch
    number: int  # from 1; 0 for the launch that is timed
    leeway: Leeway | None = None  # only for the launch that is timed

    @cached_property
    def outputs(self) -> list[SavedBuffer]:
        return [buffer for buffer in self.launch.buffers if buffer.role is not Role.INPUT]

    @property
    def is_magnified(self) -> bool:
        return any(buffer.scale > 1 for buffer in self.launch.buffers)

    def __str__(self) -> str:
        return f"{f'launch {self.number}' if self.number else 'the timed launch'}: {describe_launch(self.launch)}"


@dataclass(frozen=True, kw_only=True)
class LaunchSpec(Spec):
    """Its `launcher` is the kernel itself. It has no reference: the grader gives it an oracle, made of the seed."""

    harvested: Harvested
    launches: tuple[LaunchCase, ...]
    read: Callable[[str], bytes]  # a member of values.zip
    oracle: Any = field(default=None, compare=False)


def layout_of(buffer: SavedBuffer) -> Layout:
    return Layout(tuple(axis - len(buffer.shape) for axis in buffer.order))


def view_of(buffer: SavedBuffer, number: int) -> View:
    return View(number, buffer.dtype, 0, buffer.shape, layout_of(buffer).strides(buffer.shape))


def launch_case(
    launch: FixedLaunch, number: int, read: Callable[[str], bytes], leeway: Leeway | None = None
) -> LaunchCase:
    def tensors() -> dict[str, Tensor]:
        return {
            buffer.name: Tensor(
                buffer.shape, buffer.dtype, layout_of(buffer), drawer(buffer, partial(read, buffer.values or ""))
            )
            for buffer in launch.buffers
            if buffer.role is not Role.OUTPUT
        }

    return LaunchCase(tensors, (), (), launch=launch, number=number, leeway=leeway)


def spec_of(record: Harvested, read: Callable[[str], bytes]) -> LaunchSpec:
    cases = tuple(launch_case(launch, number, read) for number, launch in enumerate(record.launches, 1))
    return LaunchSpec(
        launcher=record.kernel,
        contract=contract(record),
        reference=_no_reference,
        cases=lambda tile: cases,
        timing=[launch_case(record.timing, 0, read, record.leeway)],
        family=record.origin.library,
        harvested=record,
        launches=cases,
        read=read,
    )


def _no_reference(*arguments: Any) -> Any:
    raise TypeError("a harvested op has no reference but its own kernel, which only the grader can run")
