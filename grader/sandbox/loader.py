"""Imports a candidate's source, and leaves out the self-test that it may run on the way."""

import __future__

import ast
import linecache
import sys
import traceback
import types
from collections.abc import Callable
from importlib.util import decode_source

from triton_mutate.capture.gaps import gap_behind
from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE
from triton_mutate.grader.sandbox.tensors import NotTriton, RandomInputs

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_left_undefined: dict[str, BaseException] = {}  # the names that a skipped statement would have set, and its error


def load_module(
    source: bytes, launcher: str, has_launched: Callable[[], bool], rewrite: Callable[[ast.Module], ast.Module]
) -> types.ModuleType:
    """Run the source one statement at a time.

    A self-test cannot finish on tensors with no values. So from the first statement that launches a kernel, calls the
    launcher, needs a value or cannot make its inputs, only a failing definition or import counts as an error.
    """
    tree = rewrite(ast.parse(source, CANDIDATE_FILE))
    flags = compile(tree, CANDIDATE_FILE, "exec", dont_inherit=True).co_flags & __future__.annotations.compiler_flag
    lines = [line + "\n" for line in decode_source(source).split("\n")]
    linecache.cache[CANDIDATE_FILE] = (len(source), None, lines, CANDIDATE_FILE)  # where Triton finds a kernel's text
    module = sys.modules["candidate"] = types.ModuleType("candidate")
    module.__file__ = CANDIDATE_FILE
    testing = False
    for statement in tree.body:
        try:
            exec(compile(ast.Module([statement], []), CANDIDATE_FILE, "exec", flags, dont_inherit=True), vars(module))
        except BaseException as error:
            cause = first_cause(error)
            testing = (
                testing
                or isinstance(cause, NotTriton | RandomInputs)
                or has_launched()
                or _passes_through(error, launcher)
            )
            if gap_behind(cause):
                testing = testing or _may_be_left_out(statement, tree, launcher)
            if not testing or isinstance(statement, _DEFINITIONS):
                raise
            _left_undefined.update(dict.fromkeys(_names(statement, ast.Store), cause))
    return module


def first_cause(error: BaseException) -> BaseException:
    """For a name that is missing since its statement was skipped, the error of that statement."""
    return _left_undefined.get(error.name or "", error) if isinstance(error, NameError) else error


def _may_be_left_out(statement: ast.stmt, tree: ast.Module, launcher: str) -> bool:
    """Whether a statement belongs to a self-test: it leads to a launch, or only sets names."""
    definitions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    uses = {node.name: _names(node, ast.Load) for node in definitions}
    reached = _names(statement, ast.Load)
    while more := {name for user in reached for name in uses.get(user, ())} - reached:
        reached |= more
    sets_names = isinstance(statement, ast.Assign | ast.AnnAssign) and not any(
        isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store)
        for node in ast.walk(statement)
    )
    kernels = {node.name for node in definitions if "jit" in "".join(map(ast.unparse, node.decorator_list))}
    return sets_names or not reached.isdisjoint({launcher, *kernels})


def _names(statement: ast.stmt, context: type) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _passes_through(error: BaseException, function: str) -> bool:
    return any(frame.f_code.co_name == function for frame, _ in traceback.walk_tb(error.__traceback__))
