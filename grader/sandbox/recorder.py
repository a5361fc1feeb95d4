"""The sandboxed worker that calls a candidate's launcher and replies with traces."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import triton

from triton_mutate.base import limits
from triton_mutate.base.views import View
from triton_mutate.capture import torch_api
from triton_mutate.capture.arguments import describe, full_grid
from triton_mutate.capture.cuda import Gap, pretend_gpu
from triton_mutate.capture.trace import Call, Kernel, Launch, Trace, bounded
from triton_mutate.capture.triton_api.branches import watch_branches
from triton_mutate.capture.triton_api.launches import Tuning
from triton_mutate.capture.triton_api.marking import set_marking
from triton_mutate.capture.tuning import Chooser, other_choices
from triton_mutate.grader.sandbox.decisions import Decisions, instrument
from triton_mutate.grader.sandbox.loader import load_module
from triton_mutate.grader.sandbox.prints import Prints, refuse_breakpoint
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE, Invoke, Load, OverLimit
from triton_mutate.grader.sandbox.results import ResultReused, Results
from triton_mutate.grader.sandbox.tensors import NotTriton, Tape, ValuelessTensors, current_line
from triton_mutate.ir.marks import Marking

_CALLS_ROUND_A_RING = 256


class Recorder:
    def __init__(self, load: Load, tensors: type[ValuelessTensors] = ValuelessTensors) -> None:
        self._load = load
        self._tape = Tape()
        self._tensors = tensors(self._tape)
        self._launcher: Callable[..., Any] | None = None
        self._over_limit: dict[Kernel, OverLimit] = {}
        self._has_launched = False
        self.chooser = Chooser()
        self._tuners_caches: dict[Any, list[Any]] = {}
        self._results = Results()
        self._decisions = Decisions()
        self.printed = Prints(wanted=load.marking is not Marking.NONE)
        watch_branches(CANDIDATE_FILE, self._decisions.in_front_end)
        set_marking(load.marking)
        sys.breakpointhook = refuse_breakpoint
        pretend_gpu(load.target, self, self._tensors)
        torch_api.call_custom_ops_directly()

    def traces(self, request: Invoke) -> Iterator[Trace | Launch]:
        """One trace for each config of each autotuner, and for each pair of configs of two."""
        self._over_limit = {excess.kernel: excess for excess in request.over_limit}
        yield self._trace(request, request.choices or (), 3 if request.choices is None else 2)
        if request.choices is None:
            counts = [count for count, _ in self.chooser.tuners.values()]
            if sum(counts) > limits.CONFIGS or len(others := other_choices(counts)) >= limits.CONFIGS:
                raise Gap(f"the candidate has more than {limits.CONFIGS} autotune configs, or pairs of them")
            for choices in others:
                yield self._trace(request, choices, 2)

    def _trace(self, request: Invoke, choices: tuple[int, ...], count: int) -> Trace:
        launcher = self._launcher or self._import()
        self.chooser = Chooser(choices, self._tuners_caches)
        arguments = _arguments(request)
        with self.printed.listening():
            calls = [self._call(launcher, arguments, follows=False)]
        self._decisions.take()  # those of a first call say what is in a cache, more than what the arguments are
        calls.append(self._call(launcher, arguments, follows=True))
        decisions = self._decisions.take()
        if count > 2:
            arguments = _arguments(request)  # the second call had new values in the same tensors
            if (third := self._call(launcher, arguments, follows=True)) != calls[
                1
            ] or self._decisions.take() != decisions:
                if any(buffer.kept in range(sum(map(torch.is_tensor, arguments))) for buffer in third.buffers):
                    raise ResultReused("the launcher uses a tensor that was an argument of an earlier call")
                calls.append(third)
        if self._results.may_be_reused():
            for _ in range(_CALLS_ROUND_A_RING):
                self._call(launcher, arguments, follows=True)
        tunings = sorted(bounded(f"{tuner.base_fn.__name__} {key}") for tuner, key in self.chooser.tuned)
        return Trace(tuple(calls), choices, self.chooser.chosen, tuple(tunings), decisions)

    def _import(self) -> Callable[..., Any]:
        with self._tape, self._tensors:
            module = load_module(self._load.source, self._load.launcher, lambda: self._has_launched, instrument)
        self._tape.loading = False
        self._launcher = getattr(module, self._load.launcher, None)
        if not callable(self._launcher):
            raise NameError(f"the file defines no launcher called `{self._load.launcher}`")
        return self._launcher

    def _call(self, launcher: Callable[..., Any], arguments: list[Any], follows: bool) -> Call:
        self._tape.begin(inputs := [argument for argument in arguments if torch.is_tensor(argument)], follows)
        with self._tape, self._tensors:
            result = launcher(*arguments)
        outputs = list(result) if isinstance(result, tuple | list) else [result]
        for output in outputs:
            if not torch.is_tensor(output):
                raise TypeError(f"`{self._load.launcher}` returned {type(output).__name__} where a tensor was expected")
            if not output.is_meta:
                raise NotTriton("the launcher returns a tensor that is not on the GPU")
        self._results.note(outputs, inputs)
        return self._tape.end(outputs)

    # The three methods below are what `LaunchHandler` asks for.

    def compiled(self, kernel: Kernel) -> None:
        self._has_launched = True
        self._decisions.launched(kernel.key)
        if excess := self._over_limit.get(kernel):
            raise triton.OutOfResources(excess.needed, excess.available, excess.resource)

    def launch(self, kernel: Kernel, grid: Sequence[Any], arguments: list[Any]) -> None:
        with torch_api.no_modes():
            described = tuple(describe(argument, self._view) for argument in arguments)
        self._tape.add(Launch(kernel, full_grid(grid), described, current_line(), self.chooser.in_trial))

    def tune(self, tuning: Tuning) -> Any:
        return self.chooser.tune(tuning)

    def _view(self, tensor: torch.Tensor) -> View:
        if not tensor.is_meta:
            raise ValueError("a kernel's pointer argument is a CPU tensor")
        return self._tape.view(tensor)


def _arguments(request: Invoke) -> list[Any]:
    return [_tensor(argument) if isinstance(argument, View) else argument for argument in request.arguments]


def _tensor(view: View) -> torch.Tensor:
    dtype = getattr(torch, view.dtype)
    storage = torch.empty(view.end // dtype.itemsize, dtype=dtype, device="meta")
    return storage.as_strided(view.shape, view.strides, view.offset)
