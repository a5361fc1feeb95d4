"""Has the front end put marks into the IR: for `breakpoint()`, for a `print` with no label, and for each statement."""

import ast
import builtins
import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import triton.language as tl
from msgspec.structs import replace
from triton.compiler.code_generator import CodeGenerator
from triton.compiler.errors import CompilationError

from triton_mutate.capture.triton_api.functions import is_users_kernel
from triton_mutate.ir.marks import LONGEST_NAME, NOT_ON_A_GPU, Event, Mark, Marking


class _Marked(ast.expr):
    """Stands in the tree where a mark goes. Its value is that of the expression in it, if it has one."""

    _fields = ("value",)
    value: ast.expr | None
    mark: Mark
    names: list[str]  # of the variables to pass, or the name to give its value


class _State:
    level = Marking.NONE
    is_called_directly = False  # and not as the function of a reduction, in which a print would change the code


def set_marking(level: Marking) -> None:
    """For all that this process compiles from now on."""
    _State.level = level
    if not hasattr(CodeGenerator, "visit__Marked"):
        _install()


@contextlib.contextmanager
def marking_statements() -> Iterator[None]:
    before = _State.level
    set_marking(Marking.STATEMENTS)
    try:
        yield
    finally:
        set_marking(before)


def _install() -> None:
    visit_function, call_function = CodeGenerator.visit_FunctionDef, CodeGenerator.call_Function

    def visit_definition(generator: Any, node: ast.FunctionDef) -> Any:
        if _State.level is Marking.STATEMENTS and (generator.is_kernel or _State.is_called_directly):
            generator.statement_marks = _Rewriter(generator).rewrite(node)
        _State.is_called_directly = False
        return visit_function(generator, node)

    def call(generator: Any, node: Any, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function is builtins.breakpoint:
            return _requested(generator, node, Event.BREAKPOINT, generator.lscope.items())
        if function is tl.device_print and "prefix" not in kwargs and not _has_label(args):
            labels = itertools.chain(map(ast.unparse, node.args), itertools.repeat("..."))
            return _requested(generator, node, Event.PRINT, zip(labels, args, strict=False))
        mark = getattr(generator, "statement_marks", {}).get(getattr(node, "lineno", None))
        if mark and is_users_kernel(function):
            _emit(generator, replace(mark, event=Event.CALL, reads=_names([node], ast.Load), steers=()), ())
            _State.is_called_directly = True
        try:
            return call_function(generator, node, function, args, kwargs)
        finally:
            _State.is_called_directly = False

    CodeGenerator.builtin_namespace["breakpoint"] = builtins.breakpoint
    CodeGenerator.visit_FunctionDef, CodeGenerator.call_Function = visit_definition, call
    CodeGenerator.visit__Marked = _visit_marked


def _has_label(args: Any) -> bool:
    return bool(args) and isinstance(args[0].value if isinstance(args[0], tl.constexpr) else args[0], str)


def _requested(generator: Any, node: Any, event: Event, variables: Iterable[tuple[str, Any]]) -> None:
    if _State.level is Marking.NONE:
        raise CompilationError(generator.jit_fn.src, node, NOT_ON_A_GPU[event])
    _emit(generator, _mark_at(generator, node, event), variables)


def _mark_at(generator: Any, node: Any, event: Event, last: Any = None) -> Mark:
    first, end = (generator.begin_line + line for line in (node.lineno, (last or node).end_lineno))
    return Mark(event, generator.file_name, generator.jit_fn.fn.__name__[:LONGEST_NAME], first, end)


def _visit_marked(generator: Any, node: _Marked) -> Any:
    if node.value is None:
        _emit(generator, node.mark, [(name, generator.lscope[name]) for name in node.names if name in generator.lscope])
        return None
    value = generator.visit(node.value)
    _emit(generator, node.mark, [(node.names[0], value)])
    return value


def _emit(generator: Any, mark: Mark, variables: Iterable[tuple[str, Any]]) -> None:
    parts = [part for name, value in variables for part in _flattened(name, value)]
    tensors = [value for _, value in parts if not isinstance(value, str)]
    named = tuple(
        (name[:LONGEST_NAME], value[:LONGEST_NAME] if isinstance(value, str) else None) for name, value in parts
    )
    signs = [int(not tensor.dtype.is_int_unsigned()) for tensor in tensors]
    generator.builder.create_print(
        replace(mark, variables=named).text, False, [tensor.handle for tensor in tensors], signs
    )


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each tensor that a print can take, and a text for anything else."""
    value = value.value if isinstance(value, tl.constexpr) else value
    if isinstance(value, tl.tuple) and not all(isinstance(item, tl.constexpr | int) for item in value):
        for index, item in enumerate(value):
            yield from _flattened(f"{name}[{index}]", item)
    elif isinstance(value, tl.tuple):
        yield name, repr(tuple(getattr(item, "value", item) for item in value))
    elif isinstance(value, tl.tensor):
        is_block_pointer = value.dtype.is_ptr() and value.dtype.element_ty.is_block()
        yield name, f"<{value.type}>" if is_block_pointer or value.handle is None else value
    elif value is None or isinstance(value, int | float | str):
        yield name, repr(value)
    else:
        described = value if isinstance(value, tl.dtype) else getattr(value, "__name__", type(value).__name__)
        yield name, f"<{described}>"


def _names(nodes: Iterable[ast.AST], context: type) -> tuple[str, ...]:
    """In the order of the source. The target of `+=` is read too."""
    found = []
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, context):
            found.append(node)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.append(node.target)
    return tuple(
        dict.fromkeys(node.id[:LONGEST_NAME] for node in sorted(found, key=lambda node: (node.lineno, node.col_offset)))
    )


class _Rewriter:
    """Adds the marks of one function to its tree, which Triton parses anew for each compilation."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        self._numbers = itertools.count(1)
        self._by_line: dict[int, Mark] = {}

    def rewrite(self, function: ast.FunctionDef) -> dict[int, Mark]:
        """Returns the mark of the statement on each line of the function's own text."""
        entered = _mark_at(self._generator, function, Event.ENTER)
        entered = replace(entered, last_line=entered.line)
        parameters = [argument.arg for argument in function.args.args]
        left = _statement(function, replace(entered, event=Event.LEAVE))
        function.body = [_statement(function, entered, parameters), *self._block(function.body, None), left]
        return self._by_line

    def _block(self, statements: list[ast.stmt], parent: int | None) -> list[ast.stmt]:
        marked: list[ast.stmt] = []
        for node in statements:
            number = next(self._numbers)
            marked += self._marked(node, number, parent)
            if isinstance(node, ast.If) and any(isinstance(inner, ast.Return) for inner in ast.walk(node)):
                parent = number
        return marked

    def _marked(self, node: ast.stmt, number: int, parent: int | None) -> list[ast.stmt]:
        def mark(event: Event, head: Any) -> Mark:
            steers = _names([node], ast.Store) if head is not node else ()
            place = _mark_at(self._generator, node, event, head)
            found = replace(place, reads=_names([head], ast.Load), number=number, parent=parent, steers=steers)
            self._by_line.update(dict.fromkeys(range(node.lineno, head.end_lineno + 1), found))
            return found

        match node:
            case ast.For():
                trip = mark(Event.TRIP, node.iter)
                node.body = [_statement(node, trip, _names([node.target], ast.Store)), *self._block(node.body, number)]
                return [node, _statement(node, replace(trip, event=Event.LOOP_END))]
            case ast.While():
                trip = mark(Event.TRIP, node.test)
                node.test, node.body = _around(node.test, trip, "(condition)"), self._block(node.body, number)
                return [node, _statement(node, replace(trip, event=Event.LOOP_END))]
            case ast.If():
                node.test = _around(node.test, mark(Event.CONDITION, node.test), "(condition)")
                node.body, node.orelse = self._block(node.body, number), self._block(node.orelse, number)
            case ast.With():
                node.body = self._block(node.body, parent)
            case ast.Return(value=None):
                return [_statement(node, mark(Event.RETURN, node)), node]
            case ast.Return(value=ast.expr() as value):
                node.value = _around(value, mark(Event.RETURN, node), "(result)")
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case _:
                return [node, _statement(node, mark(Event.STATEMENT, node), _names([node], ast.Store))]
        return [node]


def _around(value: ast.expr, mark: Mark, name: str) -> _Marked:
    node = ast.copy_location(_Marked(value), value)  # type: ignore[call-arg, arg-type]
    node.mark, node.names = mark, [name]
    return node


def _statement(place: ast.AST, mark: Mark, names: Iterable[str] = ()) -> ast.stmt:
    node = ast.copy_location(_Marked(None), place)  # type: ignore[call-arg, arg-type]
    node.mark, node.names = mark, list(names)
    return ast.copy_location(ast.Expr(node), place)
