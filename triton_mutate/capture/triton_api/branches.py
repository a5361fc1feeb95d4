"""Listens in on the branches that the front end decides while it compiles a kernel."""

import ast
from collections.abc import Callable
from typing import Any

from triton.compiler.code_generator import CodeGenerator
from triton.language import constexpr


class _Condition(ast.expr):
    """Stands in the tree for the test of an `if`."""

    _fields = ("test",)
    test: ast.expr


def watch_branches(file: str, note: Callable[[str, ast.expr, bool, Any], None]) -> None:
    """For `file`, `note` gets a function's name, a comparison or the test of an `if`, which it is, and its value."""

    def noted(generator: Any, node: ast.expr, is_test: bool, value: Any) -> Any:
        if (function := generator.jit_fn.fn).__code__.co_filename == file:
            note(function.__qualname__, node, is_test, value.value if isinstance(value, constexpr) else value)
        return value

    def with_noted_test(visit: Callable[..., Any]) -> Callable[..., Any]:
        def run(generator: Any, node: Any) -> Any:
            test = node.test
            node.test = ast.copy_location(_Condition(test), test)  # type: ignore[call-arg]
            try:
                return visit(generator, node)
            finally:
                node.test = test

        return run

    compare = CodeGenerator.visit_Compare
    CodeGenerator.visit_Compare = lambda generator, node: noted(generator, node, False, compare(generator, node))
    CodeGenerator.visit__Condition = lambda generator, node: noted(generator, node, True, generator.visit(node.test))
    CodeGenerator.visit_If = with_noted_test(CodeGenerator.visit_If)
    CodeGenerator.visit_IfExp = with_noted_test(CodeGenerator.visit_IfExp)
