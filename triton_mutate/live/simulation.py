"""Hands each launch of this process to the simulator."""

import linecache
import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
import triton.testing

from triton_mutate.base.errors import CannotSimulate
from triton_mutate.base.views import ITEM_SIZES, Argument, Descriptor, View
from triton_mutate.capture import torch_api
from triton_mutate.capture.arguments import describe, full_grid, view_of
from triton_mutate.capture.cuda import Gap, pretend_gpu
from triton_mutate.capture.hardware import hardware_of
from triton_mutate.capture.target import DEFAULT_TARGET, Target, grid_problem
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.launches import Tuning
from triton_mutate.capture.tuning import Chooser
from triton_mutate.live.tensors import RealTensors
from triton_mutate.simulator import messages
from triton_mutate.simulator.arguments import bind, is_repeatable
from triton_mutate.simulator.faults import Finding, KernelFault
from triton_mutate.simulator.frame import Hardware, RunOptions
from triton_mutate.simulator.kernel import Executable, load_executable
from triton_mutate.simulator.memory import ADDRESS_BITS, Allocation
from triton_mutate.simulator.views import flags_of

_FIRST_BUFFER = 16  # so that no real address, which a table of pointers may hold, looks like one of the simulator's


class LaunchFault(BaseException):
    """A kernel did something that it must not. `except Exception` must not hide it, so it is not one."""

    def __init__(self, finding: Finding, message: str) -> None:
        super().__init__(message)
        self.finding = finding


class Live:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.tensors = RealTensors()
        self.chooser = Chooser()
        self.whole_storage = False  # a view's bounds are those of its storage
        self.front_end = pretend_gpu(target, self, self.tensors, asserts=True)
        self.tensors.spread()
        _skip_benchmarks()

    @property
    def checks(self) -> bool:
        """Without them, kernels go on as they most likely would on a GPU, and fresh memory is zero."""
        return self.tensors.dirty

    @checks.setter
    def checks(self, wanted: bool) -> None:
        self.tensors.dirty = wanted

    def compiled(self, kernel: Kernel) -> None:
        pass

    def tune(self, tuning: Tuning) -> Any:
        return self.chooser.tune(tuning)

    def launch(self, kernel: Kernel, grid: Sequence[Any], arguments: list[Any]) -> None:
        __tracebackhide__ = True
        storages: dict[torch.UntypedStorage, int] = {}

        def view(tensor: torch.Tensor) -> View:
            return view_of(tensor, storages.setdefault(tensor.untyped_storage(), _FIRST_BUFFER + len(storages)))

        size = full_grid(grid)
        if problem := grid_problem(size):
            raise RuntimeError(f"Triton Error [CUDA]: {problem}")
        with torch_api.no_function_modes():
            described = [describe(each, view) for each in arguments]
        try:
            executable = load_executable(kernel.ir)
            if not (self.chooser.in_trial and is_repeatable(executable, described)):
                self._run(executable, size, described, storages, hardware_of(kernel.options, self.target))
        except (KernelFault, CannotSimulate) as stop:
            place = f"{stop.file}:{stop.line}: " if stop.line else ""
            text = "\n    " + linecache.getline(stop.file, stop.line).strip() if stop.file and stop.line else ""
            if isinstance(stop, KernelFault):
                message = f"{place}{stop.finding.kind}: {messages.describe(stop.finding)}{text}"
                raise LaunchFault(stop.finding, message) from None
            raise Gap(f"{place}{stop.message}{text}") from None

    def _run(
        self,
        kernel: Executable,
        grid: tuple[int, int, int],
        arguments: list[Argument],
        storages: dict[Any, int],
        hardware: Hardware,
    ) -> None:
        views: dict[int, dict[str, View]] = {}
        for name, each in zip(kernel.module.entry.names, arguments, strict=True):
            if isinstance(each, View | Descriptor):
                view = each if isinstance(each, View) else each.base
                views.setdefault(view.buffer, {})[name] = view
        relocations = []
        if kernel.makes_pointers:
            for storage in list(self.tensors.exposed):
                number = storages.setdefault(storage, _FIRST_BUFFER + len(storages))
                relocations.append((storage.data_ptr(), storage.nbytes(), (number + 1) << ADDRESS_BITS))
        allocations = {
            number + 1: self._allocation(storage, views.get(number, {})) for storage, number in storages.items()
        }
        options = RunOptions(checks=self.checks, hardware=hardware, prints=True, relocations=relocations)
        kernel.launch(grid, bind(kernel, arguments), allocations, options)

    def _allocation(self, storage: torch.UntypedStorage, views: dict[str, View]) -> Allocation:
        with torch_api.no_function_modes():
            data = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
        unit = (
            math.gcd(data.size, *(ITEM_SIZES[view.dtype] for view in views.values()))
            if views
            else math.gcd(data.size, 2)
        )
        first = next(iter(views.values()), None)
        name = " or ".join(f"`{each}`" for each in views) or "a tensor"
        allocation = Allocation(name, data, unit, view=first)
        if (
            self.checks
            and not self.whole_storage
            and not any(_spans_storage(view, data.size) for view in views.values())
            and views
        ):
            allocation.inside = allocation.new_flags(np.bool_)
            for view in views.values():
                flags_of(allocation, allocation.inside, view)[...] = True
        return allocation


def _spans_storage(view: View, nbytes: int) -> bool:
    """Whether a kernel may reach all of a view's storage. A view of one element is the way to pass a bare address."""
    return view.numel == 1 or math.prod(view.distinct_shape) * ITEM_SIZES[view.dtype] == nbytes


def _skip_benchmarks() -> None:
    """CPU time says nothing of a kernel's speed, so a timed function runs once and a sweep not at all."""

    def do_bench(fn: Callable[[], Any], *args: Any, quantiles: Sequence[float] | None = None, **kwargs: Any) -> Any:
        fn()
        return [math.nan] * len(quantiles) if quantiles and len(quantiles) > 1 else math.nan

    def skip(*args: Any, **kwargs: Any) -> None:
        print("A benchmark was skipped, since the simulator cannot time kernels.", file=sys.stderr)

    triton.testing.do_bench = triton.testing.do_bench_cudagraph = do_bench
    triton.testing.Mark.run = skip


@cache
def _start(target: Target) -> Live:
    return Live(target)


def simulate(target: Target | None = None) -> Live:
    """From now on, run this process's CUDA tensors on the CPU and its kernels on the simulator."""
    return _start(target or DEFAULT_TARGET)
