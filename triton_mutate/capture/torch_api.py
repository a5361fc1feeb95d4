"""Every use of torch's private API, and so all that may differ between its versions."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils._device
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

Function = Callable[..., Any]
_KEYS = torch._C.DispatchKey

no_function_modes = torch._C.DisableTorchFunction


@contextlib.contextmanager
def no_modes() -> Iterator[None]:
    with no_function_modes(), torch._C._DisableTorchDispatch():
        yield


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports dynamo, which takes over a second


def tensors_in(nested: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def map_tensors(function: Callable[[torch.Tensor], Any], nested: Any) -> Any:
    return tree_map_only(torch.Tensor, function, nested)


def storage_key(storage: torch.UntypedStorage) -> int:
    """The same for all the handles of one storage."""
    return storage._cdata


def is_always_composite(op: Any) -> bool:
    """Whether torch has no kernel for an op on any device, and writes it in terms of others."""
    return op.has_kernel_for_dispatch_key(_KEYS.CompositeImplicitAutograd)


def run_composite(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Run torch's own definition of an op in terms of others."""
    keys = _KEYS.CompositeImplicitAutograd, _KEYS.CompositeExplicitAutograd
    key = next(filter(op.has_kernel_for_dispatch_key, keys), _KEYS.CompositeExplicitAutogradNonFunctional)
    return op._op_dk(key, *args, **kwargs)


def default_device() -> torch.device | None:
    return torch.utils._device.CURRENT_DEVICE


def redirect_default_device(redirect: Callable[[Any], torch.device | None]) -> None:
    """`redirect` may name another device for `torch.set_default_device` and `with torch.device(...)`."""
    context: Any = torch.utils._device.DeviceContext
    start = context.__init__

    def start_elsewhere(self: Any, device: Any) -> None:
        start(self, device)
        self.device = redirect(device) or self.device

    context.__init__ = start_elsewhere


def skip_cuda_start_up() -> None:
    """torch starts CUDA for any `device="cuda"`, before a mode can change that. Inductor's code asks for a stream."""
    torch.cuda._lazy_init = lambda: None
    torch._C._cuda_getCurrentRawStream = lambda device: 0


def replace_device_guard(guard: type) -> None:
    torch.cuda._DeviceGuard = guard  # type: ignore[misc, assignment]


def call_custom_ops_directly() -> None:
    """On meta tensors, a custom op would skip its function."""
    custom_op: Any = torch.library.CustomOpDef
    custom_op.__call__ = lambda op, *args, **kwargs: op._init_fn(*args, **kwargs)


def wrap_backward(wrap: Callable[[Function], Function]) -> None:
    autograd: Any = torch.autograd
    autograd._engine_run_backward = wrap(autograd._engine_run_backward)
