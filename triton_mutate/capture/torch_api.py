"""Every use of torch's private API, and so all that may differ between its versions."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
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


@contextlib.contextmanager
def function_mode(mode: Any) -> Iterator[None]:
    """Have a mode active, and only once."""
    is_active = mode in torch.overrides._get_current_function_mode_stack()
    with torch._C._EnableTorchFunction(), contextlib.nullcontext() if is_active else mode:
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


def has_python_cuda_kernel(op: Any) -> bool:
    namespace, _, name = op.name().partition("::")
    return f"{namespace}/{name}/CUDA" in torch.library._impls


def kernel_of(op: Any, key: str) -> Function:
    """The kernel that an op now has for the device `key`."""
    return partial(torch.library.get_kernel(op, key).call_boxed, torch._C.DispatchKeySet(getattr(_KEYS, key)))


def mutated_arguments(op: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """The tensors that an op writes to."""
    values = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs
    return tensors_in([values.get(argument.name) for argument in op._schema.arguments if argument.is_write])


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


def replace_cuda_internals(raw_stream: Callable[..., int]) -> None:
    """torch starts CUDA for any `device="cuda"`, before a mode can change that. The rest is for Inductor's code."""

    def allocator(**options: Any) -> Function:
        return lambda size, stride, dtype: torch.empty_strided(size, stride, dtype=dtype, **options)

    internals: Any = torch._C
    torch.cuda._lazy_init = lambda: None
    internals._cuda_getCurrentRawStream = raw_stream
    internals._cuda_getDevice = lambda: 0
    internals._cuda_clearCublasWorkspaces = lambda: None
    guards = internals._dynamo.guards
    guards._empty_strided_cuda = allocator(device="cuda")
    guards._empty_strided_cpu = allocator(device="cpu")
    guards._empty_strided_cpu_pinned = allocator(device="cpu", pin_memory=True)


def call_custom_ops_directly() -> None:
    """Leave out dynamo, which a custom op imports on its first call."""
    torch._disable_dynamo = lambda fn=None, recursive=True: fn or (lambda fn: fn)  # type: ignore[assignment]


def wrap_backward(wrap: Callable[[Function], Function]) -> None:
    autograd: Any = torch.autograd
    autograd._engine_run_backward = wrap(autograd._engine_run_backward)
