"""Where torch's ops on a GPU differ from the CPU's: in half precision, and in what they take or refuse."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from triton_mutate.capture import torch_api
from triton_mutate.capture.placement import check_one_device
from triton_mutate.live.cuda_kernels import has_cuda_kernel
from triton_mutate.live.sides import is_gpu_op, side_of

HALVES = (torch.float16, torch.bfloat16)
PRODUCTS = {"mm": "addmm", "addmm": "addmm", "bmm": "baddbmm", "baddbmm": "baddbmm", "mv": "addmv_impl", "dot": "dot"}
_STATISTICS = ("mean", "rstd", "save_", "saved_norms", "running_", "logsumexp")  # arguments that may be fp32 already


@cache
def accumulates(op: Any) -> bool:
    """Whether an op may add up many elements. CUDA does that in fp32 and rounds once; the CPU often does not.

    That is every op but the views, the elementwise, the random and those that make, join, pick or overwrite elements.
    """
    name, parameters = op.overloadpacket.__name__, torch_api.parameters_of(op)
    picks = not parameters.keys().isdisjoint(("index", "indices", "mask")) and "backward" not in name
    is_random = torch.Tag.nondeterministic_seeded in op.tags and "attention" not in name
    return not (
        op.namespace != "aten"
        or op.is_view
        or torch.Tag.pointwise in op.tags
        or is_random
        or picks
        or "pin_memory" in parameters
        or next(iter(parameters.values()), "") == "List[Tensor]"
        or (name.endswith("_") and "mm" not in name)
        or name.startswith(("_unsafe_view", "_local_scalar", "is_", "sym_", "_has_", "unsafe_"))
    )


class CudaOps(torch_api.DispatchMode):
    """It slows every op down, so it is active only for the calls that need it."""

    supports_higher_order_operators = True  # such as flex attention

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True  # from pytest
        kwargs = kwargs or {}
        if func.namespace != "aten" or has_cuda_kernel(func):
            return func(*args, **kwargs)
        if torch_api.is_always_composite(func) and not torch_api.has_cpu_kernel(
            func
        ):  # which it is still whole under `inference_mode`
            with torch_api.dispatch_mode(self):
                return torch_api.run_composite(func, *args, **kwargs)
        with torch_api.no_function_modes():
            if func.is_view:
                return func(*args, **kwargs)
            check_one_device(func, args, kwargs, side_of)
            return _run_as_cuda(func, args, kwargs) if is_gpu_op(args, kwargs) else func(*args, **kwargs)


def _run_as_cuda(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = op.overloadpacket.__name__
    if name in PRODUCTS:
        if not (args[0].is_floating_point() or args[0].is_complex()):
            kind = args[0].type().removeprefix("torch.").removesuffix("Tensor")
            raise NotImplementedError(f"\"{PRODUCTS[name]}{'_cuda' * (name != 'dot')}\" not implemented for '{kind}'")
        if "out_dtype" in torch_api.parameters_of(op):
            *operands, dtype = args
            return _through(torch.float32, dtype, getattr(torch, name), operands, kwargs)
    if name == "histc" and not args[0].is_floating_point():
        return _through(torch.float64, args[0].dtype, torch.histc, args, kwargs)
    return _in_fp32(op, args, kwargs) if accumulates(op) else op(*args, **kwargs)


def _through(wide: torch.dtype, dtype: torch.dtype, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    options = {name: value for name, value in kwargs.items() if name != "out"}
    result = function(*torch_api.map_tensors(lambda tensor: tensor.to(wide), args), **options).to(dtype)
    return kwargs["out"].resize_(result.shape).copy_(result) if "out" in kwargs else result


def _in_fp32(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    named = dict(zip(torch_api.parameters_of(op), args, strict=False)) | kwargs
    operands = torch_api.tensors_in([value for name, value in named.items() if not name.startswith(_STATISTICS)])
    dtypes = {tensor.dtype for tensor in operands if tensor.is_floating_point() or tensor.is_complex()}
    dtypes |= {value for value in named.values() if isinstance(value, torch.dtype)}
    if len(dtypes) != 1 or (half := dtypes.pop()) not in HALVES:
        return op(*args, **kwargs)
    originals: dict[int, torch.Tensor] = {}

    def widen(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.dtype is half:
            originals[id(wide := value.float())] = value
            return wide
        return torch.float32 if value is half else list(map(widen, value)) if isinstance(value, list) else value

    def narrow(wide: torch.Tensor) -> torch.Tensor:
        dtype = {torch.float32: half, torch.complex64: half.to_complex()}.get(wide.dtype, wide.dtype)
        return originals[id(wide)] if id(wide) in originals else wide.to(dtype)

    wide_args, wide_kwargs = list(map(widen, args)), {name: widen(value) for name, value in kwargs.items()}
    result = op(*wide_args, **wide_kwargs)
    name = op.overloadpacket.__name__
    keeps_statistics = isinstance(result, tuple) and "backward" not in name and ("_norm" in name or "attention" in name)
    updated = [wide for key, wide in zip(named, wide_args, strict=False) if keeps_statistics and "running_" in key]
    for wide in (*torch_api.mutated_arguments(op, wide_args, wide_kwargs), *updated):
        if id(wide) in originals:
            originals[id(wide)].resize_(wide.shape).copy_(wide)
    return (narrow(result[0]), *result[1:]) if keeps_statistics else torch_api.map_tensors(narrow, result)
