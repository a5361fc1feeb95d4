"""Keeps Triton's own interpreter, which checks nothing, from taking a kernel."""

import gc
import sys
from typing import Any

import triton
import triton.language as tl
from triton.runtime.jit import JITFunction, KernelInterface


class _AlwaysOff(triton.knobs.env_bool):
    def __get__(self, knobs: Any, kind: Any) -> bool:
        return False


class _Layout(KernelInterface):
    """Python lets an object change its class only if the first bases agree, and the interpreter's is this one's."""


class _Converted(_Layout, JITFunction):
    pass


_KNOB = vars(type(triton.knobs.runtime))["interpret"]
_read_knob = type(_KNOB).__get__


def interpreter_is_wanted() -> bool:
    """Whether `TRITON_INTERPRET`, or its knob, is set now."""
    return _read_knob(_KNOB, triton.knobs.runtime, None)


def disable_interpreter() -> None:
    """Have `@triton.jit` compile whatever `TRITON_INTERPRET` says, also where it has run already, as in `tl` itself."""
    _KNOB.__class__ = _AlwaysOff
    if (interpreter := sys.modules.get("triton.runtime.interpreter")) is None:
        return
    for kernel in [thing for thing in gc.get_objects() if type(thing) is interpreter.InterpretedFunction]:
        function, options = kernel.fn, kernel.kwargs
        vars(kernel).clear()
        kernel.__class__ = _Converted
        kernel.__init__(function, **options)
        if function.__module__.startswith("triton.language") and function.__name__ in vars(tl.tensor):
            setattr(tl.tensor, function.__name__, kernel)
