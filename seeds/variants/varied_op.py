"""Rebuilds a variant from its op and its variation: the reference, the slack, the cases and the written contract."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from triton_mutate.search.cases import DENSE, Arguments, Case, Coordinate, Tensor
from triton_mutate.search.domain import Domain
from triton_mutate.seeds.catalogue import Op, OpError
from triton_mutate.seeds.families import LAYOUTS, VECTOR_LAYOUTS
from triton_mutate.seeds.spec import Expected, Host, PartialReference, Spec
from triton_mutate.seeds.variants import wording
from triton_mutate.seeds.variants.inputs import as_the_op_gets, operand_values, varied_tensor
from triton_mutate.seeds.variants.steps import SCALARS, after_integer_steps, after_steps
from triton_mutate.seeds.variants.traits import traits_of
from triton_mutate.seeds.variants.variation import Action, Variation

Build = Callable[..., Arguments]


@dataclass(frozen=True, eq=False, kw_only=True)
class VariedOp(Op):
    """It has its op's name, folder and family. Its `source` is empty where the answer is withheld, as in a handout."""

    base: Op
    variation: Variation

    def __reduce__(self) -> tuple[Any, Any]:
        return varied, (self.base, self.variation, self.source)


def variation_of(op: Op) -> Variation | None:
    return op.variation if isinstance(op, VariedOp) else None


@cache  # other caches hold on to each op that they see, so a variant must be one object however often it is asked for
def varied(op: Op, variation: Variation, source: str = "") -> VariedOp:
    """Raises `OpError` if the variation does not fit the op."""
    if problem := traits_of(op).misfit(variation, op.spec):
        raise OpError(f"this is no variation of {op.name}: {problem}")
    return VariedOp(op.folder, source, _Varier(op, variation).spec(), base=op, variation=variation)


class _Varier:
    """The argument of step n is the option `step{n}` of each case: a scalar's value, or a tensor's layout."""

    def __init__(self, op: Op, variation: Variation) -> None:
        self._spec, self._traits, self._variation = op.spec, traits_of(op), variation
        self._inputs = dict(zip(self._traits.parameters, variation.inputs, strict=True))
        self._steps = {f"step{number}": step for number, step in enumerate(variation.steps) if step.argument}
        self._builds: dict[Build, Build] = {}
        layouts = (DENSE,) if variation.no_copies else LAYOUTS if self._traits.result.value.ndim > 1 else VECTOR_LAYOUTS
        self._options: dict[str, Sequence[Any]] = {
            option: layouts if step.is_tensor else SCALARS[step.action] for option, step in self._steps.items()
        }
        self._shifted: dict[Coordinate, Any] = {
            option: self._options[option][1]
            for option, step in self._steps.items()
            if step.action is Action.SHIFT and not step.is_tensor
        }

    def spec(self) -> Spec:
        """It keeps the op's `seed_constants`, so that a verdict is the same with or without the variant's seed."""
        spec, gemm = self._spec, self._spec.gemm
        return replace(
            spec,
            launcher=self._variation.launcher,
            contract=wording.contract(spec, self._traits, self._variation),
            reference=self._reference,
            reference_takes_case=True,
            cases=lambda tile: list(self._listed(tile)),
            timing=[case.changed(self._shifted) for case in self._cases(spec.timing)],
            limits=self._cases(spec.limits),
            sweep=self._cases(spec.sweep),
            sharp=spec.sharp and {**spec.sharp, **dict.fromkeys(self._shifted, 0.0)},
            past_fp32=self._cases(spec.past_fp32),
            host=Host.NOTHING if self._variation.no_copies else spec.host,
            gemm=gemm and (lambda *problem: (case := gemm(*problem)) and self._case(case)),
            torch_equivalent=None,
            domain=self._domain(spec.domain) if spec.domain else None,
            partial_reference=spec.partial_reference and PartialReference(self._shape, self._line),
        )

    def _listed(self, tile: int) -> Iterator[Case]:
        """Each of the op's cases is there with no shift, so it is as sharp as it was, and again with one."""
        listed = self._spec.cases(tile)
        for case in self._cases(listed):
            yield case
            if self._shifted:
                yield case.changed(self._shifted)
        if not self._spec.domain:  # nothing else would try a scalar's other values
            first = self._case(listed[0])
            yield from (first.changed({name: value}) for name, values in self._options.items() for value in values[1:])

    def _domain(self, domain: Domain) -> Domain:
        return replace(
            domain,
            case=lambda *sizes, **options: self._case(domain.case(*sizes, **options)),
            options={**domain.options, **self._options},
            far=[self._inputs[name].name for name in domain.far],
            fixed=[self._inputs[name].name for name in domain.fixed],
        )

    def _cases(self, cases: Iterable[Case]) -> list[Case]:
        return [self._case(case) for case in cases]

    def _case(self, case: Case) -> Case:
        if case.build not in self._builds:
            self._builds[case.build] = self._varied_build(case.build)
        redrawn = tuple((self._inputs[name].name, values) for name, values in case.redrawn)
        return Case(self._builds[case.build], case.sizes, case.options, redrawn)

    def _ops_own(self, case: Case) -> Case:
        build = next(own for own, varied_build in self._builds.items() if varied_build is case.build)
        names = {given.name: name for name, given in self._inputs.items()}
        options = tuple((name, value) for name, value in case.options if name not in self._options)
        redrawn = tuple((names[name], values) for name, values in case.redrawn if name in names)
        return Case(build, case.sizes, options, redrawn)

    def _varied_build(self, build: Build) -> Build:
        def varied_build(*sizes: int, **options: Any) -> Arguments:
            chosen = {option: options.pop(option, values[0]) for option, values in self._options.items()}
            own = build(*sizes, **options)
            arguments = {
                given.name: varied_tensor(value, given) if isinstance(value, Tensor) else value
                for given, value in zip(self._variation.inputs, own.values(), strict=True)
            }
            for option, step in self._steps.items():
                value = chosen[option]
                if step.is_tensor:
                    dtype = next(tensor.dtype for tensor in own.values() if isinstance(tensor, Tensor))
                    values = operand_values(step.action is Action.SHIFT)
                    value = Tensor(self._result_shape(own.values()), dtype, value, values)
                arguments[step.argument or ""] = value
            return {name: arguments[name] for name in self._variation.parameters}

        signature, keyword = inspect.signature(build), inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(option, keyword, default=values[0]) for option, values in self._options.items()]
        parameters = sorted([*signature.parameters.values(), *added], key=lambda parameter: parameter.kind)
        vars(varied_build)["__signature__"] = signature.replace(parameters=parameters)  # a case reads defaults there
        return varied_build

    def _split(self, arguments: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The op's own arguments, and the operand of each step."""
        named = dict(zip(self._variation.parameters, arguments, strict=True))
        own = [as_the_op_gets(named[given.name], given) for given in self._variation.inputs]
        return own, [named[step.argument] if step.argument else step.constant for step in self._variation.steps]

    def _reference(self, *arguments: Any, case: Case) -> tuple[Expected, ...]:
        own, operands = self._split(arguments)
        first, *others = self._spec.expected(self._ops_own(case), own)
        return self._finished(first.mapped(np.transpose) if self._variation.transposed else first, operands), *others

    def _finished(self, expected: Expected, operands: Sequence[Any]) -> Expected:
        variation, dtype = self._variation, self._variation.dtype or min(self._traits.dtypes)
        if not self._traits.gives_floats:
            expected = after_integer_steps(expected, variation.steps, dtype)
        elif variation.steps:
            expected = after_steps(expected, variation.steps, operands)
        return replace(expected, dtype=variation.dtype or expected.dtype)

    def _result_shape(self, own: Iterable[Any]) -> tuple[int, ...]:
        assert self._spec.partial_reference
        shape = tuple(self._spec.partial_reference.shape(*own))
        return shape[::-1] if self._variation.transposed else shape

    def _shape(self, *arguments: Any) -> tuple[int, ...]:
        return self._result_shape(self._split(arguments)[0])

    def _line(self, index: tuple[Any, ...], *arguments: Any) -> Expected:
        assert self._spec.partial_reference
        (own, operands), line = self._split(arguments), self._spec.partial_reference.line
        if self._variation.transposed:  # each element lies in another line of the op's own result
            expected = _joined([line((int(row), np.array(index[:1])), *own) for row in index[1]])
        else:
            expected = line(index, *own)
        steps = zip(self._variation.steps, operands, strict=True)
        return self._finished(expected, [operand[index] if step.is_tensor else operand for step, operand in steps])


def _joined(elements: Sequence[Expected]) -> Expected:
    names = [
        name for name in ("value", "slack", "rounded_terms", "typical_terms") if vars(elements[0])[name] is not None
    ]
    joined: dict[str, Any] = {name: np.hstack([vars(element)[name] for element in elements]) for name in names}
    return replace(elements[0], **joined)
