"""CPU tensors that pass for CUDA ones, through autograd, autocast and custom ops too."""

import contextlib
import inspect
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch

from triton_mutate.capture import torch_api
from triton_mutate.capture.gaps import gap_behind
from triton_mutate.capture.generators import drawing_on_gpu
from triton_mutate.capture.placement import FROM_DATA, CudaTensors, names_cuda, refuse_numpy
from triton_mutate.live.autocast import take_over_autocast
from triton_mutate.live.cuda_kernels import take_over_registration
from triton_mutate.live.cuda_ops import HALVES, PRODUCTS, CudaOps, accumulates
from triton_mutate.live.graphs import capturing, take_over_graphs
from triton_mutate.live.host_types import take_over_host_types
from triton_mutate.live.sides import Side, calling_on, mark, running, side_of, storage_of

_Tensor: Any = torch.Tensor
_QUERIES = {  # the most frequent calls, and the same on any device
    *(getattr(_Tensor, name).__get__ for name in "shape dtype ndim requires_grad layout grad_fn is_leaf".split()),
    *(getattr(_Tensor, name) for name in "size stride dim numel is_contiguous element_size storage_offset".split()),
}
_MOVES = (_Tensor.to, _Tensor.type_as, _Tensor.cpu, _Tensor.cuda)
_BACKWARD = (_Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_ATTENTION = torch.nn.functional.scaled_dot_product_attention
_DIRT = 0x7F7F7F7F7F7F7F7F


class _Traits(NamedTuple):
    """What a function of torch's may do, going by the ops that have its name."""

    is_factory: bool  # its result is on the default device, wherever the tensors that give its sizes are
    is_empty: bool
    is_random: bool
    accumulates: bool
    minds_dtypes: bool  # CUDA and the CPU take different ones
    runs_ops: bool  # and not the user's code


class _Token:
    """Lives as long as a node of autograd's graph."""


class RealTensors(CudaTensors):
    """Follows which tensors are on the GPU, and has torch treat those as CUDA would."""

    def __init__(self) -> None:
        super().__init__("cpu")
        self.dirty = True  # `torch.empty` holds NaN, so that using it shows
        self.exposed: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()  # whose addresses were asked for
        self._cuda_ops = CudaOps()
        self._half_graphs: weakref.WeakSet[_Token] = weakref.WeakSet()  # whose backward passes need `CudaOps`
        self._rewrites[_Tensor.numpy] = partial(_to_numpy, _Tensor.numpy)
        self._rewrites[_Tensor.__array__] = partial(_to_numpy, _Tensor.__array__)
        self._rewrites[_ATTENTION] = _attend

    def is_on_gpu(self, tensor: torch.Tensor) -> bool:
        return tensor.is_cpu and side_of(tensor) is not False

    def spread(self) -> None:
        """Be active from now on, and also in the places where torch would leave a mode behind."""
        self.__enter__()
        torch_api.wrap_backward(lambda engine: self.within(partial(self._backward, engine)))
        torch_api.wrap_saved_tensor_hooks(self.within)
        take_over_registration(self.within)
        take_over_autocast()
        torch_api.reach_cuda_autocast()
        take_over_graphs()
        take_over_host_types()
        torch.serialization.register_package(1, _saved_location, _loaded_storage)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        torch_api.reach_cuda_autocast()
        with calling_on(None), super().active():
            yield

    def issue(self, launch: Callable[[], None]) -> None:
        __tracebackhide__ = True  # from pytest
        if capturing.work is None:
            launch()
        else:
            capturing.work.append(launch)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        if func in _QUERIES:
            return func(*args, **kwargs)
        if func is _Tensor.data_ptr:
            self.exposed.add(args[0].untyped_storage())
            return func(*args)
        if func in self._answers:
            return super().__torch_function__(func, types, args, kwargs)

        traits = _traits(func)
        sources = [] if func in FROM_DATA and args and isinstance(args[0], list | tuple) else _sources(args, kwargs)
        sides = [side_of(tensor) for tensor in sources]
        side = True if True in sides else None if None in sides else False
        is_mixed = side and False in sides
        destination = self._destination(func, args, kwargs) if "device" in kwargs or func in _MOVES else None
        is_move = destination is not None and not traits.is_factory and bool(sources) and sides[0] is not destination
        if destination is not None:
            side = destination
        elif not sources or (traits.is_factory and not any(tensor.dim() for tensor in sources)):
            side = self.by_default

        needs_ops = side is not False and traits.runs_ops and (is_mixed or _differs_on_cuda(traits, sources, kwargs))
        outer, running.call = running.call, False if is_move and func in _MOVES else side
        try:
            if needs_ops or traits.is_random:
                result = self._run_as_cuda(func, types, args, kwargs, side, needs_ops)
            else:
                result = super().__torch_function__(func, types, args, kwargs)
        except Exception as error:
            if side and (gap := gap_behind(error)):
                raise gap from error
            raise
        finally:
            running.call = outer

        if isinstance(result, torch.Tensor):
            if destination is not None:
                result = _arrived(result, destination, sources)
            if side and traits.is_empty and side_of(result) is None:  # and so not from a kernel that overrides it
                _soil(result, self.dirty)
            mark(result, side)
        elif isinstance(result, tuple | list):  # such as that of `sort` or `split`
            for tensor in _sources(result, {}):
                mark(tensor, side)
        return result

    def _run_as_cuda(self, func: Any, types: Any, args: Any, kwargs: Any, side: Side, needs_ops: bool) -> Any:
        __tracebackhide__ = True
        with contextlib.ExitStack() as stack:
            if _traits(func).is_random:
                stack.enter_context(drawing_on_gpu(kwargs.get("generator"), side))
            if needs_ops:
                stack.enter_context(torch_api.dispatch_mode(self._cuda_ops))
            result = super().__torch_function__(func, types, args, kwargs)
        for tensor in _sources((result,), {}) if needs_ops else ():
            node: Any = tensor.grad_fn
            if node:
                self._half_graphs.add(node.metadata.setdefault(_Token, _Token()))
        return result

    def _backward(self, engine: Callable[..., Any], roots: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with torch_api.no_function_modes():
            side = any(map(self.is_on_gpu, _sources(roots, {})))
        outer, running.backward = running.backward, side
        try:
            with torch_api.dispatch_mode(self._cuda_ops) if self._half_graphs else contextlib.nullcontext():
                return engine(roots, *args, **kwargs)
        finally:
            running.backward = outer

    def _destination(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Side:
        """The side that a call asks for its result. None if it names no device."""
        if func in (_Tensor.cpu, _Tensor.cuda):
            return func is _Tensor.cuda
        device = kwargs.get("device", args[1] if func in _MOVES and len(args) > 1 else None)
        if isinstance(device, torch.Tensor):
            return side_of(device)
        return device is self._home or names_cuda(device) if isinstance(device, str | int | torch.device) else None

    def _admit(self, tensor: torch.Tensor) -> bool:
        mark(tensor, True)
        return super()._admit(tensor)

    def _addressed(self) -> Sequence[tuple[int, torch.UntypedStorage]]:
        return [(storage.data_ptr(), storage) for storage in self.exposed]


@lru_cache(maxsize=4096)
def _traits(func: Any) -> _Traits:
    name, ops = torch_api.ops_named_like(func)
    is_users = func in _BACKWARD or any(op.namespace != "aten" for op in ops)
    is_python = inspect.isfunction(func) and not ops and not name.startswith("__")
    is_elementwise = any(torch.Tag.pointwise in op.tags for op in ops)
    return _Traits(
        is_factory=any("pin_memory" in torch_api.parameters_of(op) for op in ops)
        and not (name.endswith("_like") or name.startswith(("new_", "to", "_to"))),
        is_empty=name.removeprefix("new_") in ("empty", "empty_like", "empty_strided", "empty_permuted"),
        is_random=any(torch.Tag.nondeterministic_seeded in op.tags for op in ops)
        or (is_python and any(word in name for word in ("dropout", "uniform_", "gumbel", "attention"))),
        accumulates="matmul" in name or is_python or (any(map(accumulates, ops)) and not is_elementwise),
        minds_dtypes=name in (*PRODUCTS, "histc", "linear", "einsum") or "matmul" in name,
        runs_ops=not is_users,
    )


def _sources(args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    found = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, tuple) or (type(value) is list and value and isinstance(value[0], torch.Tensor)):
            found += [part for part in value if isinstance(part, torch.Tensor)]
    return found


def _differs_on_cuda(traits: _Traits, sources: list[torch.Tensor], kwargs: dict[str, Any]) -> bool:
    if traits.minds_dtypes and ("out_dtype" in kwargs or not all(tensor.is_floating_point() for tensor in sources)):
        return True
    return traits.accumulates and (any(tensor.dtype in HALVES for tensor in sources) or torch.is_autocast_enabled())


def _arrived(result: torch.Tensor, side: bool, sources: Sequence[torch.Tensor]) -> torch.Tensor:
    """A move between devices is a copy, and so is the way back of its gradient."""
    if not result.is_cpu:
        return result
    was = side_of(result)
    is_shared = was is not None or any(storage_of(result) is storage_of(source) for source in sources)
    if is_shared and was is not side and not (was is None and side and running.backward):
        is_leaf = result.requires_grad and not sources
        with calling_on(False):
            result = result.detach().clone().requires_grad_() if is_leaf else result.clone()
    if sources and result.grad_fn and (origin := side_of(sources[0])) is (not side):
        result.grad_fn.register_hook(partial(_moved_back, origin))
    return result


def _moved_back(side: bool, gradients: Sequence[Any], _: Any) -> tuple[Any, ...]:
    return tuple(None if gradient is None else gradient.to("cuda" if side else "cpu") for gradient in gradients)


def _to_numpy(convert: Callable[..., Any], tensor: torch.Tensor, *args: Any, **options: Any) -> Any:
    if side_of(tensor) and not options.get("force"):
        refuse_numpy()
    with calling_on(False):
        return convert(tensor.clone() if side_of(tensor) else tensor, *args, **options)


def _attend(*args: Any, **options: Any) -> torch.Tensor:
    """The CPU lacks some of CUDA's backends, so the plain one stays on whichever were asked for."""
    was_enabled = torch.backends.cuda.math_sdp_enabled()
    torch.backends.cuda.enable_math_sdp(True)
    try:
        return _ATTENTION(*args, **options)
    finally:
        torch.backends.cuda.enable_math_sdp(was_enabled)


def _saved_location(storage: Any) -> str | None:
    return "cuda:0" if getattr(storage, "on_gpu", False) else None


def _loaded_storage(storage: Any, location: str) -> Any:
    if location != "cpu" and not names_cuda(location):
        return None
    storage.on_gpu = location != "cpu"
    return storage


def _soil(tensor: torch.Tensor, dirty: bool) -> None:
    if not tensor.is_cpu or tensor.layout is not torch.strided or tensor.is_complex() or tensor.is_quantized:
        return
    with torch_api.no_modes():
        tensor = tensor.detach()
        if not dirty:
            tensor.zero_()
        elif tensor.is_floating_point():
            tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).fill_(-1)
        else:
            tensor.fill_(_DIRT >> (64 - 8 * tensor.element_size()))
