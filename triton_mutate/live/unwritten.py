"""Finds out whether a fault comes from a value that nothing wrote.

`torch.empty` holds a known pattern. If the fault goes away when one tensor holds zeros in its place, that is the cause.
"""

from dataclasses import replace

import numpy as np
import torch

from triton_mutate.base.errors import CannotSimulate
from triton_mutate.base.views import ITEM_SIZES
from triton_mutate.ir.dtypes import bits
from triton_mutate.ir.memory_effects import Use
from triton_mutate.live.launch import LiveLaunch, bytes_of
from triton_mutate.simulator.faults import KernelFault
from triton_mutate.simulator.frame import RunOptions
from triton_mutate.simulator.observer import MemoryAccess, Observer


class _Reads(Observer):
    """Notes the first line that reads the pattern from each buffer."""

    def __init__(self, launch: LiveLaunch, patterns: dict[int, np.ndarray]) -> None:
        self._patterns = {id(launch.memory[buffer]): (buffer, pattern) for buffer, pattern in patterns.items()}
        self.lines: dict[int, int | None] = {}

    def before_access(self, access: MemoryAccess) -> None:
        buffer, pattern = self._patterns.get(id(access.allocation.data), (0, None))
        if pattern is None or not access.reads or buffer in self.lines or access.dtype.itemsize != pattern.itemsize:
            return
        if np.isin(bits(access.contents()).view(pattern.dtype), pattern).any():
            self.lines[buffer] = access.op.line


def unwritten_cause(before: LiveLaunch, options: RunOptions, fault: KernelFault) -> str | None:
    """A sentence, if there is such a cause. `before` has the memory that the launch began with."""
    names, patterns = dict[int, str](), dict[int, np.ndarray]()
    for _, name, view in before.views():
        # In a single byte, the pattern is too ordinary a value.
        if before.uses[view.buffer] not in (Use.NONE, Use.WRITE) and ITEM_SIZES[view.dtype] > 1:
            pattern = _patterns(view.dtype)
            if np.isin(_words(before.memory[view.buffer], pattern), pattern).any():
                names[view.buffer], patterns[view.buffer] = name, pattern
    if not patterns:
        return None
    watched = before.with_copies(before.written)
    reads = _Reads(watched, patterns)
    if not _recurs(watched, replace(options, observers=[reads, *options.observers]), fault):
        return None
    for buffer, line in reads.lines.items():
        cleaned = before.with_copies({*before.written, buffer})
        words = _words(cleaned.memory[buffer], patterns[buffer])
        words[np.isin(words, patterns[buffer])] = 0
        if not _recurs(cleaned, options, fault):
            return (
                f"The cause is an uninitialized read{f' on line {line}' * bool(line)}: a value came from unwritten "
                f"memory of `{names[buffer]}`, which still holds the poison that `torch.empty` is filled with here."
            )
    return None


def _patterns(dtype: str) -> np.ndarray:
    """What fresh memory holds, as unsigned integers. An index is often widened after it was made."""
    sources = (dtype, "int32") if dtype == "int64" else (dtype,)
    fresh = [torch.empty_strided((1,), (1,), dtype=getattr(torch, name), device="cuda") for name in sources]
    values = [int.from_bytes(bytes_of(tensor.untyped_storage()).tobytes(), "little") for tensor in fresh]
    return np.array(values, f"u{ITEM_SIZES[dtype]}")


def _words(content: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    return content[: content.size - content.size % pattern.itemsize].view(pattern.dtype)


def _recurs(launch: LiveLaunch, options: RunOptions, fault: KernelFault) -> bool:
    try:
        launch.run(options)
    except KernelFault as again:
        return (again.line, again.finding) == (fault.line, fault.finding)
    except CannotSimulate:
        return True  # so that nothing is claimed
    return False
