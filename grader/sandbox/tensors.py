"""Tensors with shapes and strides but no values, and the steps that torch's ops on them amount to."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from triton_mutate.base import limits
from triton_mutate.capture import streams, torch_api
from triton_mutate.capture.gaps import Gap
from triton_mutate.capture.generators import drawing_on_gpu
from triton_mutate.capture.placement import FROM_DATA, CudaTensors, check_one_device, names_cuda, refuse_numpy
from triton_mutate.grader.sandbox.moves import BLANK, META, Moves, NotTriton
from triton_mutate.grader.sandbox.storages import check_size, current_line

__all__ = ["NotTriton", "RandomInputs", "Tape", "ValuelessTensors", "current_line"]

_Tensor: Any = torch.Tensor
# torch's own C++ takes these apart into allocations, views, fills and copies.
_COMPOSITES = frozenset(
    """
    empty_like empty_permuted zeros zeros_like ones ones_like full full_like new_empty new_empty_strided new_zeros
    new_ones new_full clone _to_copy constant_pad_nd repeat stack fill zero copy block_diag diag_embed slice_scatter
    select_scatter _foreach_zero_ _foreach_copy_
    resize_as_
    """.split()
)
_HOST_READS = ("_local_scalar_dense", "_to_copy", "equal", "is_nonzero")
_UNIFORM = ("empty", "zeros", "ones", "full")


class RandomInputs(Gap):
    """The sign of a self-test."""


class Tape(Moves, torch_api.DispatchMode):
    """Turns the torch ops of one call after another into steps."""

    def __init__(self) -> None:
        super().__init__()
        self.loading = True
        self.resume: Callable[[], Any] = contextlib.nullcontext  # makes the modes active again, for the user's code

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace not in ("aten", "prim", "prims", "profiler") or torch_api.has_python_cuda_kernel(func):
            with torch_api.no_function_modes():
                tensors = torch_api.tensors_in((args, kwargs))
                key = "CUDA" if any(tensor.is_meta for tensor in tensors) else "CPU"
            if key == "CUDA" or func.namespace != "aten":
                with self.resume():
                    return torch_api.kernel_of(func, key)(*args, **kwargs or {})
        with torch_api.no_function_modes():
            return self._dispatch(func, args, kwargs or {})

    def _dispatch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        given = torch_api.tensors_in((args, kwargs))
        tensors = [tensor for tensor in given if tensor.is_meta]
        device = kwargs.get("device")
        if not tensors and device != META:
            return _on_host(func, name, given, args, kwargs)
        if name in ("empty", "empty_strided"):
            result = func(*args, **kwargs)
            self.storage(result)
            return result
        if torch_api.is_always_composite(func):
            return self._decompose(func, args, kwargs)
        if torch_api.leaves_values_alone(func):
            return func(*args, **kwargs)
        if (name in _COMPOSITES or torch.Tag.view_copy in func.tags) and device in (None, META):
            return self._decompose(func, args, kwargs)
        if len(tensors) < len(given):
            check_one_device(func, args, kwargs, lambda tensor: tensor.is_meta)
        if name in self._handlers:
            return self._handlers[name](*args, **kwargs)
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if self.loading and is_random:
            raise RandomInputs("there is no stand-in for random tensors that are made on import")
        replaced = (
            args[0] if is_random and name.endswith("_") and not self.storage(args[0]).traced else kwargs.get("out")
        )
        read = [tensor for tensor in tensors if tensor is not replaced]
        is_move = name.rstrip("_") in ("cat", "index_put", "index_copy", "index_fill", "masked_fill")
        if all(map(self.is_known, read)) and not (is_move and any(map(self._is_large_or_traced, read))):
            with drawing_on_gpu(kwargs.get("generator"), True) if is_random else contextlib.nullcontext():
                return self._compute(func, args, kwargs)
        if name in self._on_data:
            return self._on_data[name](*args, **kwargs)
        if f"{name}_" in self._on_data and not kwargs:
            return self._on_data[f"{name}_"](self._copy(torch.empty_like(args[0]), args[0]), *args[1:])
        if name in _HOST_READS:
            raise NotTriton("the launcher reads a tensor's values on the host")
        raise NotTriton(f"the launcher calls torch's `{name}` on data")

    def _is_large_or_traced(self, tensor: torch.Tensor) -> bool:
        """Whether fills and copies describe a change to it better than all of its values would."""
        return self.storage(tensor).traced or tensor.numel() > 2**12

    def _decompose(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        with self:
            return torch_api.run_composite(func, *args, **kwargs)

    def _compute(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run an op that depends on no input for real."""
        originals: dict[int, torch.Tensor] = {}

        def real(tensor: torch.Tensor) -> torch.Tensor:
            values = self.values(tensor)
            originals[id(values)] = tensor
            return values

        stays = kwargs.get("device") in (None, META)
        args, kwargs = torch_api.map_tensors(real, (args, kwargs | ({"device": "cpu"} if "device" in kwargs else {})))
        result = func(*args, **kwargs)
        for changed in torch_api.mutated_arguments(func, args, kwargs):
            self.write(
                originals[id(changed)].resize_(changed.shape) if "out" in kwargs else originals[id(changed)], changed
            )

        def stand_in(values: torch.Tensor) -> torch.Tensor:
            if id(values) in originals:
                return originals[id(values)]
            return self.write(
                torch.empty_strided(values.shape, values.stride(), dtype=values.dtype, device=META), values
            )

        return torch_api.map_tensors(stand_in, result) if stays else result


class ValuelessTensors(CudaTensors):
    """Adds what meta tensors lack: addresses, values from Python, and a refusal to be read that reaches no mode."""

    def __init__(self, tape: Tape) -> None:
        super().__init__("meta")
        self._tape, tape.resume = tape, self.active
        self._answers[_Tensor.data_ptr] = tape.address
        self._answers[_Tensor.tolist] = lambda tensor: tensor.cpu().tolist()
        self._answers[_Tensor.numpy] = self._answers[_Tensor.__array__] = _numpy
        self._answers[_Tensor.__format__] = lambda tensor, spec: "nan" if spec else repr(tensor)
        self._answers[_Tensor.__repr__] = lambda tensor, **_: f"tensor(..., size={tuple(tensor.shape)})"
        self._answers[_Tensor.new_tensor] = self._new_tensor
        self._answers[_Tensor.new] = self._new
        self._answers[_Tensor.__getitem__] = lambda tensor, index: tensor[_as_tensors(index)]
        self._answers[_Tensor.__setitem__] = _set_item

    def take_over(self) -> None:
        super().take_over()
        streams.Event.milliseconds = 1.0  # a launcher that tunes itself computes with times, and none is ever shown
        storages: Any = torch.UntypedStorage
        real, device = storages.data_ptr, storages.device.__get__

        def address(storage: torch.UntypedStorage) -> int:
            return next((start for start, meta in self._addressed() if meta is storage), None) or real(storage)

        storages.data_ptr = address
        storages.device = property(lambda storage: streams.CUDA if device(storage) == META else device(storage))

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with self._tape, super().active():
            yield

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Values that go from Python straight to a meta tensor reach no dispatch mode.
        if func in FROM_DATA and kwargs:
            device, data = kwargs.get("device"), args[0] if args else kwargs.get("data")
            if (names_cuda(device) or device == META) and not isinstance(data, torch.Tensor):
                values = func(*torch_api.map_tensors(_Tensor.cpu, args), **kwargs | {"device": "cpu"})
                return super().__torch_function__(_Tensor.to, types, (values, device))
        return super().__torch_function__(func, types, args, kwargs)

    def _admit(self, tensor: torch.Tensor) -> bool:
        if super()._admit(tensor) and not tensor.is_meta:
            raise Gap("there is no stand-in for pinned memory as a kernel's argument")
        return tensor.is_meta

    def _addressed(self) -> Sequence[tuple[int, torch.UntypedStorage]]:
        return self._tape.addressed()

    def _new_tensor(self, like: torch.Tensor, data: Any, **options: Any) -> torch.Tensor:
        given = {name: value for name, value in options.items() if value is not None}
        return self.__torch_function__(torch.tensor, (), (data,), {"dtype": like.dtype, "device": META} | given)

    def _new(self, like: torch.Tensor, *args: Any) -> torch.Tensor:
        is_size = not args or isinstance(args[0], int | torch.Size)
        return like.new_empty(*args or (0,)) if is_size else self._new_tensor(like, *args)


def _on_host(func: Any, name: str, given: list[torch.Tensor], args: Any, kwargs: dict[str, Any]) -> Any:
    """A host tensor of one value may be of any size, as long as it is only moved to the GPU."""
    if not func.is_view and any(hasattr(tensor.untyped_storage(), "is_large") for tensor in given):
        if name == "clone":  # as in pinning it
            return args[0]
        check_size(limits.SANDBOX_MEMORY_BYTES)
    if name not in _UNIFORM or "out" in kwargs:
        return func(*args, **kwargs)
    is_large = math.prod(args[0]) * (kwargs.get("dtype") or torch.float32).itemsize > 4 * limits.CONSTANT_BYTES
    result = func([1] * len(args[0]) if is_large else args[0], *args[1:], **kwargs)
    storage = result.untyped_storage()
    if name == "empty":
        storage.fill_(BLANK)
        storage.blank = True
    if is_large:
        storage.is_large = True
        return result.as_strided(args[0], [0] * len(args[0]))
    return result


def _as_tensors(index: Any) -> Any:
    """Lists in an index become tensors on the host."""
    if isinstance(index, tuple):
        return tuple(map(_as_tensors, index))
    if isinstance(index, list | range) and not any(isinstance(part, slice | torch.Tensor | None) for part in index):
        return torch.tensor(index, dtype=None if len(index) else torch.int64, device="cpu")
    return torch.as_tensor(index, device="cpu") if type(index).__name__ == "ndarray" else index


def _set_item(tensor: torch.Tensor, index: Any, value: Any) -> None:
    if isinstance(value, int | float):
        value = torch.full((), value, dtype=tensor.dtype, device=META)
    tensor[_as_tensors(index)] = value


def _numpy(tensor: torch.Tensor, *args: Any, force: bool = False, **options: Any) -> Any:
    values = tensor.cpu()
    if not force:
        refuse_numpy()
    return values.numpy(force=True)
