"""Tells an error that a GPU would raise too from one that only shows a gap in the stand-ins."""

import dis
import functools
import itertools
import os
import re
import sysconfig
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any

import torch
import triton

from triton_mutate.base import package

_TORCH, _TRITON = (os.path.dirname(module.__file__ or "") for module in (torch, triton))
_OURS = tuple(f"{folder}/" for folder in package.all_folders())
_LIBRARIES = (f"{_TORCH}/", f"{_TRITON}/", "<frozen", *_OURS)
# Code that talks to a real device, or builds for one. Whatever reaches it has missed the stand-ins.
_DEVICE_CODE = (
    *(
        f"{_TORCH}/{name}"
        for name in "cuda/ accelerator/ backends/ distributed/ profiler/ _inductor/ utils/cpp".split()
    ),
    *(f"{_TRITON}/{name}" for name in "backends/ runtime/build runtime/driver compiler/compiler testing prof".split()),
)
# How torch says that it has no GPU.
_NO_GPU = re.compile(
    r"compiled with CUDA|No CUDA GPUs|NVIDIA driver|ATen_cuda|linked with support for|dummy base class"
    r"|NCCL built in|CUDA_HOME|libcuda\.so|__cuda_array_interface__ on non-CUDA"
)
# And that the device which stands in for one cannot do the same.
_SIGNS = re.compile(
    rf"{_NO_GPU.pattern}|access accelerator|pin_memory=True requires|'(\w*CUDA|\w*Meta|\w*CPU)' backend"
    r"|\b[Mm]eta (tensor|device|storage)|Unsupported dtype (Half|BFloat16)"
    r"|device(:| type)? .?meta\b|can't allocate memory|not implemented for '(Half|BFloat16|ComplexHalf|Float[48]_|UInt)"
)
_SLIPS = (AttributeError, KeyError, AssertionError, NameError, StopIteration)


class Gap(BaseException):
    """Something of CUDA's that has no stand-in. `except Exception` must not hide it, so it is not one."""


def gap_behind(error: BaseException) -> Gap | None:
    """The gap that an error shows, judged by where it was raised. None if a GPU would raise it too."""
    if isinstance(error, Gap):
        return error
    entries = list(_entries(error.__traceback__))
    if not entries or not isinstance(error, Exception) or isinstance(error, triton.CompilationError):
        return None
    files = [entry.tb_frame.f_code.co_filename for entry in reversed(entries)]
    beneath_user = list(itertools.takewhile(_is_library, files))
    is_ours = files[0].startswith(_OURS)
    checks_options = entries[-1].tb_frame.f_code.co_name in ("__post_init__", "parse_options")  # such as `num_warps`
    if _is_raise(entries[-1]) and (is_ours or not beneath_user or (checks_options and files[0].startswith(_TRITON))):
        return None
    if (
        any(file.startswith(_DEVICE_CODE) for file in beneath_user)
        or _SIGNS.search(str(error))
        or (is_ours and (isinstance(error, _SLIPS) or re.match(r"\w+\._\w+\(\) .*argument", str(error))))
        or (
            isinstance(error, AttributeError | ImportError)
            and re.search(r"(?i)torch\._C.*cuda|cuda.*torch\._C", str(error))
        )
    ):
        return _gap_of(error)
    return None


def evident_gap(error: BaseException) -> Gap | None:
    """For an error from anywhere in a program, where only plain words that there is no GPU will do."""
    if isinstance(error, Gap):
        return error
    files = [entry.tb_frame.f_code.co_filename for entry in _entries(error.__traceback__)]
    if isinstance(error, Exception) and files and _is_library(files[-1]) and _NO_GPU.search(str(error)):
        return _gap_of(error)
    return None


def _gap_of(error: Exception) -> Gap:
    first_line = str(error).partition("\n")[0][:300]
    return Gap(f"there is no stand-in for this use of CUDA ({type(error).__name__}: {first_line})")


def naming_gaps(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """One of torch's functions for a real GPU, made to raise a `Gap` where it fails for lack of one."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if gap_behind(error):
                raise Gap(f"there is no stand-in for `{name}`") from error
            raise

    return run


class Partial:
    """Stands in for an instance of `_real`. What only the real one has is a gap, and what neither has is an error."""

    _real: type

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and hasattr(self._real, name):
            raise Gap(f"there is no stand-in for `{self._real.__name__}.{name}`")
        raise AttributeError(f"'{self._real.__name__}' object has no attribute '{name}'")


def _entries(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry:
        yield entry
        entry = entry.tb_next


def _is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES) or (file.startswith(sysconfig.get_path("stdlib")) and "-packages/" not in file)


def _is_raise(entry: TracebackType) -> bool:
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
