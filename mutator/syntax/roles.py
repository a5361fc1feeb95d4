"""The part that an expression plays in a kernel: address, mask or data; size, stride or tile. Names say nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import libcst as cst

from triton_mutate.mutator.syntax.function import CallSite, Function
from triton_mutate.mutator.syntax.source import LaunchSite, Source

ATOMICS = tuple(f"tl.atomic_{name}" for name in "add max min and or xor xchg".split())
RANGES = ("range", "tl.range", "tl.static_range")
MINIMA = ("min", "tl.minimum")
MAXIMA = ("max", "tl.maximum")
EXPONENTIALS = ("tl.exp", "tl.exp2")


@dataclass(frozen=True)
class Access:
    """A load, a store or an atomic."""

    call: CallSite
    pointer: cst.BaseExpression
    value: cst.BaseExpression | None
    mask: cst.Arg | None
    other: cst.Arg | None


@dataclass(frozen=True)
class Cast:
    node: cst.Call
    operand: cst.BaseExpression
    dtype: cst.BaseExpression
    to: str  # such as "tl.float32"


class Roles:
    def __init__(self, kernel: Function) -> None:
        self.kernel = kernel

    @cached_property
    def accesses(self) -> list[Access]:
        found = []
        for call in self.kernel.calls("tl.load", "tl.store", *ATOMICS):
            loads = call.name == "tl.load"
            if pointer := call.value("pointer", 0):
                mask = call.argument("mask", 1 if loads else 2)
                mask = None if mask and self.kernel.source.resolve(mask.value) == "None" else mask
                value = None if loads else call.value("value" if call.name == "tl.store" else "val", 1)
                found.append(Access(call, pointer, value, mask, call.argument("other", 2) if loads else None))
        return found

    @cached_property
    def casts(self) -> list[Cast]:
        found = []
        for call in self.kernel.calls(".to", ".cast", "tl.cast"):
            operand, dtype = call.receiver or call.value("input", 0), call.value("dtype", 0 if call.receiver else 1)
            if operand and dtype and not call.argument("bitcast"):
                found.append(Cast(call.node, operand, dtype, self.kernel.source.resolve(dtype)))
        return found

    @cached_property
    def addresses(self) -> frozenset[cst.CSTNode]:
        """Everything that an address is computed from."""
        by_descriptor = (call.value("offsets", 0) for call in self.kernel.calls(".load", ".store"))
        return self.kernel.flows([*(access.pointer for access in self.accesses), *by_descriptor])

    @cached_property
    def masks(self) -> frozenset[cst.CSTNode]:
        """Everything that a mask is computed from."""
        return self.kernel.flows(access.mask.value for access in self.accesses if access.mask)

    @cached_property
    def bounds(self) -> frozenset[cst.CSTNode]:
        """Everything that a loop's range is computed from."""
        return self.kernel.flows(loop.iter for loop in self.kernel.find(cst.For))

    def is_data(self, node: cst.CSTNode) -> bool:
        """Whether an expression computes on loaded values, as opposed to finding or guarding them."""
        if self.is_position(node):
            return False
        is_helper = not self.accesses and not all(map(self.kernel.is_constexpr, self.kernel.parameters_in(node)))
        return is_helper or self.kernel.comes_from(node, "tl.load", ".load")

    def is_position(self, node: cst.CSTNode) -> bool:
        """Whether an expression helps to decide which elements a program works on."""
        return node in self.addresses or node in self.masks or node in self.bounds

    def is_pointer(self, node: cst.CSTNode) -> bool:
        return not self.kernel.parameters_in(node).isdisjoint(self.pointers)

    def is_index(self, node: cst.CSTNode) -> bool:
        """Whether an expression is a tensor of positions."""
        return self.kernel.comes_from(node, "tl.arange")

    @cached_property
    def pointers(self) -> list[str]:
        """The parameters that addresses start from."""
        found: set[str] = set()
        pending, seen = [access.pointer for access in self.accesses], set()
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if isinstance(node, cst.BinaryOperation):
                pending.append(node.left)
            elif isinstance(node, cst.Subscript):
                pending.append(node.value)
            elif base := (call := self.kernel.call(node, "tl.make_block_ptr")) and call.value("base", 0):
                pending.append(base)
            elif isinstance(node, cst.Name):
                found.add(node.value)
                pending += [
                    value for statement, value in self.kernel.reaching(node) if not isinstance(statement, cst.AugAssign)
                ]
        return [name for name in self.kernel.parameters if name in found]

    @cached_property
    def tiles(self) -> list[str]:
        """The constant parameters that give the sides of tiles."""
        ends = [call.value("end", 1) for call in self.kernel.calls("tl.arange")]
        ends += [call.value("block_shape", 4) for call in self.kernel.calls("tl.make_block_ptr")]
        named = {name for end in ends if end for name in self.kernel.parameters_in(end)}
        return [name for name in self.kernel.parameters if name in named and self.kernel.is_constexpr(name)]

    @cached_property
    def sizes(self) -> list[str]:
        """The parameters that positions are compared with or counted up to, or that the launcher takes from a shape."""
        kernel = self.kernel
        compared = [
            comparison.comparisons[0].comparator
            for comparison in kernel.find(cst.Comparison)
            if self.is_index(comparison.left) and not self.is_data(comparison)
        ]
        counted = [call.value("x", 0) for call in kernel.calls("tl.cdiv")]
        counted += [
            call.node.args[min(1, len(call.node.args) - 1)].value for call in kernel.calls(*RANGES) if call.node.args
        ]
        named = {name for bound in (*compared, *counted) if bound for name in kernel.parameters_in(bound)}
        named |= self._passed(
            lambda host, node: isinstance(node, cst.Attribute) and node.attr.value in ("shape", "size", "numel")
        )
        taken = {*self.tiles, *self.pointers, *self._passed_strides}
        return [name for name in kernel.parameters if name in named and name not in taken]

    @cached_property
    def strides(self) -> list[str]:
        """The parameters that only scale positions in addresses."""
        scaling = {
            side.value
            for node in self.kernel.find(cst.BinaryOperation)
            if node in self.addresses and isinstance(node.operator, cst.Multiply)
            for side in (node.left, node.right)
            if isinstance(side, cst.Name) and not self.kernel.is_constexpr(side.value)
        }
        return [
            name for name in self.kernel.parameters if name in scaling | self._passed_strides and name not in self.sizes
        ]

    @cached_property
    def _passed_strides(self) -> set[str]:
        return self._passed(lambda host, node: host.call(node, ".stride"))

    def _passed(self, matches: Callable[[Function, cst.CSTNode], object]) -> set[str]:
        """The parameters that some launch gives an expression of this sort, or an item or a call of one."""
        found = set()
        for launch in self.kernel.source.launches_of(self.kernel):
            for name, argument in launch.arguments.items():
                value = launch.host.definition(argument.value)
                inner = value.func if isinstance(value, cst.Call) else value
                if isinstance(value, cst.Subscript):
                    inner = value.value
                if matches(launch.host, value) or matches(launch.host, inner):
                    found.add(name)
        return found

    def updates(self, name: str) -> list[cst.Assign | cst.AugAssign]:
        """The statements in loops that give a name a new value from its old one."""
        return [
            statement
            for statement, value in self.kernel.assignments.get(name, ())
            if isinstance(statement, cst.Assign | cst.AugAssign)
            and self.kernel.loop_around(statement)
            and (
                isinstance(statement, cst.AugAssign)
                or not set(self.kernel.uses(name)).isdisjoint(self.kernel.within(value))
            )
        ]


@lru_cache(maxsize=1024)
def roles(kernel: Function) -> Roles:
    return Roles(kernel)


def accesses(source: Source) -> Iterator[tuple[Function, Access]]:
    return ((kernel, access) for kernel in source.kernels for access in roles(kernel).accesses)


def casts(source: Source) -> Iterator[tuple[Function, Cast]]:
    return ((kernel, cast) for kernel in source.kernels for cast in roles(kernel).casts)


def allocations(source: Source, *verbs: str) -> Iterator[tuple[Function, CallSite, cst.Name]]:
    """A launcher's calls such as `torch.zeros`, `torch.zeros_like` and `x.new_zeros`, with the function's own name."""
    names = [name for verb in verbs for name in (f"torch.{verb}", f"torch.{verb}_like", f".new_{verb}")]
    for host, call in source.host_calls(*names):
        if isinstance(call.node.func, cst.Attribute):
            yield host, call, call.node.func.attr


def launch_settings(source: Source) -> Iterator[tuple[LaunchSite, str, cst.BaseExpression]]:
    """The tile sides that launches pass, each with the expression that defines it."""
    for launch in source.launches:
        for name in roles(launch.kernel).tiles if launch.kernel else ():
            if name in launch.arguments:
                yield launch, name, launch.host.definition(launch.arguments[name].value)


def launch_inputs(source: Source) -> Iterator[tuple[Function, frozenset[cst.CSTNode]]]:
    """For each launcher, all that its grids and its arguments are computed from."""
    for host in source.launchers:
        launches = [launch for launch in source.launches if launch.host is host]
        yield host, host.flows(node for launch in launches for node in (launch.call.node, *launch.grid_sizes))


def comparisons(source: Source) -> Iterator[tuple[Function, cst.Comparison, cst.ComparisonTarget]]:
    """Each comparison of two values in a kernel."""
    return (
        (kernel, node, node.comparisons[0])
        for kernel, node in source.find(cst.Comparison)
        if len(node.comparisons) == 1
    )


def operations(source: Source, *operators: type) -> Iterator[tuple[Function, cst.BinaryOperation]]:
    return ((kernel, node) for kernel, node in source.find(cst.BinaryOperation) if isinstance(node.operator, operators))


def selections(
    source: Source,
) -> Iterator[tuple[Function, cst.Call, cst.BaseExpression, cst.BaseExpression, cst.BaseExpression]]:
    """Each `tl.where`, with its condition and its two values."""
    for kernel, call in source.calls("tl.where"):
        condition, first, second = call.value("condition", 0), call.value("x", 1), call.value("y", 2)
        if condition and first and second:
            yield kernel, call.node, condition, first, second


def number(node: cst.CSTNode | None) -> float | None:
    """The value of a literal such as `0.0`, `-1` or `-float("inf")`."""
    if isinstance(node, cst.Integer | cst.Float):
        return node.evaluated_value
    if isinstance(node, cst.UnaryOperation) and isinstance(node.operator, cst.Minus):
        return None if (inner := number(node.expression)) is None else -inner
    if isinstance(node, cst.Call) and isinstance(node.func, cst.Name) and node.func.value == "float" and node.args:
        text = getattr(node.args[0].value, "raw_value", "")
        return float(text) if text.lstrip("+-").lower() in ("inf", "infinity") else None
    return None
