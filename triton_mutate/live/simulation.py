"""Hands each launch of this process to the simulator."""

import contextlib
import math
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import triton.testing

from triton_mutate.base.errors import CannotSimulate
from triton_mutate.capture.arguments import full_grid
from triton_mutate.capture.cuda import Gap, pretend_gpu
from triton_mutate.capture.hardware import hardware_of
from triton_mutate.capture.saved_launch import MEMORY_BYTES
from triton_mutate.capture.target import DEFAULT_TARGET, Target
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.dynamo import Compiling
from triton_mutate.capture.triton_api.errors import SKIPPED_BY_TUNER
from triton_mutate.capture.triton_api.inductor import capture_inductor_kernels
from triton_mutate.capture.triton_api.interpreter import disable_interpreter, interpreter_is_wanted
from triton_mutate.capture.triton_api.launches import Tuning
from triton_mutate.capture.triton_api.lowering import CompilerCache
from triton_mutate.capture.tuning import Chooser
from triton_mutate.live.accepting import Baseline, Tolerance, acceptance, has_comments
from triton_mutate.live.account import Account
from triton_mutate.live.children import Children
from triton_mutate.live.configs import Rehearsal, describe_config, pattern_of
from triton_mutate.live.launch import LiveLaunch, prepare_launch
from triton_mutate.live.progress import Progress
from triton_mutate.live.reporting import Reproducers, located, report_fault
from triton_mutate.live.resources import Resources
from triton_mutate.live.tensors import RealTensors
from triton_mutate.live.unwritten import unwritten_cause
from triton_mutate.live.watching import Watcher
from triton_mutate.simulator.faults import Finding, KernelFault
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.observer import Observer


class LaunchFault(BaseException):
    """A kernel did something that it must not. `except Exception` must not hide it, so it is not one."""

    def __init__(self, finding: Finding, message: str) -> None:
        super().__init__(message)
        self.finding = finding

    def __reduce__(self) -> tuple[Any, ...]:
        return LaunchFault, (self.finding, str(self))


class _Tensors(RealTensors):
    def _admit(self, tensor: torch.Tensor) -> bool:
        """Code that was written for Triton's interpreter gives kernels CPU tensors."""
        return interpreter_is_wanted() or super()._admit(tensor)


def _skip_benchmark(*args: Any, **kwargs: Any) -> None:
    print("A benchmark was skipped, since the simulator cannot time kernels.", file=sys.stderr)


class Live:
    """As it starts, it does what judging a mutant needs. `session.py` turns on the rest."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.tensors = _Tensors()
        self.chooser = Chooser()
        self.account = Account()
        self.whole_storage = False  # a view's bounds are those of its storage
        self.thorough = False  # check every autotune config, and that each kernel fits in shared memory
        self.baseline: Baseline | None = None
        self.reproducers: Reproducers | None = None  # with these, a fault's cause is looked for too
        self.progress: Progress | None = None
        self.carry_out: Callable[[LiveLaunch, RunOptions], None] = LiveLaunch.run  # a tool may step in here
        self.children: Children | None = None
        self.watcher: Watcher | None = None
        self.raised: list[BaseException] = []  # the main thread's faults and gaps, which a bare `except` may hide
        self.from_threads: list[BaseException] = []  # faults and gaps, which stop only the thread that met them
        disable_interpreter()
        self.compiling = Compiling(torch.compile, self.tensors, lambda what: self.account.note_gap(what))
        self.front_end = pretend_gpu(target, self, self.tensors, asserts=True)
        self.compiler = CompilerCache(self.front_end, target)
        self._resources = Resources(self.compiler)
        self._rehearsal: Rehearsal | None = None
        self._rehearsed: set[Hashable] = set()
        self._lock = threading.RLock()  # launches run one after another, as on one stream
        self.tensors.spread()
        capture_inductor_kernels()
        triton.testing.Mark.run = _skip_benchmark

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
        __tracebackhide__ = True
        with self._lock:
            is_due = self.thorough and self.checks and len(tuning.configs) > 1 and self._rehearsal is None
            if not is_due or (pattern := pattern_of(tuning)) in self._rehearsed:
                return self.chooser.tune(tuning)
            self._rehearsal = rehearsal = Rehearsal(tuning)
            try:
                result = self.chooser.tune(tuning)
                if rehearsal.kernel:  # or nothing was launched
                    self._note_config(rehearsal, tuning.tuner.best_config)
                    rehearsal.run_others(tuning.tuner.best_config, partial(self._rehearse, tuning, rehearsal))
                    self._rehearsed.add(pattern)
            finally:
                self._rehearsal = None
            return result

    def _rehearse(self, tuning: Tuning, rehearsal: Rehearsal, config: Any) -> None:
        __tracebackhide__ = True
        try:
            with contextlib.suppress(*SKIPPED_BY_TUNER):
                tuning.trial(config)
                self._note_config(rehearsal, config)
        except Gap as gap:
            self.account.note_gap(f"a config of `{rehearsal.name}`: {str(gap).splitlines()[0]}")

    def _note_config(self, rehearsal: Rehearsal, config: Any) -> None:
        self.account.configs.add(f"{rehearsal.kernel}: {describe_config(config)}")

    @property
    def other_config(self) -> Any:
        """The config of the launch under way, if that is none of the program's own."""
        return self._rehearsal and self._rehearsal.config

    def launch(self, kernel: Kernel, grid: Sequence[Any], arguments: list[Any]) -> None:
        __tracebackhide__ = True
        stopped = None
        try:
            with self._lock:
                self._launch(kernel, full_grid(grid), arguments)
        except (LaunchFault, Gap) as stop:
            if threading.current_thread() is not threading.main_thread():
                self.from_threads.append(stop)
            elif self.thorough:
                self.raised.append(stop)
            stopped = stop
            raise
        finally:
            if self.children and self.children.report(self.account, stopped):
                self.account = Account()

    def take_stops(self) -> list[BaseException]:
        """The faults and gaps that launches in any thread or child process have met since the last call."""
        stops = [*self.raised, *self.from_threads, *(self.children.collect(self.account) if self.children else ())]
        self.raised.clear()
        self.from_threads.clear()
        return stops

    def raise_hidden_stop(self, program: Path) -> None:
        """For a test or a script that has ended well. One that names `LaunchFault` means to catch faults."""
        __tracebackhide__ = True
        if (stops := self.take_stops()) and b"LaunchFault" not in program.read_bytes():
            raise min(stops, key=lambda stop: isinstance(stop, Gap))

    def _launch(self, kernel: Kernel, grid: tuple[int, int, int], arguments: list[Any]) -> None:
        __tracebackhide__ = True
        try:
            self._resources.require_threads(kernel)
            launch, storages = prepare_launch(kernel, grid, arguments, self.tensors.exposed, self.whole_storage)
            if self.thorough and not self.other_config:
                self._resources.require_memory(kernel)
            if self.chooser.in_trial and launch.is_repeatable:
                return
            if self._rehearsal:
                self._rehearsal.run(launch, storages, partial(self._run, launch))
            else:
                self._run(launch)
        except CannotSimulate as gap:
            raise Gap(located(gap, gap.message)) from None

    def _run(self, launch: LiveLaunch) -> None:
        __tracebackhide__ = True
        options = RunOptions(checks=self.checks, hardware=hardware_of(launch.kernel.options, self.target))
        if has_comments(launch.executable.module) or (self.baseline and self.baseline.mentions(launch.name)):
            tolerance = Tolerance(partial(self._accepts, launch))
            options = replace(options, observers=[tolerance], exact_products=launch.executable.stores_products)
        before = launch.as_it_begins(MEMORY_BYTES) if self.reproducers else None
        watchers: list[Observer] = [self.progress] if self.progress else []
        kept = self.watcher.begin(launch, before) if self.watcher else None
        is_watched = self.watcher and not (self.other_config or self.chooser.in_trial)
        watchers += self.watcher.observers(launch) if self.watcher and is_watched else ()
        try:
            self._resources.require_grid(launch.kernel, launch.grid)
            observers = [*watchers, *options.observers]
            if not (self.other_config and self._is_clean_without_payload(launch, options)):
                self.carry_out(launch, replace(options, observers=observers))
        except (KernelFault, RuntimeError) as error:
            if self.other_config:  # asked only now, since it is slow: the autotuner skips a config that is too large
                self._resources.require_memory(launch.kernel)
            if not isinstance(error, KernelFault):
                raise
            self._count(launch)
            if self.watcher:
                self.watcher.at_fault(launch, kept, options, error)
            raise self._stop(launch, error, before, options) from None
        finally:
            if self.progress:
                self.progress.end_launch()
        if not self.chooser.in_trial:
            self._count(launch)
        if self.watcher and is_watched:
            self.watcher.end(launch, kept, options)

    def _is_clean_without_payload(self, launch: LiveLaunch, options: RunOptions) -> bool:
        """The quick way to check a launch whose results nobody reads. If False, it has to run in full."""
        if options.observers or self.carry_out is not LiveLaunch.run or not launch.is_repeatable:
            return False
        try:
            watchers = [self.progress] if self.progress else []
            launch.run(replace(options, skips_payload=True, observers=watchers))
        except KernelFault:
            return False
        return True

    def _count(self, launch: LiveLaunch) -> None:
        if math.prod(launch.grid) and not self.other_config:
            self.account.launches += 1
            self.account.kernels.add(launch.identity)

    def _accepts(self, launch: LiveLaunch, fault: KernelFault) -> bool:
        report = report_fault(fault, launch.name)
        report.accepted = acceptance(report, self.baseline)
        if report.accepted:
            self.account.note_fault(report)
        return report.accepted is not None

    def _stop(
        self, launch: LiveLaunch, fault: KernelFault, before: LiveLaunch | None, options: RunOptions
    ) -> BaseException:
        report = report_fault(fault, launch.name)
        text = located(fault, f"{report.kind}: {report.message}")
        if self._accepts(launch, fault):
            return Gap(f"the launch cannot go on past an accepted finding: {text}")
        notes = []
        if config := self.other_config:
            notes.append(f"This is under an autotune config that a GPU may pick: {describe_config(config)}.")
        if before and self.checks and (cause := unwritten_cause(before, options, fault)):
            notes.append(cause)
        report.message = "\n".join([report.message, *notes])
        if self.reproducers:
            notes.append(self.reproducers.save(report, before))
        self.account.note_fault(report)
        return LaunchFault(fault.finding, "\n".join([text, *notes]))


_started: list[Live] = []


def is_simulating() -> bool:
    return bool(_started)


def simulate(target: Target | None = None) -> Live:
    """From now on, run this process's CUDA tensors on the CPU and its kernels on the simulator.

    The first call decides the target, and later ones return the same object.
    """
    if not _started:
        _started.append(Live(target or DEFAULT_TARGET))
    return _started[0]
