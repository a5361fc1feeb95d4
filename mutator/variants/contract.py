"""Passes that make a seed meet a variation of its contract. They work on the seed's own names."""

import ast
import copy
import itertools
import random
import re

from triton_mutate.mutator.variants.printing import remarks, text
from triton_mutate.mutator.variants.program import (
    Access,
    Inapplicable,
    Program,
    argument,
    calls,
    constants,
    definition,
    expression,
    find,
    insert_before,
    method_call,
    names_in,
    parameters,
    root_of,
    statement,
    stores_to,
    swap,
)
from triton_mutate.seeds.variants.traits import Traits
from triton_mutate.seeds.variants.variation import Action, Input, Step, Variation
from triton_mutate.seeds.variants.wording import operand_text, permuting

_ALLOCATING = re.compile(r"(torch\.|\w+\.new_)(empty|zeros|full)(_like)?")
_LONGEST_INLINE = 48  # characters of a value that a step is written onto


def meet(program: Program, traits: Traits, variation: Variation, rng: random.Random) -> None:
    """Raises `Inapplicable` where the seed gives no hold. What comes out is still to be proven."""
    own = parameters(program.launcher)
    if len(own) != len(variation.inputs) or program.launcher.args.defaults:
        raise Inapplicable
    for name, given in zip(own, variation.inputs, strict=True):
        if given.negated or given.halved:
            _change_loads(program, name, given)
        if given.axes:
            _permute(program, name, given.axes)
    if variation.changes_result:
        leader = own[traits.parameters.index(next(iter(traits.ranks)))]
        _Epilogue(program, traits, variation, rng).add(leader)
    if variation.transposed:
        returned = _returned(program)
        swap(program.launcher, returned, ast.Attribute(returned, "T"))
    by_name = dict(zip((given.name for given in variation.inputs), program.launcher.args.args, strict=True))
    for step in variation.steps:
        if step.argument:
            by_name[step.argument] = ast.arg(step.argument, expression("torch.Tensor" if step.is_tensor else "float"))
    program.launcher.args.args = [by_name[name] for name in variation.parameters]


def _returned(program: Program) -> ast.expr:
    """The first result."""
    returns = [line.value for line in find(program.launcher, ast.Return)]
    if len(returns) != 1 or not returns[0]:
        raise Inapplicable
    return returns[0].elts[0] if isinstance(returns[0], ast.Tuple) else returns[0]


def _with_casts(kernel: ast.FunctionDef, load: ast.expr) -> ast.expr:
    return next((call for call in find(kernel, ast.Call) if method_call(call, "to") is load), load)


def _change_loads(program: Program, tensor: str, given: Input) -> None:
    if not (loads := program.accesses_of(tensor)):
        raise Inapplicable
    for load in loads:
        whole = _with_casts(load.kernel, load.call)
        if given.negated and load.is_plain and (fill := argument(load.call, "other", 2)):
            is_zero = isinstance(fill, ast.Constant) and not fill.value
            negative = fill.operand if isinstance(fill, ast.UnaryOp) else ast.UnaryOp(ast.USub(), fill)
            swap(load.call, fill, fill if is_zero else negative)
        changed = expression(f"{text(load.call)}.to(tl.float16).to(tl.float32)") if given.halved else whole
        swap(load.kernel, whole, ast.UnaryOp(ast.USub(), changed) if given.negated else changed)


def _permute(program: Program, tensor: str, axes: tuple[int, ...]) -> None:
    """Through the sizes and strides that the launcher reads, if it reads nothing else. Otherwise through a view."""
    launcher = program.launcher
    passed = [value for launch in program.launches for value in launch.arguments.values()]
    uses = {use for use in find(launcher, ast.Name) if use.id == tensor and use not in passed}
    numbered: list[ast.Constant] = []
    unpacked: list[ast.Tuple] = []
    for node in ast.walk(launcher):
        match node:
            case ast.Attribute(ast.Name() as use, "dtype" | "device") if use in uses:
                uses.remove(use)
            case ast.Call(ast.Attribute(ast.Name() as use, "stride"), [ast.Constant() as axis]) | ast.Subscript(
                ast.Attribute(ast.Name() as use, "shape"), ast.Constant() as axis
            ) if use in uses:
                uses.remove(use)
                numbered.append(axis)
            case ast.Assign([ast.Tuple() as sizes], ast.Attribute(ast.Name() as use, "shape")) if use in uses:
                uses.remove(use)
                unpacked.append(sizes)
    if uses or re.search("row|col", " ".join(stores_to(launcher))):  # those names would then say the wrong thing
        at = ast.get_docstring(launcher) is not None
        launcher.body.insert(at, line := statement(f"{tensor} = {tensor}{permuting(axes)}"))
        remarks(line).beside = "# a view, not a copy"
        return
    for axis in numbered:
        axis.value = axes[int(str(axis.value))]
    for sizes in unpacked:
        sizes.elts = [sizes.elts[axes.index(axis)] for axis in range(len(axes))]


class _Epilogue:
    """Puts the steps, and the cast to the result's dtype, before each store of the first result."""

    def __init__(self, program: Program, traits: Traits, variation: Variation, rng: random.Random) -> None:
        self._program, self._traits, self._variation = program, traits, variation
        self._returned = _returned(program)
        self._tensor = text(method_call(self._returned, "to") or self._returned)
        self._stores = program.accesses_of(self._tensor)
        self._name = program.new_name(*rng.sample(["y", "res", "result", "value", "final"], 5))
        verbs = {store.verb for store in self._stores}
        self._adds = verbs == {"atomic_add"}
        is_linear = all(step.action is Action.SCALE and not step.is_tensor for step in variation.steps)
        if verbs != {"store"} and not (self._adds and is_linear):
            raise Inapplicable

    def add(self, leader: str) -> None:
        program, variation = self._program, self._variation
        for kernel in dict.fromkeys(store.kernel for store in self._stores):
            has_products = bool(calls(kernel, "tl.dot"))
            if has_products and variation.dtype == "float32":  # tensor cores do not add as closely as that asks
                raise Inapplicable
            if self._traits.gives_floats and "tl.float32" not in text(kernel) and not has_products:
                for load in (load for load in program.accesses_of(leader) if load.kernel is kernel):
                    swap(kernel, load.call, ast.Call(ast.Attribute(load.call, "to"), [expression("tl.float32")], []))
            for step in (step for step in variation.steps if step.argument):
                self._pass_operand(kernel, step)
        for store in self._stores:
            self._change_store(store)
        if variation.dtype:
            self._set_dtype(expression(f"torch.{variation.dtype}"))

    def _pass_operand(self, kernel: ast.FunctionDef, step: Step) -> None:
        order, name = list(kernel.args.args), f"{step.argument}{'_ptr' * step.is_tensor}"
        store = next(store for store in self._stores if store.kernel is kernel)
        later = [root_of(kernel, store.pointer)] if step.is_tensor else constants(kernel)
        order.insert(next((at for at, one in enumerate(order) if one.arg in later), len(order)), ast.arg(name))
        value = f"{step.argument}"
        if step.is_tensor and self._variation.transposed and self._variation.no_copies:
            raise Inapplicable
        if step.is_tensor and not self._variation.no_copies:
            value += ".T" * self._variation.transposed + ".contiguous()"
        self._program.set_parameters(kernel, order, **{name: value})

    def _change_store(self, store: Access) -> None:
        variation, name, value = self._variation, self._name, store.value
        is_zero = isinstance(value, ast.Constant) and not value.value
        steps = [*itertools.dropwhile(lambda step: is_zero and step.action is not Action.SHIFT, variation.steps)]
        if is_zero and not steps:
            return
        cast = ""
        match value:
            case ast.Call(ast.Attribute(inner, "to"), [dtype]) if "dtype" in text(dtype):
                value, cast = inner, f".to({text(dtype)})"
        if variation.dtype in ("float16", "bfloat16") and not self._adds and not is_zero:
            cast = f".to(tl.{variation.dtype})"
        current, lines = f"({text(value)})", []
        if variation.dtype == "int64" and not is_zero:
            current += ".to(tl.int64)"
        for step in steps:
            if step.is_tensor:
                lines.append(f"{step.argument} = {self._load_of(step, store)}")
            is_named = isinstance(expression(current), ast.Name)
            if not is_named and (step.action is Action.LEAK or len(current) > _LONGEST_INLINE):
                lines.append(f"{name} = {current}")
                current = name
            operand = operand_text(step, self._traits)
            current = {
                Action.SCALE: f"({current} * {operand})",
                Action.SHIFT: f"({current} + {operand})".replace("+ -", "- "),
                Action.LEAK: f"tl.where({current} < 0, {current} * {operand}, {current})",
            }[step.action]
        if steps and (lines or cast or len(current) > _LONGEST_INLINE // 2):
            lines.append(f"{name} = {current}")
            current = name
        swap(store.call, store.value, expression(current + cast))
        insert_before(store.kernel, store.call, *map(statement, lines))

    def _load_of(self, step: Step, store: Access) -> str:
        """The operand is as dense as the result, so it has the same offsets."""
        address = ast.Expr(copy.deepcopy(store.pointer))
        while store.is_plain and (first := find(address, ast.Name)[0]):
            if stores_to(store.kernel).count(first.id) > (first.id not in parameters(store.kernel)):
                break
            if first.id in parameters(store.kernel):
                first.id = f"{step.argument}_ptr"
                return f"tl.load({text(address)}" + (f", mask={text(store.mask)})" if store.mask else ")")
            if not (line := definition(store.kernel, first.id)) or first.id in names_in(line.value):
                break
            swap(address, first, copy.deepcopy(line.value))
        raise Inapplicable

    def _set_dtype(self, dtype: ast.expr) -> None:
        """Atomics go on adding up floats in fp32, and the launcher casts the sums."""
        launcher, returned = self._program.launcher, self._returned
        if method_call(returned, "to") or (self._adds and self._traits.gives_floats):
            if self._variation.no_copies:
                raise Inapplicable
            swap(launcher, returned, expression(f"{self._tensor}.to({text(dtype)})"))
            return
        match definition(launcher, self._tensor):
            case ast.Assign(value=ast.Call(function, _, keywords)) if _ALLOCATING.fullmatch(text(function)):
                at = next((at for at, keyword in enumerate(keywords) if keyword.arg == "dtype"), len(keywords))
                keywords[at : at + 1] = [ast.keyword("dtype", dtype)]
            case _:
                raise Inapplicable
