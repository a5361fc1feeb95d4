"""A seed that is being rewritten: its launcher, its kernels, and the launches that join them."""

import ast
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from triton_mutate.mutator.variants import printing
from triton_mutate.mutator.variants.printing import remarks

Node = TypeVar("Node", bound=ast.AST)
_STARRED = re.compile(r"\*(\w+)\.(shape|stride\(\))")


class Inapplicable(Exception):
    """A pass does not find in this seed what it needs."""


def expression(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def statement(source: str) -> ast.stmt:
    return ast.parse(source).body[0]


def find(tree: ast.AST, kind: type[Node]) -> list[Node]:
    """In the order of the source."""
    found = [tree] if isinstance(tree, kind) else []
    return found + [node for child in ast.iter_child_nodes(tree) for node in find(child, kind)]


def calls(tree: ast.AST, *names: str) -> list[ast.Call]:
    return [call for call in find(tree, ast.Call) if ast.unparse(call.func) in names]


def names_in(tree: ast.AST) -> list[str]:
    return [name.id for name in find(tree, ast.Name)]


def argument(call: ast.Call, keyword: str, position: int) -> ast.expr | None:
    given = (found.value for found in call.keywords if found.arg == keyword)
    return next(given, call.args[position] if position < len(call.args) else None)


def method_call(node: ast.AST | None, *names: str) -> ast.expr | None:
    """The receiver, if this is a call of one of these methods."""
    match node:
        case ast.Call(ast.Attribute(receiver, name)) if name in names:
            return receiver
    return None


def rewrite(tree: ast.AST, change: Callable[[ast.AST], ast.AST | None]) -> None:
    """Put what `change` returns in the place of each node below `tree`. It does not look inside those that change."""
    for name, value in ast.iter_fields(tree):
        children = value if isinstance(value, list) else [value]
        for number, child in enumerate(children):
            if isinstance(child, ast.AST):
                if changed := change(child):
                    children[number] = changed
                else:
                    rewrite(child, change)
        setattr(tree, name, children if isinstance(value, list) else children[0])


def swap(tree: ast.AST, old: ast.AST, new: ast.AST) -> None:
    rewrite(tree, lambda node: new if node is old else None)


def blocks(tree: ast.AST) -> list[list[ast.stmt]]:
    bodies = (getattr(node, part, None) for node in find(tree, ast.stmt) for part in ("body", "orelse"))
    return list(filter(None, bodies))


def place_of(function: ast.FunctionDef, node: ast.AST) -> tuple[list[ast.stmt], int]:
    """The innermost block that holds a node, and the number of its statement there."""
    places = [(block, at) for block in blocks(function) for at, line in enumerate(block) if node in ast.walk(line)]
    return places[-1]


def insert_before(function: ast.FunctionDef, node: ast.AST, *new: ast.stmt) -> None:
    """Before the statement that holds a node, but below its comments."""
    block, at = place_of(function, node)
    if new:
        remarks(new[0]).above, remarks(block[at]).above = remarks(block[at]).above + remarks(new[0]).above, []
    block[at:at] = new


def parameters(function: ast.FunctionDef) -> list[str]:
    return [parameter.arg for parameter in function.args.args]


def constants(kernel: ast.FunctionDef) -> list[str]:
    return [one.arg for one in kernel.args.args if one.annotation and "constexpr" in ast.unparse(one.annotation)]


def stores_to(function: ast.FunctionDef) -> list[str]:
    """A name is there as many times as it is assigned."""
    return [name.id for name in find(function, ast.Name) if isinstance(name.ctx, ast.Store)]


def definition(function: ast.FunctionDef, name: str) -> ast.Assign | None:
    """The first plain assignment to a name."""
    found = (line for line in find(function, ast.Assign) if [*map(ast.unparse, line.targets)] == [name])
    return next(found, None)


def root_of(kernel: ast.FunctionDef, pointer: ast.expr | None) -> str | None:
    """The parameter that an address starts from."""
    seen = set()
    while True:
        match pointer:
            case ast.BinOp(left) | ast.Subscript(left):
                pointer = left
            case ast.Call(function, [base, *_]) if ast.unparse(function) in ("tl.make_block_ptr", "tl.advance"):
                pointer = base
            case ast.Name(name) if name in parameters(kernel):
                return name
            case ast.Name(name) if name not in seen and (line := definition(kernel, name)):
                seen.add(name)
                pointer = line.value
            case _:
                return None


@dataclass(frozen=True)
class Access:
    """A load, a store or an atomic, through a pointer or a descriptor."""

    kernel: ast.FunctionDef
    call: ast.Call
    verb: str
    pointer: ast.expr

    @property
    def value(self) -> ast.expr:
        if found := argument(self.call, "value" if self.verb == "store" else "val", 1):
            return found
        raise Inapplicable

    @property
    def mask(self) -> ast.expr | None:
        return argument(self.call, "mask", 1 if self.verb == "load" else 2) if self.is_plain else None

    @property
    def is_plain(self) -> bool:
        return ast.unparse(self.call.func).startswith("tl.")


def accesses(kernel: ast.FunctionDef) -> Iterator[Access]:
    for call in find(kernel, ast.Call):
        match call.func:
            case ast.Attribute(owner, verb) if verb in ("load", "store") or verb.startswith("atomic_"):
                if pointer := argument(call, "pointer", 0) if ast.unparse(owner) == "tl" else owner:
                    yield Access(kernel, call, verb, pointer)


@dataclass(frozen=True)
class Launch:
    call: ast.Call
    kernel: ast.FunctionDef

    @property
    def arguments(self) -> dict[str, ast.expr]:
        keywords = {keyword.arg: keyword.value for keyword in self.call.keywords if keyword.arg}
        return dict(zip(parameters(self.kernel), self.call.args, strict=False)) | keywords

    def pass_arguments(self, arguments: dict[str, ast.expr]) -> None:
        """In the order that the kernel's parameters now have. From the first constant on, they go by keyword."""
        names, fixed = parameters(self.kernel), constants(self.kernel)
        leading = list(itertools.takewhile(lambda name: name in arguments and name not in fixed, names))
        others = [name for name in dict.fromkeys([*names, *arguments]) if name in arguments and name not in leading]
        self.call.args = [arguments[name] for name in leading]
        self.call.keywords = [ast.keyword(name, arguments[name]) for name in others]


class Program:
    def __init__(self, source: str, launcher: str) -> None:
        self.tree = printing.parse(source)
        if not (found := [function for function in self.functions if function.name == launcher]):
            raise Inapplicable
        self.launcher = found[0]
        self._reserved: set[str] = set()

    def __str__(self) -> str:
        return printing.unparse(self.tree)

    @property
    def functions(self) -> list[ast.FunctionDef]:
        return [node for node in self.tree.body if isinstance(node, ast.FunctionDef)]

    @property
    def launches(self) -> list[Launch]:
        """Those in the launcher whose arguments are all spelled out."""
        by_name = {function.name: function for function in self.functions}
        return [
            Launch(call, by_name[name])
            for call in find(self.launcher, ast.Call)
            if isinstance(call.func, ast.Subscript) and (name := ast.unparse(call.func.value)) in by_name
            if not find(call, ast.Starred) and all(keyword.arg for keyword in call.keywords)
        ]

    def spell_out_launches(self, ranks: Mapping[str, int]) -> None:
        """`*x.stride()` becomes one argument for each axis. Tensors of unknown rank share the parameters left over."""
        kernels = {function.name: function for function in self.functions}
        for call in find(self.launcher, ast.Call):
            stars = {one: _STARRED.fullmatch(ast.unparse(one)) for one in call.args if isinstance(one, ast.Starred)}
            kernel = kernels.get(ast.unparse(call.func).partition("[")[0])
            if not kernel or not (found := {star: match for star, match in stars.items() if match}) or found != stars:
                continue
            given = {*constants(kernel), *(keyword.arg for keyword in call.keywords)}
            left = len([name for name in parameters(kernel) if name not in given]) - len(call.args) + len(stars)
            known = [ranks[match[1]] for match in found.values() if match[1] in ranks]
            share = (left - sum(known)) // max(len(stars) - len(known), 1)
            for star, match in found.items():
                form = f"{match[1]}.shape[{{}}]" if match[2] == "shape" else f"{match[1]}.stride({{}})"
                at = call.args.index(star)
                call.args[at : at + 1] = [expression(form.format(axis)) for axis in range(ranks.get(match[1], share))]

    @property
    def kernels(self) -> list[ast.FunctionDef]:
        return list(dict.fromkeys(launch.kernel for launch in self.launches))

    @property
    def names(self) -> set[str]:
        """All that the file defines or uses."""
        defined = [one.arg for one in find(self.tree, ast.arg)] + [function.name for function in self.functions]
        return {*names_in(self.tree), *defined, *self._reserved}

    def reserve(self, names: Iterable[str]) -> None:
        self._reserved.update(names)

    def new_name(self, *wishes: str) -> str:
        numbered = (f"{wishes[0]}{number}" for number in itertools.count(2))
        taken = self.names
        self.reserve([name := next(name for name in itertools.chain(wishes, numbered) if name not in taken)])
        return name

    def accesses_of(self, tensor: str) -> list[Access]:
        """What the kernels do with one of the launcher's tensors."""
        bound = {
            (launch.kernel, name)
            for launch in self.launches
            for name, value in launch.arguments.items()
            if self._tensor_behind(value) == tensor
        }
        every = (access for kernel in self.kernels for access in accesses(kernel))
        return [access for access in every if (access.kernel, root_of(access.kernel, access.pointer)) in bound]

    def set_parameters(self, kernel: ast.FunctionDef, order: list[ast.arg], **added: str) -> None:
        """Give a kernel these parameters, and its launches the `added` arguments."""
        if kernel.args.defaults:
            raise Inapplicable
        launches = [(launch, launch.arguments) for launch in self.launches if launch.kernel is kernel]
        kernel.args.args = order
        for launch, arguments in launches:
            launch.pass_arguments(arguments | {name: expression(value) for name, value in added.items()})

    def _tensor_behind(self, value: ast.expr) -> str | None:
        value = method_call(value, "contiguous", "view", "reshape") or value
        if not isinstance(value, ast.Name):
            return None
        match definition(self.launcher, value.id):
            case ast.Assign(value=ast.Call(ast.Attribute(attr="from_tensor"), [ast.Name(tensor), *_])):
                return tensor
        return value.id
