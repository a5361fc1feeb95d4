"""`torch.autocast("cuda")`. torch's own kernels for it would leave the CPU's tensors alone, so these replace them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from triton_mutate.capture import torch_api
from triton_mutate.live.sides import is_gpu_op

_CASTABLE = (torch.float16, torch.bfloat16, torch.float32)


def take_over_autocast() -> None:
    torch_api.replace_cuda_autocast(lambda op, policy: partial(_run, op, policy))


def _run(op: Callable[..., Any], policy: str, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True  # from pytest
    with torch_api.no_cuda_autocast():
        dtypes = {tensor.dtype for tensor in torch_api.tensors_in((args, kwargs))}
        if dtypes.isdisjoint(_CASTABLE) or not is_gpu_op(args, kwargs):
            return op(*args, **kwargs)
        if policy == "FP32_SET_OPT_DTYPE":
            is_chosen = any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values()))
            return op(*args, **kwargs if is_chosen else kwargs | {"dtype": torch.float32})
        is_low = policy == "LOWER_PRECISION_FP" or (policy == "PROMOTE" and torch.float32 not in dtypes)
        dtype = torch.get_autocast_dtype("cuda") if is_low else torch.float32
        args, kwargs = torch_api.map_tensors(
            lambda tensor: tensor.to(dtype) if tensor.dtype in _CASTABLE else tensor, (args, kwargs)
        )
        return op(*args, **kwargs)
