"""Runs the Python kernels that are registered for the "CUDA" dispatch key, those that override torch's own too.

torch's dispatcher sees CPU tensors only. So such a kernel goes in under the CPU's key, behind a function that leaves
the host's tensors to the kernel which they had.
"""

import contextlib
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from triton_mutate.capture import torch_api
from triton_mutate.capture.streams import CUDA
from triton_mutate.live.sides import is_gpu_op, mark

Function = Callable[..., Any]
_HOST_KEYS = {"CUDA": "CPU", "AutogradCUDA": "AutogradCPU"}
# By the op's name and the host's key: each kernel for the GPU, oldest first, for as long as its library is open.
_kernels: dict[tuple[str, str], weakref.WeakKeyDictionary[Any, Function]] = {}


def has_cuda_kernel(op: Any) -> bool:
    return bool(_kernels) and _cuda_kernel(op.name(), "CPU") is not None


def take_over_registration(within: Callable[[Function], Function]) -> None:
    """`within` makes a function see CUDA tensors as the user's code does."""
    impl = torch.library.Library.impl

    def register(library: Any, op_name: Any, fn: Function, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        if not callable(fn) or key == "Meta" or torch_api.is_torchs_own(fn):
            return impl(library, op_name, fn, dispatch_key, **options)
        name, host_key = torch_api.qualified_name(library, op_name), _HOST_KEYS.get(key, key)
        seeing = within(fn)
        kernel = seeing if options.get("with_keyset") else lambda keys, *args, **kwargs: seeing(*args, **kwargs)
        on_host: Function | None = kernel
        if key in _HOST_KEYS:
            on_host = None
            with contextlib.suppress(RuntimeError):  # the op has no kernel for the host, or is yet to be defined
                on_host = torch.library.get_kernel(name, host_key).call_boxed
            _kernels.setdefault((name, host_key), weakref.WeakKeyDictionary())[library] = kernel
        if on_gpu := _cuda_kernel(name, host_key):
            kernel = _choosing(name, on_gpu, on_host)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            impl(library, op_name, kernel, host_key, **options | {"with_keyset": True, "allow_override": True})

    torch.library.Library.impl = register  # type: ignore[method-assign, assignment]


def _cuda_kernel(name: str, host_key: str) -> Function | None:
    registered: Any = _kernels.get((name, host_key), {})
    return next((kernel for library, kernel in reversed(list(registered.items())) if library.m is not None), None)


def _choosing(name: str, on_gpu: Function, on_host: Function | None) -> Function:
    def run(keys: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # from pytest
        is_ours = name.startswith("aten::") and torch_api.are_function_modes_off()
        if is_ours or not is_gpu_op(args, kwargs):
            if on_host is None:
                raise NotImplementedError(f"Could not run '{name}' with arguments from the 'CPU' backend.")
            return on_host(keys, *_wrap_numbers(name, args), **kwargs)
        with torch_api.no_function_modes():
            for tensor in torch_api.tensors_in((args, kwargs)):
                mark(tensor, True)
        return on_gpu(keys, *args, **kwargs | ({"device": CUDA} if kwargs.get("device") else {}))

    return run


def _wrap_numbers(name: str, args: Any) -> list[Any]:
    """In `x + 1`, Python is given the number where the op takes a tensor. Make it one that promotes as the number."""
    kinds = torch_api.parameters_of(torch_api.op_named(name)).values()
    other = next((value for value in args if isinstance(value, torch.Tensor)), None)

    def wrap(number: Any) -> torch.Tensor:
        if other is None:
            return torch.tensor(number)
        dtype = torch.result_type(other, number)
        is_exact = other.dim() and dtype == other.dtype  # a tensor of no dimensions then has no say in the dtype
        return torch.tensor(np.array(number)) if is_exact else torch.tensor(number, dtype=dtype)

    with torch_api.no_modes():
        return [
            wrap(value) if kind == "Tensor" and isinstance(value, int | float | complex) else value
            for value, kind in zip(args, kinds, strict=False)
        ]
