"""Runs a torch function, and works out beside each tensor its float64 value and how far a kernel may stray from that.

The function sees tensors of the real dtypes. Each storage has a shadow that is laid out alike, so views and ops in
place need no rules of their own.
"""

import contextlib
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from triton_mutate.capture import torch_api
from triton_mutate.seeds.pytorch.bounds import Bounded, Rule, Step, maybe_rounded, rule_for, settled

HALVES = (torch.bfloat16, torch.float16)  # the coarser first
_CASTS = ("_to_copy", "convert_element_type")
_SHIFTED = {"_softmax", "_safe_softmax", "_log_softmax", "logsumexp"}  # what they subtract cancels, right or not
_ALLOCATIONS = ("empty_like", "new_empty", "new_empty_strided", "empty_permuted")


@dataclass
class _Shadow:
    values: torch.Tensor
    errors: torch.Tensor
    dtype: torch.dtype  # of the real storage
    is_input: bool = False
    is_constant: bool = True  # it depends on no input's values
    is_cast: bool = False  # the function cast it to a half dtype itself, so a kernel may do that too


def bounded_outputs(function: Callable[..., Any], arguments: Sequence[Any]) -> list[tuple[torch.dtype, Bounded]]:
    """Each output's dtype, with its exact value and the error that computing it in fp32 may have."""
    tracker = _Tracker(torch_api.tensors_in(arguments))
    with _one_thread():
        with torch_api.dispatch_mode(tracker):
            outputs = outputs_of(function(*arguments))
        return [(output.dtype, tracker.view(output)) for output in outputs]


def outputs_of(returned: Any) -> list[torch.Tensor]:
    outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
    if not outputs or not all(isinstance(output, torch.Tensor) for output in outputs):
        raise ValueError("the function must return a tensor, or a tuple of tensors")
    return outputs


class _Tracker(torch_api.DispatchMode):
    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._shadows: weakref.WeakKeyDictionary[torch.UntypedStorage, _Shadow] = weakref.WeakKeyDictionary()
        self._within: list[str] = []  # the ops that are being taken apart
        self._half = next((dtype for dtype in HALVES if any(tensor.dtype == dtype for tensor in inputs)), None)
        for tensor in inputs:
            self._shadow(tensor).is_input, self._shadow(tensor).is_constant = True, False

    def view(self, tensor: torch.Tensor) -> Bounded:
        shadow, place = self._shadow(tensor), (tensor.shape, tensor.stride(), tensor.storage_offset())
        if shadow.dtype != tensor.dtype:
            raise ValueError(f"the function views {shadow.dtype} as {tensor.dtype}, which has no meaning in float64")
        return Bounded(shadow.values.as_strided(*place), shadow.errors.as_strided(*place))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__.removesuffix("_")
        is_composite = torch_api.is_always_composite(op)  # `to` and `reshape` count as views, and yet may copy
        if not is_composite and (torch_api.leaves_values_alone(op) or name in _ALLOCATIONS):
            return op(*args, **kwargs)
        if name == "_local_scalar_dense":  # `.item()`, as in torch's own checks of indices
            return self.view(args[0]).value.item()
        if not is_composite and (rule := rule_for(name, _is_elementwise(op, name))):
            return self._apply(rule, name, op, args, kwargs)
        parts = _variance if op is torch.ops.prims.var.default else torch_api.decomposition_of(op)
        if not parts or len(self._within) > 20:
            raise ValueError(f"no tolerance can be derived for `{(*self._within, name)[0]}`; write a Spec for this op")
        self._within.append(name)
        try:
            with torch_api.dispatch_mode(self):
                return parts(*args, **kwargs)
        finally:
            self._within.pop()

    def _apply(self, rule: Rule, name: str, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        tensors, written = torch_api.tensors_in([args, kwargs]), torch_api.mutated_arguments(op, args, kwargs)
        if any(self._shadow(tensor).is_input for tensor in written):
            raise ValueError(f"the function changes an input in `{name}_`, which a launcher may not; clone it first")
        arguments = dict(zip(torch_api.parameters_of(op), args, strict=False)) | kwargs
        indices = torch_api.tensors_in([arguments.get("index"), arguments.get("indices")])
        returned = op(*args, **kwargs)
        outputs = torch_api.tensors_in(returned)

        def run(values: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            fresh = iter([value.clone() if written else value for value in values])
            given, named = torch_api.map_tensors(lambda tensor: next(fresh), (args, kwargs))
            found = torch_api.tensors_in(op(*map(_widened, given), **{key: _widened(named[key]) for key in named}))
            if name in _CASTS and outputs[0].is_floating_point() and outputs[0].element_size() == 1:
                return [found[0].to(outputs[0].dtype).double()]  # rounding to fp8 is the point of such a cast
            return found

        positions = frozenset(number for number, one in enumerate(tensors) if any(one is index for index in indices))
        is_constant = all(self._shadow(tensor).is_constant for tensor in tensors)
        with _in_float64():
            step = Step(name, arguments, [*map(self._operand, tensors)], positions, run, self._half)
            results = run(step.values)
            errors = rule(step, results) if results[0].numel() else [torch.zeros(())] * len(results)
            for output, value, error in zip(outputs, results, errors, strict=True):
                found, shadow, view = settled(value, error), self._shadow(output), self.view(output)
                shadow.is_constant = is_constant
                shadow.is_cast = name in _CASTS and output.dtype in HALVES and not self._within
                is_position = is_constant and not output.is_floating_point()  # such as `interpolate` works out
                is_shift = name == "amax" and not _SHIFTED.isdisjoint(self._within)
                view.value.copy_(output if is_position else found.value)
                view.error.copy_(torch.zeros(()) if is_position or is_shift else found.error)
        return returned

    def _operand(self, tensor: torch.Tensor) -> Bounded:
        """A cast counts once its result is used. The rounding of an output is allowed for anyway."""
        found = self.view(tensor)
        return maybe_rounded(found, tensor.dtype) if self._shadow(tensor).is_cast else found

    def _shadow(self, tensor: torch.Tensor) -> _Shadow:
        """A storage that is new here holds exact values: it is an input, a constant, or about to be written."""
        storage = tensor.untyped_storage()
        if storage not in self._shadows:
            whole = tensor.detach().as_strided((storage.nbytes() // tensor.element_size(),), (1,), 0)
            values = whole.to(_widened(whole.dtype), copy=True)
            self._shadows[storage] = _Shadow(values, torch.zeros_like(values, dtype=torch.float64), tensor.dtype)
        return self._shadows[storage]


def _is_elementwise(op: Any, name: str) -> bool:
    """torch's primitives have no tags, but are named like its functions."""
    alike = torch_api.ops_named_like(getattr(torch, name, None))[1] if op.namespace == "prims" else [op]
    return any(torch.Tag.pointwise in one.tags for one in alike)


def _widened(argument: Any) -> Any:
    return torch.float64 if isinstance(argument, torch.dtype) and argument.is_floating_point else argument


def _variance(x: torch.Tensor, dims: list[int], correction: float = 1, **options: Any) -> torch.Tensor:
    """In two passes, as accurate as Welford's method. The mean of the squares less the square of the mean is not."""
    centred = x - x.mean(dims, keepdim=True)
    return (centred * centred).sum(dims) / max(math.prod(x.shape[dim] for dim in dims) - correction, 0)


@contextlib.contextmanager
def _in_float64() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Graders work side by side, one to a core."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
