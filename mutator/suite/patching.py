"""Puts a mutant into a running process, and takes it out again. The user's files are never touched."""

import ast
import gc
import linecache
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from triton_mutate.capture.triton_api.functions import hash_kernels, innermost_kernel, is_users_kernel, reload_kernels
from triton_mutate.mutator.suite.scan import ScannedMutant
from triton_mutate.mutator.syntax.text import apply_edits, split_lines

real_path = cache(os.path.realpath)


class Patcher:
    """Swaps the code of the function objects that already exist, so every reference to them sees the change."""

    def __init__(self, sources: Mapping[Path, str]) -> None:
        self._sources = {real_path(file): code for file, code in sources.items()}
        self.index()

    def index(self) -> None:
        """Find the functions of these files, and all kernels."""
        self._functions: dict[str, list[FunctionType]] = {file: [] for file in self._sources}
        self._kernels = []
        for found in gc.get_objects():
            if type(found) is FunctionType:
                self._functions.get(real_path(found.__code__.co_filename), []).append(found)
            elif is_users_kernel(found):
                self._kernels.append(found)

    def warm_up(self) -> None:
        hash_kernels(kernel for kernel in self._kernels if real_path(kernel.fn.__code__.co_filename) in self._sources)

    @contextmanager
    def applied(self, site: ScannedMutant) -> Iterator[None]:
        original = self._sources[real_path(site.file)]
        mutated = apply_edits(original, site.edits)
        self._replace(site, original, mutated)
        try:
            yield
        finally:
            self._replace(site, mutated, original)

    def _replace(self, site: ScannedMutant, old: str, new: str) -> None:
        if not self._functions[real_path(site.file)]:
            self.index()
        if not (functions := self._functions[real_path(site.file)]):
            raise LookupError(f"{site.file} is first imported inside a test; import it in conftest.py")
        name = functions[0].__code__.co_filename
        linecache.cache[name] = (len(new), None, split_lines(new), name)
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
        """Define again each function whose decorators changed, wherever it was imported to."""
        before, after = (
            [node for node in ast.parse(code).body if isinstance(node, ast.FunctionDef)] for code in (old, new)
        )
        for first, second in zip(before, after, strict=True):
            if list(map(ast.dump, first.decorator_list)) != list(map(ast.dump, second.decorator_list)):
                stale = namespace[second.name]
                exec(compile(ast.Module([second], []), file, "exec"), namespace)
                fresh = namespace[second.name]
                for scope in [vars(module) for module in sys.modules.values() if type(module) is ModuleType]:
                    scope.update({name: fresh for name, value in scope.items() if value is stale})
                kernel = innermost_kernel(fresh)
                self._kernels.append(kernel)
                self._functions[real_path(file)].append(kernel.fn)


def _definitions(code: CodeType) -> Iterator[CodeType]:
    """The code of every `def` and `class` within some code, in order."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and not constant.co_name.startswith("<"):
            yield constant
            yield from _definitions(constant)
