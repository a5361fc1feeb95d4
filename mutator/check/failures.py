"""Tells a test that has found a wrong result from one whose input was refused, or whose tolerance is just too tight."""

import inspect
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np
import torch

from triton_mutate.mutator.probes.recording import Library
from triton_mutate.mutator.probes.tensors import as_array

_SURELY_WRONG = 0.1  # of an element's own size and a typical one's together
_NOISE = {torch.float16: 1e-2, torch.bfloat16: 6e-2}  # what cancellation leaves of values near 1
LAUNCH_ERROR = "Triton Error [CUDA]"


class Comparisons:
    """Remembers the last two tensors that `torch.allclose` found to differ, since its caller's frame may not."""

    def __init__(self) -> None:
        self.last: list[torch.Tensor] = []
        usual = torch.allclose

        def allclose(*args: Any, **kwargs: Any) -> bool:
            is_close = usual(*args, **kwargs)
            self.last = [] if is_close else list(args[:2])
            return is_close

        torch.allclose = allclose


def doubt_about(
    error: BaseException | None, library: Library, compared: list[torch.Tensor], stored_nan: bool
) -> float | None:
    """0 for a plainly wrong result, more if that cannot be told, and None for what is no finding."""
    chain = []
    while error and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    frames = [frame for cause in reversed(chain) for frame, _ in reversed(list(traceback.walk_tb(cause.__traceback__)))]
    if not any(isinstance(cause, AssertionError) for cause in chain):
        return None
    own = (frame.f_code for frame in frames if library.has(frame.f_code.co_filename))
    if any("close" not in code.co_name and not code.co_name.startswith("test") for code in own):
        return None
    pair = next(_pairs(frames), compared)
    if len(pair) != 2 or pair[0].shape != pair[1].shape or pair[0].is_complex():
        return 1.5
    first, second = (as_array(tensor).astype(float) for tensor in pair)
    finite = np.isfinite(first) & np.isfinite(second)
    if (np.isfinite(first) != np.isfinite(second)).any():
        return 0.5 if stored_nan else 2.0  # or it is the reference that gives NaN
    first, second = first[finite], second[finite]
    noise = max(_NOISE.get(tensor.dtype, 1e-3) for tensor in pair)
    size = np.minimum(np.abs(first), np.abs(second)) + np.sqrt(np.square(second).sum() / max(second.size, 1))
    is_wrong = np.abs(first - second) > _SURELY_WRONG * size + noise
    return None if not is_wrong.any() else 0.0 if is_wrong.sum() > 1 + is_wrong.size // 10_000 else 1.0


def _pairs(frames: list[FrameType]) -> Iterator[list[torch.Tensor]]:
    """The first two tensors among the arguments of each function, from the innermost."""
    for frame in frames:
        arguments = inspect.getargvalues(frame)
        tensors = [value for name in arguments.args if isinstance(value := arguments.locals.get(name), torch.Tensor)]
        if len(tensors) >= 2:
            yield tensors[:2]
