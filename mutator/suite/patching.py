"""Puts a mutant into a running process, and takes it out again. The user's files are never touched."""

import ast
import gc
import importlib.machinery
import linecache
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

from triton_mutate.capture.triton_api.functions import (
    hash_kernels,
    innermost_kernel,
    is_users_kernel,
    reload_kernels,
    source_read_again,
)
from triton_mutate.mutator.harness.runs import Line, real_path
from triton_mutate.mutator.suite.scan import ScannedMutant
from triton_mutate.mutator.syntax.text import apply_edits, split_lines


@dataclass(frozen=True, eq=False)
class Mutation:
    """A mutant, in the file that the tests import."""

    site: ScannedMutant
    path: str  # real
    original: str = field(repr=False)

    @property
    def code(self) -> str:
        return apply_edits(self.original, self.site.edits)

    @cached_property
    def lines(self) -> frozenset[Line]:
        """Those of the function that it changes."""
        return frozenset((self.path, line) for line in self.site.scope)

    @property
    def is_within_kernel(self) -> bool:
        """It changes one kernel's body and nothing else, so a launch shows all that it does."""
        return self.site.in_kernel and self.site.end[0] <= self.site.scope.stop


def _show_as(name: str, code: str) -> None:
    linecache.cache[name] = (len(code), None, split_lines(code), name)


def import_mutated(mutation: Mutation, arguments: Sequence[str]) -> list[str]:
    """Have Python import the mutant in place of its file. Returns the arguments that pytest then needs."""
    loader: Any = importlib.machinery.SourceFileLoader
    usual = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        if real_path(self.path) != mutation.path:
            return usual(self, name)
        _show_as(self.path, mutation.code)
        return compile(mutation.code, self.path, "exec", dont_inherit=True)

    loader.get_code = get_code
    return [*arguments, "--assert=plain"]  # or pytest reads a file of tests by itself


class Patcher:
    """Swaps the code of the function objects that already exist, so every reference to them sees the change."""

    def __init__(self) -> None:
        self._functions: dict[str, list[FunctionType]] = {}
        self._kernels: list[Any] = []
        self._read: dict[Mutation, dict[int, Any]] = {}

    def index(self, paths: Sequence[str]) -> None:
        """Find the functions of these files, and all kernels."""
        self._functions, self._kernels = {path: [] for path in paths}, []
        gc.unfreeze()
        for thing in gc.get_objects():
            if type(thing) is FunctionType:
                self._functions.get(real_path(thing.__code__.co_filename), []).append(thing)
            elif is_users_kernel(thing):
                self._kernels.append(thing)
        gc.freeze()
        hash_kernels(kernel for kernel in self._kernels if real_path(kernel.fn.__code__.co_filename) in paths)

    def _functions_of(self, mutation: Mutation) -> list[FunctionType]:
        if not self._functions.get(mutation.path):
            self.index([*self._functions, mutation.path])
        if not self._functions[mutation.path]:
            raise LookupError(f"{mutation.site.file} is first imported inside a test; import it in conftest.py")
        return self._functions[mutation.path]

    @contextmanager
    def shown(self, mutation: Mutation) -> Iterator[None]:
        """Meanwhile, `linecache` has the mutant's lines."""
        _show_as(name := self._functions_of(mutation)[0].__code__.co_filename, mutation.code)
        try:
            yield
        finally:
            _show_as(name, mutation.original)

    @contextmanager
    def in_source(self, mutation: Mutation) -> Iterator[None]:
        """Meanwhile only the kernel's source is the mutant's, so it can be compiled beside the original."""
        functions = self._functions_of(mutation)
        changed = {function for function in functions if function.__code__.co_firstlineno in mutation.site.scope}
        kernels = [kernel for kernel in self._kernels if kernel.fn in changed]
        with self.shown(mutation), source_read_again(kernels, self._read.setdefault(mutation, {})):
            yield

    @contextmanager
    def applied(self, mutation: Mutation) -> Iterator[None]:
        self._replace(mutation, mutation.original, mutation.code)
        try:
            yield
        finally:
            self._replace(mutation, mutation.code, mutation.original)

    def _replace(self, mutation: Mutation, old: str, new: str) -> None:
        functions, site = self._functions_of(mutation), mutation.site
        _show_as(name := functions[0].__code__.co_filename, new)
        before, after = (list(_definitions(compile(code, name, "exec", dont_inherit=True))) for code in (old, new))
        successors = {(was.co_qualname, was.co_firstlineno): code for was, code in zip(before, after, strict=True)}
        for function in functions:
            function.__code__ = successors.get(
                (function.__code__.co_qualname, function.__code__.co_firstlineno), function.__code__
            )
        changed = {function for function in functions if function.__code__.co_firstlineno in site.scope}
        reload_kernels(self._kernels, changed)
        if not site.in_kernel:
            self._redecorate(old, new, name, functions[0].__globals__)

    def _redecorate(self, old: str, new: str, file: str, namespace: dict[str, Any]) -> None:
        """Define again inner function whose decorators changed, wherever it was imported to."""
        before, after = (list(_top_functions(code)) for code in (old, new))
        for (_, first), (owner, second) in zip(before, after, strict=True):
            if list(map(ast.dump, first.decorator_list)) == list(map(ast.dump, second.decorator_list)):
                continue
            made: dict[str, Any] = {}
            exec(compile(ast.Module([second], []), file, "exec"), namespace, made)
            fresh = made[second.name]
            if owner:
                setattr(namespace[owner], second.name, fresh)
            else:
                stale = namespace[second.name]
                for scope in [vars(module) for module in sys.modules.values() if type(module) is ModuleType]:
                    scope.update({name: fresh for name, value in scope.items() if value is stale})
                namespace[second.name] = fresh
            if hasattr(fresh, "fn"):
                self._kernels.append(kernel := innermost_kernel(fresh))
                self._functions[real_path(file)].append(kernel.fn)

    def helper_source(self, path: str, name: str) -> str | None:
        """Of the `@triton.jit` function that a file knows by this name."""
        functions = self._functions.get(path)
        helper = functions[0].__globals__.get(name) if functions else None
        return helper.src if helper is not None and is_users_kernel(helper) else None


def _top_functions(code: str) -> Iterator[tuple[str | None, ast.FunctionDef]]:
    """A module's functions and its classes' methods, each with the name of its class."""
    for node in ast.parse(code).body:
        owner, body = (node.name, node.body) if isinstance(node, ast.ClassDef) else (None, [node])
        yield from ((owner, inner) for inner in body if isinstance(inner, ast.FunctionDef))


def _definitions(code: CodeType) -> Iterator[CodeType]:
    """The code of every `def` and `class` within some code, in order."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and not constant.co_name.startswith("<"):
            yield constant
            yield from _definitions(constant)


PATCHER = Patcher()  # a process has one set of functions
