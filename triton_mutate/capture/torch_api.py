"""Every use of torch's private API, and so all that may differ between its versions."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import torch.utils._device
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

Function = Callable[..., Any]
_KEYS = torch._C.DispatchKey

_VIEWS_IN_PLACE = frozenset("_unsafe_view t_ transpose_ squeeze_ unsqueeze_ as_strided_ detach_ resize_ set_".split())
_libraries: list[torch.library.Library] = []  # their kernels last as long as they do

no_function_modes = torch._C.DisableTorchFunction
are_function_modes_off = torch._C._is_torch_function_all_disabled
parse_to = torch._C._nn._parse_to  # reads the arguments of `Module.to`
below_autograd = torch._C._AutoDispatchBelowADInplaceOrView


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


@contextlib.contextmanager
def dispatch_mode(mode: DispatchMode) -> Iterator[None]:
    """As `with mode`, but quicker, and safe for threads that share a mode."""
    torch._C._push_on_torch_dispatch_stack(mode)
    try:
        yield
    finally:
        torch._C._pop_torch_dispatch_stack(None)


def tensors_in(nested: Any) -> list[torch.Tensor]:
    if isinstance(nested, torch.Tensor):
        return [nested]
    parts = nested.values() if isinstance(nested, dict) else nested if isinstance(nested, tuple | list) else ()
    return [tensor for part in parts for tensor in tensors_in(part)]


def map_tensors(function: Callable[[torch.Tensor], Any], nested: Any) -> Any:
    return tree_map_only(torch.Tensor, function, nested)


def storage_key(storage: torch.UntypedStorage) -> int:
    """The same for all the handles of one storage."""
    return storage._cdata


@cache
def parameters_of(op: Any) -> dict[str, str]:
    """The type of each, by its name."""
    return {argument.name: str(argument.type) for argument in op._schema.arguments}


def ops_named_like(function: Any) -> tuple[str, list[Any]]:
    """The name of one of torch's functions, and the overloads of the op that has it."""
    if isinstance(function, torch._ops.OpOverload):
        return function.overloadpacket.__name__, [function]
    name = getattr(function, "__name__", "")
    packet = function if isinstance(function, torch._ops.OpOverloadPacket) else getattr(torch.ops.aten, name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return name, []
    ops = [getattr(packet, overload) for overload in packet.overloads()]
    return name, [op for op in ops if torch._C._dispatch_has_kernel(op.name())]  # and not only TorchScript's


def op_named(qualified: str) -> Any:
    return torch._library.utils.lookup_op(qualified)


def leaves_values_alone(op: Any) -> bool:
    """Whether an op only allocates, or changes or tells how memory is viewed."""
    name = op.overloadpacket.__name__
    return op.is_view or name in _VIEWS_IN_PLACE or name in ("empty", "empty_strided", "is_set_to", "is_same_size")


def qualified_name(library: Any, op: Any) -> str:
    """As `OpOverload.name` has it, for anything that `Library.impl` takes."""
    name = op if isinstance(op, str) else op.name()
    return f"{library.ns}::{name.rpartition('::')[2]}".removesuffix(".default")


def is_torchs_own(kernel: Function) -> bool:
    """Whether a Python kernel is part of torch, and not its wrapper round a custom op's function."""
    module = getattr(kernel, "__module__", None) or ""
    return module.startswith("torch.") and module != "torch._library.custom_ops"


def replace_cuda_autocast(kernel_for: Callable[[Any, str], Function]) -> None:
    """Give each op that CUDA's autocast casts a new kernel, by its policy. Only torch's header says which has which."""
    header = Path(torch.__file__).with_name("include").joinpath("ATen", "autocast_mode.h").read_text(encoding="utf-8")
    _libraries.append(library := torch.library.Library("aten", "IMPL", "AutocastCUDA"))
    policies = "LOWER_PRECISION_FP|FP32|FP32_SET_OPT_DTYPE|DIFFERENT_REDISPATCH_SIGNATURE|PROMOTE"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of kernels that are overridden
        for policy, entries in re.findall(rf"#define AT_FORALL_({policies})\(_\)((?:.*\\\n)*.*)", header):
            for name, overload in re.findall(r'(?:\b_\(|")(\w+)(?:(?:, |\.)(\w+))?[)"]', entries):
                op = getattr(getattr(torch.ops.aten, name), overload or "default")
                library.m.impl(op.name(), "AutocastCUDA", kernel_for(op, policy), False)  # type: ignore[union-attr]


def reach_cuda_autocast() -> None:
    """In this thread, send the CPU's tensors through CUDA's autocast too, whenever that is enabled."""
    torch._C._dispatch_tls_set_dispatch_key_included(_KEYS.AutocastCUDA, True)


def no_cuda_autocast() -> Any:
    return torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEYS.AutocastCUDA))


@cache
def is_always_composite(op: Any) -> bool:
    """Whether torch has no kernel for an op on any device, and writes it in terms of others."""
    return op.has_kernel_for_dispatch_key(_KEYS.CompositeImplicitAutograd)


def has_cpu_kernel(op: Any) -> bool:
    return op.has_kernel_for_dispatch_key(_KEYS.CPU)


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
    torch.cuda._initialized = True  # or checkpointing would not save the generator's state
    internals._cuda_getCurrentRawStream = raw_stream
    internals._cuda_getDevice = lambda: 0
    internals._cuda_clearCublasWorkspaces = lambda: None
    internals._cuda_CUDAAllocator_AllocatorState = object
    internals._set_cached_tensors_enabled = lambda enabled: None
    profile: Any = torch.autograd.profiler.profile  # it would warn of each op that it cannot time on the GPU
    start = profile.__init__
    profile.__init__ = lambda *args, **options: start(*args, **options | {"use_device": None})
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


def wrap_saved_tensor_hooks(wrap: Callable[[Function], Function]) -> None:
    hooks: Any = torch.autograd.graph.saved_tensors_hooks
    start = hooks.__init__
    hooks.__init__ = lambda self, pack_hook, unpack_hook: start(self, wrap(pack_hook), wrap(unpack_hook))


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor that this is a view of, or itself."""
    return tensor if tensor._base is None else tensor._base


def decomposition_of(op: Any) -> Function | None:
    """A function that does the work of an op with simpler ones."""
    return op.decompose if is_always_composite(op) else torch._decomp.decomposition_table.get(op)
