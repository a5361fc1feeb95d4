"""What a person sees of the kernels in a live run: prints, breakpoints, pdb at a fault, and the origin of a NaN."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache

import numpy as np

from triton_mutate.base import debug_log
from triton_mutate.base.errors import CannotSimulate, UsageError
from triton_mutate.base.text import printable
from triton_mutate.capture.saved_launch import MEMORY_BYTES
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.errors import COMPILE_ERRORS
from triton_mutate.capture.triton_api.front_end import FrontEnd
from triton_mutate.capture.triton_api.marking import marking_statements, set_marking
from triton_mutate.debugger.nonfinite import first_unusual, origin_of
from triton_mutate.debugger.printing import Printer, has_prints, printed_tiles
from triton_mutate.debugger.prompt import Prompt, Resume, open_prompt
from triton_mutate.debugger.questions import Fault
from triton_mutate.debugger.session import Debugger
from triton_mutate.ir.marks import NOT_ON_A_GPU, Event, Marking, mark_of
from triton_mutate.ir.module import Operation
from triton_mutate.live.history import History, Past, contents_now, outputs_of, run_of, source_of
from triton_mutate.live.launch import LiveLaunch
from triton_mutate.simulator.faults import KernelFault
from triton_mutate.simulator.frame import Frame, RunOptions
from triton_mutate.simulator.kernel import Executable, load_executable
from triton_mutate.simulator.messages import describe
from triton_mutate.simulator.observer import Observer
from triton_mutate.simulator.values import Value

_RECENT_LAUNCHES = 16


class Breakpoints(Observer):
    def __init__(self) -> None:
        self.is_on = os.environ.get("PYTHONBREAKPOINT") != "0"
        self.terminals: list[Callable[[], AbstractContextManager[object]]] = []  # each frees the terminal for pdb

    @staticmethod
    def watches(op: Operation) -> bool:
        return bool((mark := mark_of(op)) and mark.event is Event.BREAKPOINT)

    @contextlib.contextmanager
    def terminal(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for enter in self.terminals:
                stack.enter_context(enter())
            yield

    def after_op(self, op: Operation, frame: Frame, operands: Sequence[Value], results: Sequence[Value]) -> None:
        mark = mark_of(op)
        assert mark
        for row, program in enumerate(frame.programs.tolist()):
            if not self.is_on:
                return
            ids = ",".join(map(str, frame.launch.program_ids(program)))
            with self.terminal():
                print(f"In program {ids}. `c` goes on to the next breakpoint of any program, and `go` stops no more.")
                resume = Prompt().stop_at(mark.file, mark.line, mark.function, printed_tiles(op, frame, operands, row))
            self.is_on = resume is not Resume.GO


class Watcher:
    """It keeps the last few launches without copying their memory. Nothing more is done unless something fails."""

    def __init__(self, front_end: FrontEnd) -> None:
        set_marking(Marking.REQUESTED)
        self.history = History(_RECENT_LAUNCHES, MEMORY_BYTES)
        self.breakpoints = Breakpoints()
        self.stops_at_faults = False
        self.marked = cache(self._marked)
        self._front_end, self._printer = front_end, Printer(print)
        self._warned: set[tuple[str, int]] = set()

    def observers(self, launch: LiveLaunch) -> Sequence[Observer]:
        if not has_prints(module := launch.executable.module):
            return ()
        for mark in filter(None, map(mark_of, module.ops)):
            if mark.event in NOT_ON_A_GPU and (mark.file, mark.line) not in self._warned:
                self._warned.add((mark.file, mark.line))
                print(printable(f"{mark.file}:{mark.line}: note: {NOT_ON_A_GPU[mark.event]}"), file=sys.stderr)
        return self._printer, self.breakpoints

    def begin(self, launch: LiveLaunch, before: LiveLaunch | None) -> LiveLaunch | None:
        """What to keep of a launch that is about to run. `before` is enough to run it again right afterwards."""
        return before

    def end(self, launch: LiveLaunch, before: LiveLaunch | None, options: RunOptions) -> None:
        self._printer.finish()
        if before:
            self.history.add(Past(launch, before, options, sum(data.size for data in launch.memory.values())))

    def at_fault(self, launch: LiveLaunch, before: LiveLaunch | None, options: RunOptions, fault: KernelFault) -> None:
        self._printer.finish()
        if not self.stops_at_faults:
            return
        with self.breakpoints.terminal():
            print(printable(f"{fault.file}:{fault.line}: {fault.finding.kind}: {describe(fault.finding)}"))
            try:
                if before is None:
                    raise CannotSimulate(f"its tensors hold more than {MEMORY_BYTES >> 20} MiB")
                debugger = self.debugger([Past(launch, before, options, 0)], fault, launch.name)
                open_prompt(debugger, [debugger.start()])
            except (CannotSimulate, UsageError) as error:
                print(printable(f"pdb cannot open in this launch: {error}"))

    def debugger(self, launches: Sequence[Past], fault: KernelFault | None, title: str) -> Debugger:
        """`fault` is one in the last of the launches."""
        run = run_of(launches, self.marked)
        found = (
            Fault(run.launches[-1], fault.finding, fault.file, fault.line, describe(fault.finding)) if fault else None
        )
        return Debugger(run, source_of, title, outputs_of(run), found)

    def nan_note(self) -> str | None:
        """After a failure: where a NaN or an infinity that a recent launch left in its output was made."""
        try:
            return self._nan_note(list(self.history.launches))
        except CannotSimulate:
            return None
        except Exception as error:  # which must not hide the failure
            return f"triton-mutate failed to look for the origin of a NaN: {debug_log.keep(error)}"

    def _nan_note(self, launches: list[Past]) -> str | None:
        """An input may have changed since, so only what comes out the same again is followed."""
        run = run_of(launches, lambda kernel: load_executable(kernel.ir))
        now = contents_now(launches, run)
        for tensor in outputs_of(run):
            values = tensor.array(now[tensor])
            if (unusual := first_unusual(values)).size:
                unusual = unusual[np.isin(unusual, first_unusual(tensor.array(run.content(tensor))))]
                origin = origin_of(run, tensor, unusual)
                if origin and (origin.births[0].operation != "constant" or origin.births[0].value == "nan"):
                    return origin.describe(names_files=True)
        return None

    def _marked(self, kernel: Kernel) -> Executable:
        """With no marks if it was compiled in another process."""
        try:
            with marking_statements():
                return load_executable(self._front_end.lower_again(kernel))
        except (KeyError, *COMPILE_ERRORS):
            return load_executable(kernel.ir)
