"""What an op's spec shows of the ways in which it can be varied soundly."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from triton_mutate.ir.dtypes import is_float, widen
from triton_mutate.search.cases import STEPPED, Case
from triton_mutate.search.domain import Domain
from triton_mutate.search.drawing import draw
from triton_mutate.seeds.catalogue import Op
from triton_mutate.seeds.spec import Expected, Host, Spec
from triton_mutate.seeds.variants.variation import Action, Step, Variation

_TILE = 16
_INTEGERS = ("int32", "int64")


@dataclass(frozen=True)
class Traits:
    parameters: tuple[str, ...]
    ranks: dict[str, int]  # of the tensors
    leaders: frozenset[str]  # the tensors that always have the first one's dtype, which results take by default
    floats: frozenset[str]  # the tensors that may hold any floats
    wide: frozenset[str]  # those of them that may be fp32
    strided: frozenset[str]  # those whose axes can change places: they take any strides, with offsets below 2^31
    results: int
    result: Expected  # the first, on the first case
    dtypes: frozenset[str]  # that the first result can have
    takes_tensors: bool  # a step can have a tensor of the result's shape

    @property
    def gives_floats(self) -> bool:
        return all("float" in dtype for dtype in self.dtypes)

    @property
    def can_transpose(self) -> bool:
        return self.result.value.ndim == 2 and not self.result.contiguous

    @property
    def other_dtypes(self) -> list[str]:
        """An allowance for terms that are rounded to the inputs' dtype is reckoned in the result's, so it pins that."""
        if np.any(self.result.rounded_terms):
            return []
        usable = ("float32", "float16", "bfloat16") if self.gives_floats else _INTEGERS
        return [dtype for dtype in usable if {dtype} != self.dtypes]

    def allows(self, step: Step) -> bool:
        if not self.gives_floats:
            is_whole = bool(step.constant) and float(step.constant).is_integer()
            return is_whole and not step.argument and step.action is not Action.LEAK and self.dtypes <= {*_INTEGERS}
        if step.is_tensor:
            return bool(step.argument) and self.takes_tensors and step.action is not Action.LEAK
        # A shift drowns small errors, so it must be an argument, which some cases set to zero.
        return bool(step.argument or (step.constant and step.action is not Action.SHIFT))

    def misfit(self, variation: Variation, spec: Spec) -> str | None:
        """Why a variation is none of this op."""
        names = [given.name for given in variation.inputs] + [s.argument for s in variation.steps if s.argument]
        if len(variation.inputs) != len(self.parameters) or sorted(set(names)) != sorted(variation.parameters):
            return "its parameters are not the op's"
        own = dict(zip(self.parameters, variation.inputs, strict=True))
        tensors = {own[name].name: name in self.leaders for name in self.ranks}
        tensors |= {step.argument: True for step in variation.steps if step.argument and step.is_tensor}
        checks = {
            "it names an argument twice": len(names) == len(set(names)),
            "its first tensor has another dtype": next(tensors[n] for n in variation.parameters if n in tensors),
            "it changes an argument that cannot be changed so": all(
                (not given.negated or name in self.floats)
                and (not given.halved or name in self.wide)
                and (not given.axes or (name in self.strided and sorted(given.axes) == [*range(self.ranks[name])]))
                for name, given in own.items()
            ),
            "the result cannot take its steps": all(map(self.allows, variation.steps)),
            "the result cannot be transposed": not variation.transposed or self.can_transpose,
            "the result cannot have its dtype": variation.dtype in (None, *self.other_dtypes),
            "its rule on copies is not the op's": spec.host is Host.COPY or variation.no_copies == (not spec.host),
        }
        return next((problem for problem, holds in checks.items() if not holds), None)


@lru_cache(maxsize=64)
def traits_of(op: Op) -> Traits:
    spec, domain = op.spec, op.spec.domain
    listed = spec.cases(_TILE)
    first, tensors = listed[0], listed[0].tensors
    dtypes = {name: [case.tensors[name].dtype for case in (*listed, *spec.timing)] for name in tensors}
    leading = next(iter(dtypes.values()))
    floats = frozenset(domain.free_tensors(first) if domain else ())
    with np.errstate(all="ignore"):
        results = spec.expected(first, [*some_arguments(first).values()])
    far = domain.far if isinstance(domain, Domain) else ()
    strided = set()
    for option in domain.any_strides if domain else ():
        moved = [name for name, tensor in first.changed({option: STEPPED}).tensors.items() if tensor.layout == STEPPED]
        strided |= {name for name in moved if len(moved) == 1 and len(tensors[name].shape) > 1 and name not in far}
    return Traits(
        parameters=tuple(first.arguments),
        ranks={name: len(tensor.shape) for name, tensor in tensors.items()},
        leaders=frozenset(name for name in tensors if dtypes[name] == leading),
        floats=floats,
        wide=frozenset(name for name in floats if "float32" in dtypes[name]),
        strided=frozenset(strided),
        results=len(results),
        result=results[0],
        dtypes=frozenset([results[0].dtype] if results[0].dtype else leading),
        takes_tensors=bool(domain and spec.partial_reference and not far and not results[0].dtype),
    )


def some_arguments(case: Case) -> dict[str, Any]:
    """One draw of them, as a reference takes them."""
    arguments, rng = dict(case.arguments), np.random.default_rng(0)
    drawn = {name: np.broadcast_to(draw(tensor, rng), tensor.shape) for name, tensor in case.tensors.items()}
    exact = {name: widen(array).astype(np.float64) if is_float(array.dtype) else array for name, array in drawn.items()}
    return arguments | exact
