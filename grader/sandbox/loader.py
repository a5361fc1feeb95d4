"""Imports a candidate's source, and leaves out the self-test that it may run on the way."""

import __future__

import ast
import linecache
import sys
import traceback
import types
from collections.abc import Callable
from importlib.util import decode_source

from triton_mutate.grader.sandbox.protocol import CANDIDATE_FILE
from triton_mutate.grader.sandbox.tensors import NotTriton

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


def load_module(
    source: bytes, launcher: str, has_launched: Callable[[], bool], rewrite: Callable[[ast.Module], ast.Module]
) -> types.ModuleType:
    """Run the source one statement at a time.

    A self-test cannot finish on tensors with no values. So from the first statement that launches a kernel, calls the
    launcher or needs a value, only a failing definition or import counts as an error.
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
            testing = testing or isinstance(error, NotTriton) or has_launched() or _passes_through(error, launcher)
            if not testing or isinstance(statement, _DEFINITIONS):
                raise
    return module


def _passes_through(error: BaseException, function: str) -> bool:
    return any(frame.f_code.co_name == function for frame, _ in traceback.walk_tb(error.__traceback__))
