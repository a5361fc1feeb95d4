"""Adds observers to the launches of a run, and notes what its kernels are like."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from triton_mutate.live.launch import LiveLaunch
from triton_mutate.mutator.harness.runs import LaunchLog
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.observer import Observer

SMALL_WORK = 2**16  # elements, as far as a call's sizes tell


@dataclass
class Sighting:
    """Of the kernels that were launched meanwhile."""

    tiles: set[int] = field(default_factory=set)
    has_products: bool = False
    has_thin_tile: bool = False  # a tile that was loaded had a side of 1


@contextlib.contextmanager
def watching(log: LaunchLog, *observers: Observer) -> Iterator[Sighting]:
    usual, sighting = log.carry_out, Sighting()

    def carry_out(launch: LiveLaunch, options: RunOptions) -> None:
        __tracebackhide__ = True
        module = launch.executable.module
        sighting.tiles |= module.sides
        sighting.has_products |= any(op.name.startswith("tt.dot") for op in module.ops)
        sighting.has_thin_tile |= any(op.name == "tt.load" and 1 in op.types[-1].shape for op in module.ops)
        usual(launch, replace(options, observers=[*observers, *options.observers]))

    log.carry_out = carry_out
    try:
        yield sighting
    finally:
        log.carry_out = usual
