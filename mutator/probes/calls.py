"""A recorded call at other sizes, layouts, dtypes, magnitudes and flags, with related sizes kept related."""

import itertools
import math
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from triton_mutate.mutator.probes import names
from triton_mutate.mutator.probes.assumptions import Excluded, meets
from triton_mutate.mutator.probes.literals import Path, leaves, literal, with_leaves
from triton_mutate.mutator.probes.recording import Call
from triton_mutate.mutator.probes.tensors import FLOATS, LAYOUTS, Floats, Listed, TensorSpec, Whole
from triton_mutate.mutator.probes.watching import SMALL_WORK
from triton_mutate.search.cases import Case
from triton_mutate.search.inferred import Inferred, Size

ALL, GRADIENT = "*", "the gradient"
OTHER_CONFIGS = (-1, 5)  # the last is often the largest, and one from the middle mixes large and small tiles
_MOST_FIXED = 4
_BUILT = "<constructor>"  # the first step of the path of a constructor's argument
# How to change floats, and how far that is from everyday use.
MAGNITUDES: dict[str, tuple[Callable[[Floats], Floats], float]] = {
    "large": (lambda old: replace(old, scale=old.scale * 30, shift=old.shift * 30), 1.5),
    "tiny": (lambda old: replace(old, scale=old.scale * 1e-3, shift=old.shift * 1e-3), 1.0),
    "zero": (lambda old: old if old.is_uniform and old.shift > 0 else Floats(0, 0.0), 1.5),
    "huge": (lambda old: replace(old, scale=old.scale * 300, shift=old.shift * 300), 3.0),
    "vast": (lambda old: replace(old, scale=old.scale * 1e5, shift=old.shift * 1e5), 4.0),
    "far below zero": (lambda old: old if old.is_uniform else replace(old, shift=-200.0), 2.0),
    "far above zero": (lambda old: old if old.is_uniform else replace(old, shift=200.0), 2.0),
}
_Formula = Callable[[Sequence[int]], int]


@dataclass(frozen=True)
class Program:
    """The source of one call. It leaves the tensors that the call returns in `out`."""

    setup: tuple[str, ...]
    call: tuple[str, ...]
    imports: frozenset[str]
    tensors: tuple[TensorSpec, ...]
    description: str


class VariedCall:
    """A case's options are `layout` and `values`, each with the tensor that it is for, `dtype`, `flip`, `omit`,
    `loss_scale`, `weights` and `tuned`, which has a module and the index of a config for its autotuners.

    Equal sizes are taken for one size. If `loose`, that is only so where they are the same axis, counted from the last.
    The axes that are `apart`, by their tensors' names and their numbers, are a size of their own.
    """

    def __init__(self, call: Call, loose: bool = False, apart: Collection[tuple[str, int]] = ()) -> None:
        self.call, self._loose, self._apart = call, loose, apart
        self._indices: dict[Any, int] = {}
        self.has_backward = True
        self._values = {**call.arguments, _BUILT: call.built_with or {}}
        self._leaves = dict(leaves(self._values))
        self.tensors = {path: leaf for path, leaf in self._leaves.items() if isinstance(leaf, TensorSpec)}
        self._formulas: dict[Any, _Formula] = {}
        self.domain = Inferred(self._find_sizes(), self._work, self._allows)

    def _key(self, spec: TensorSpec, axis: int) -> Any:
        size, rank = spec.shape[axis], len(spec.shape)
        if size == 1:
            is_batch = axis == 0 and rank > 1 and rank == max(len(other.shape) for other in self.tensors.values())
            return "batch" if is_batch else None
        if (spec.name, axis) in self._apart:
            return size, "apart"
        return (size, axis - rank) if self._loose else size

    def _find_sizes(self) -> list[Size]:
        specs = sorted(self.tensors.values(), key=lambda spec: -math.prod(spec.shape))
        # A few channels or coefficients are more likely a constant of the op than a size.
        frozen = {size for spec in specs for size in spec.shape if 1 < size <= _MOST_FIXED} - {*specs[0].shape[:-1]}
        for spec in specs:
            if isinstance(spec.values, Listed):
                frozen |= {*spec.shape, *([spec.shape[0] - 1, 1] if spec.values.are_boundaries else [])}
        numbers = [leaf for path, leaf in self._leaves.items() if self._is_number(path)]
        sides = {size for spec in specs for size in spec.shape}
        for a, b in itertools.combinations(numbers, 2):  # such as heads and their width
            frozen |= {a, b, a * b} if a * b in sides else set()
        axes: dict[Any, list[tuple[TensorSpec, int]]] = {}
        for spec in specs:
            for axis, size in enumerate(spec.shape):
                if size and size not in frozen and (key := self._key(spec, axis)):
                    axes.setdefault(key, []).append((spec, axis))
        values = {key: places[0][0].shape[places[0][1]] for key, places in axes.items()}
        sizes: list[Size] = []
        for key in sorted(axes, key=values.__getitem__):
            value, (spec, axis) = values[key], axes[key][0]
            if formula := self._derived(value, {other.name for other, _ in axes[key]}):
                self._formulas[key] = formula
                continue
            divisors = [number for number in numbers if number not in values.values() and value % number == 0]
            is_free = axis < min(max(len(spec.shape) - 1, 1), 2)  # the batch and the length come first
            self._formulas[key], self._indices[key] = operator.itemgetter(len(sizes)), len(sizes)
            sizes.append(Size(f"{spec.name}.shape[{axis}]", value, (value,), is_free, max(divisors, default=1)))
        for number in numbers:
            if number not in (*self._formulas, *frozen) and (formula := self._product(number, set())):
                self._formulas[number] = formula
        return sizes

    def _is_number(self, path: Path) -> bool:
        leaf = self._leaves[path]
        return names.may_be_size(str(path[path[0] == _BUILT]), leaf) and leaf > 1

    def _derived(self, value: int, holders: set[str]) -> _Formula | None:
        """From smaller sizes in other tensors: their product, a small multiple of one, or one more."""
        if formula := self._product(value, holders):
            return formula
        beside = {size for spec in self.tensors.values() if spec.name in holders for size in spec.shape}
        for spec in self.tensors.values():
            for axis, size in enumerate(spec.shape):
                if size > 1 and size not in beside and (other := self._formulas.get(self._key(spec, axis))):
                    if value == size + 1:
                        return lambda sizes: other(sizes) + 1
                    if value % size == 0 and value // size <= 8:
                        return lambda sizes: other(sizes) * (value // size)
        return None

    def _product(self, value: int, holders: set[str]) -> _Formula | None:
        for spec in (spec for spec in self.tensors.values() if spec.name not in holders):
            for start, end in itertools.combinations(range(len(spec.shape) + 1), 2):
                part = spec.shape[start:end]
                if math.prod(part) == value and value not in part:
                    return lambda sizes: math.prod(self._shape(spec, sizes, slice(start, end)))
        return None

    def _shape(self, spec: TensorSpec, sizes: Sequence[int], part: slice = slice(None)) -> tuple[int, ...]:
        formulas = (
            (self._formulas.get(self._key(spec, axis)), size) for axis, size in list(enumerate(spec.shape))[part]
        )
        return tuple(formula(sizes) if formula else size for formula, size in formulas)

    def _resized(self, value: int, sizes: Sequence[int]) -> int:
        keys = (key for key in self._formulas if key == value or (isinstance(key, tuple) and key[0] == value))
        return self._formulas[key](sizes) if (key := next(keys, None)) else value

    def _work(self, sizes: Sequence[int]) -> int:
        return sum(math.prod(self._shape(spec, sizes)) for spec in self.tensors.values())

    def _allows(self, sizes: Sequence[int]) -> bool:
        lists = (spec.values for spec in self.tensors.values() if isinstance(spec.values, Listed))
        return all(
            self._resized(listed.values[-1], sizes) >= len(listed.values) - 1
            if listed.are_boundaries
            else all(new >= old for new, old in zip(sizes, self.domain.anchor.sizes, strict=True))
            for listed in lists
        )

    def _spec_at(self, spec: TensorSpec, case: Case) -> TensorSpec:
        options, values = dict(case.options), spec.values
        if isinstance(values, Listed) and values.are_boundaries:
            values = values.stretched(self._resized(values.values[-1], case.sizes))
        elif isinstance(values, Whole) and values.bounds:
            values = replace(values, high=min(self._resized(bound, case.sizes) for bound in values.bounds))
        elif isinstance(values, Floats) and not values.is_fraction:
            whose, how = options.get("values") or ("", "")
            values = MAGNITUDES[how][0](values) if whose in (ALL, spec.name) else values
        spec = replace(spec, shape=self._shape(spec, case.sizes), values=values)
        whose, layout = options.get("layout") or ("", "")
        if whose in (ALL, spec.name) and spec.takes(layout):
            spec = replace(spec, layout=layout)
        dtype = (options.get("dtype") or spec.dtype) if spec.dtype == self.dtype else spec.dtype
        return replace(spec, dtype=dtype, requires_grad=spec.requires_grad and self.has_backward)

    @property
    def dtype(self) -> str:
        """Of its first float tensor. Those that have another keep it."""
        return next((spec.dtype for spec in self.tensors.values() if spec.dtype in FLOATS), "")

    def arguments(self, case: Case) -> dict[str, Any]:
        options = dict(case.options)
        changes: dict[Path, Any] = {path: self._spec_at(spec, case) for path, spec in self.tensors.items()}
        changes |= {
            path: self._resized(leaf, case.sizes) for path, leaf in self._leaves.items() if self._is_number(path)
        }
        changes |= {path: not self._leaves[path] for path in [options.get("flip")] if path}
        return with_leaves(self._values, changes | {(name,): None for name in [options.get("omit")] if name})

    def program(self, case: Case) -> Program:
        call, arguments, options, imports = self.call, self.arguments(case), dict(case.options), set[str]()
        built_with = arguments.pop(_BUILT)
        tensors = tuple(leaf for _, leaf in leaves(arguments) if isinstance(leaf, TensorSpec))

        def listed(given: dict[str, Any], bare: Sequence[str], show: Callable[[Any], str]) -> str:
            return ", ".join(show(value) if name in bare else f"{name}={show(value)}" for name, value in given.items())

        def source(value: Any) -> str:
            return literal(value, imports)

        def shown(value: Any) -> str:
            return source(with_leaves(value, {path: _Shown(leaf) for path, leaf in leaves(value) if leaf in tensors}))

        setup = ["torch.manual_seed(0)", *(line for spec in tensors for line in spec.lines())]
        function = title = call.name + call.attribute
        if call.built_with is not None:
            function, title = "module", f"{call.name}({listed(built_with, (), source)})"
            dtype = (options.get("dtype") or call.state[0]) if call.state[0] == self.dtype else call.state[0]
            setup.append(f'module = randomized({title}).to("cuda", torch.{dtype})' + ".eval()" * (not call.state[1]))
            if factor := options.get("weights"):
                setup += ["for weight_ in module.parameters():", f"    weight_.data *= {factor}"]
                title += f" (weights times {factor})"
        ordered = {name: arguments[name] for name in (*call.positional, *arguments)}
        lines = [f"out = tensors_in({function}({listed(ordered, call.positional, source)}))"]
        description = f"{title}({listed(ordered, (), shown)})"
        if self.has_backward and (call.built_with is not None or any(spec.requires_grad for spec in tensors)):
            whose, layout = options.get("layout") or ("", "")
            if whose in (ALL, GRADIENT) and layout != "far apart":
                least = {"transposed": 2, "permuted": 3}.get(layout)
                laid_out = LAYOUTS[layout][0].format("g") + f" if g.dim() >= {least} else g" * bool(least)
                lines.append(f"backward(out, lambda g: {laid_out})  # {layout}")
                description += f", with a {layout} gradient"
            elif options.get("loss_scale"):
                lines.append(f"backward(out, lambda g: g.clamp(-1, 1) * {options['loss_scale']})")
                description += f", with gradients up to {options['loss_scale']:,}"
            else:
                lines.append("backward(out)")
        if options.get("tuned"):
            module, index = options["tuned"]
            under = f"under_config({source(module)}, {index}, lambda: "
            lines = [f"out = {under}{lines[0].removeprefix('out = ')})", *(f"{under}{line})" for line in lines[1:])]
            description += f", under autotune config {index}"
        return Program(tuple(setup), tuple(lines), frozenset(imports), tensors, description)

    def require(self, assumptions: Sequence[str], case: Case, tensors: dict[str, Any]) -> None:
        """Raises `Excluded`."""
        arguments = self.arguments(case)
        if not meets(assumptions, arguments.pop(_BUILT) | arguments | tensors):
            raise Excluded

    def strangeness(self, case: Case) -> float:
        options = {name: value for name, value in case.options if value}
        found = self.domain.strangeness(case) + 2 * self._loose + ("flip" in options) + ("dtype" in options) / 2
        if options.get("layout"):
            found += LAYOUTS[options["layout"][1]][1] + 2 * self.call.is_inner + (not self.call.is_exported)
        if options.get("values"):
            found += MAGNITUDES[options["values"][1]][1]
        is_resized = case.sizes != self.domain.anchor.sizes
        return found + is_resized * (0.5 + self.call.is_inner)  # how its sizes are related is a guess

    def splits(self) -> Iterator[tuple["VariedCall", Case, Case]]:
        """Guesses that a width which several tensors share is two, as for keys and values: each way round.

        One tensor goes apart, with the matrices that have the width twice. A wrong guess faults one way round.
        """
        specs = [spec for spec in self.tensors.values() if len(spec.shape) > 1]
        for spec in specs:
            width = spec.shape[-1]
            squares = [other for other in specs if other.shape[-2:] == (width, width)]
            if spec in squares or sum(other.shape[-1] == width for other in specs) < 3:
                continue
            if found := self._split(width, {(other.name, len(other.shape) - 1) for other in (spec, *squares)}):
                split, case, first, second = found
                yield split, case, case.resized(first, case.sizes[second]).resized(second, case.sizes[first])

    def groupings(self) -> Iterator[tuple["VariedCall", Case, int]]:
        """Guesses that the first tensor, or the later ones, may have twice the others' heads. Each gives that count.

        Only the first that runs is right: in those after it, a tensor is larger than the code takes it to be.
        """
        specs = list(self.tensors.values())
        for heads in reversed(specs[0].shape[1:-1]):
            holders = [(spec.name, spec.shape.index(heads)) for spec in specs if heads in spec.shape]
            for doubled in (holders[:1], holders[3:], holders[2:], holders[1:]) if len(holders) > 2 else ():
                if found := self._split(heads, doubled):
                    split, case, first, second = found
                    yield split, case.resized(second, 2 * case.sizes[first]), 2 * case.sizes[first]

    def _split(self, size: int, apart: Collection[tuple[str, int]]) -> tuple["VariedCall", Case, int, int] | None:
        """With an uneven case, and the places in it of the size that stays and of the one that goes apart."""
        split = VariedCall(self.call, apart=apart)
        split.has_backward = self.has_backward
        first, second = (split._indices.get(key) for key in (size, (size, "apart")))
        if first is None or second is None:
            return None
        return split, split.domain.uneven(split.domain.reduced(split.domain.anchor, SMALL_WORK)), first, second

    def other_flags(self) -> Iterator[dict[Any, Any]]:
        yield from ({"flip": path} for path, leaf in self._leaves.items() if type(leaf) is bool)
        given = (name for name in sorted(self.call.optional) if (name,) in self.tensors)
        # The other arguments' shapes follow from offsets and indices, so those stay.
        yield from ({"omit": name} for name in given if isinstance(self.tensors[name,].values, Floats))

    def other_dtypes(self) -> Iterator[dict[Any, Any]]:
        return ({"dtype": dtype} for dtype in FLOATS if self.dtype not in (dtype, ""))

    def tensor_names(self) -> list[str]:
        return [spec.name for spec in self.tensors.values()]


@dataclass(frozen=True)
class _Shown:
    spec: TensorSpec

    def as_source(self) -> str:
        return str(self.spec)
