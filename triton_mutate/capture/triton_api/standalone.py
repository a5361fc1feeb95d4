"""Writes a kernel out as a file that needs nothing of its library, by following the names in its source."""

import ast
import builtins
import enum
import inspect
import math
import sys
import textwrap
from types import ModuleType
from typing import Any

import triton
import triton.language as tl
from triton._utils import type_canonicalisation_dict
from triton.runtime.jit import JITCallable, JITFunction

_HEADER = "import triton\nimport triton.language as tl\n"


class NotStandalone(Exception):
    """A kernel uses something that cannot be written as source."""


class StandaloneSource:
    """A Python file under construction. Each function keeps its text, save where names must change."""

    def __init__(self) -> None:
        self._names: dict[str, Any] = {"triton": triton, "tl": tl}
        self._imports: list[str] = []
        self._definitions: list[str] = []

    @property
    def text(self) -> str:
        return "\n\n".join([_HEADER + "".join(self._imports), *self._definitions])

    def define(self, wanted: str, value: Any) -> str:
        """Give a value a name in the file: `wanted`, unless that is taken."""
        name = wanted
        while name in self._names:
            if self._names[name] is value:
                return name
            name += "_"
        self._names[name] = value
        if isinstance(value, ModuleType):
            self._imports.append(f"import {value.__name__}{f' as {name}' * (name != value.__name__)}\n")
        elif isinstance(value, JITCallable) and not _is_portable(value.__module__):
            self._definitions.append(self._function(name, value))
        elif inspect.isfunction(value) and value.__name__.isidentifier() and not _is_portable(value.__module__):
            # Within `tl.constexpr(...)`, a kernel may call a plain function.
            self._definitions.append(self._function(name, triton.constexpr_function(value), decorated=False))
        elif callable(value) and not isinstance(value, tl.constexpr):
            module, own_name = getattr(value, "__module__", ""), getattr(value, "__name__", "")
            if not _is_portable(module) or getattr(sys.modules[module], own_name, None) is not value:
                raise NotStandalone(f"`{wanted}` is neither Triton's nor a function with a source")
            self._imports.append(f"from {module} import {own_name}{f' as {name}' * (name != own_name)}\n")
        else:
            self._definitions.append(f"{name} = {self._expression(value)}\n")
        return name

    def _expression(self, value: Any) -> str:
        match value:
            case tl.constexpr():
                return f"tl.constexpr({self._expression(value.value)})"
            case tl.dtype() if scalar_dtype_name(value):
                return f"tl.dtype({value.name!r})"
            case enum.Enum() if not isinstance(value, int | str):
                raise NotStandalone(f"{value!r} cannot be written as source")
            case enum.Enum():
                return repr(value.value)
            case float():
                return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
            case None | int() | str():
                return repr(value)
            case tuple() | list() | tl.tuple() if not hasattr(value, "_fields"):
                return f"({''.join(f'{self._expression(item)}, ' for item in value)})"
            case _ if callable(value):
                return self.define(getattr(value, "__name__", "function"), value)
        raise NotStandalone(f"a value of type {type(value).__name__} cannot be written as source")

    def _function(self, name: str, kernel: Any, decorated: bool = True) -> str:
        text = textwrap.dedent(kernel.src)
        (tree,) = ast.parse(text).body
        nodes = list(ast.walk(tree))
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        scope = {name: value for name, value in kernel.get_capture_scope().items() if name not in local}
        lines = text.encode().split(b"\n")
        uses = sorted(_global_uses(tree, scope), key=lambda use: (use[0].lineno, use[0].col_offset), reverse=True)
        for node, value in uses:
            wanted = node.id if isinstance(node, ast.Name) else node.attr
            while not isinstance(node, ast.Name) and (wanted in local or hasattr(builtins, wanted)):
                wanted += "_"
            first, last = node.lineno - 1, node.end_lineno - 1
            replacement = self.define(wanted, value).encode()
            lines[first : last + 1] = [
                lines[first][: node.col_offset] + replacement + lines[last][node.end_col_offset :]
            ]
        body = b"\n".join(lines).decode().replace(kernel.__name__ + "(", name + "(", 1)
        return f"@{self._decorator(kernel)}\n" * decorated + f"{body.rstrip()}\n"

    def _decorator(self, kernel: Any) -> str:
        if not isinstance(kernel, JITFunction):
            return "triton.constexpr_function"
        options = {
            option: [parameter.name for parameter in kernel.params if getattr(parameter, option)]
            for option in ("do_not_specialize", "do_not_specialize_on_alignment")
        } | {"noinline": kernel.noinline}
        given = ", ".join(f"{option}={value!r}" for option, value in options.items() if value)
        module = self.define("gluon", sys.modules["triton.experimental.gluon"]) if kernel.is_gluon() else "triton"
        return f"{module}.jit" + f"({given})" * bool(given)


def plain_value(value: Any) -> Any:
    """An argument without its `tl.constexpr`, and a number or a string as Python's own."""
    value = value.value if isinstance(value, tl.constexpr) else value
    if isinstance(value, enum.Enum) and isinstance(value, int | str):
        return value.value
    return float(value) if isinstance(value, float) else value


def scalar_dtype_name(value: Any) -> str | None:
    return value.name if isinstance(value, tl.dtype) and not value.is_ptr() and not value.is_block() else None


def reinterpreted_as(pointer: str, dtype: str) -> str | None:
    """Triton's name for what a type such as "*fp16" points to, unless a tensor of torch's `dtype` gives just that."""
    element = pointer.removeprefix("*k").removeprefix("*")
    return None if type_canonicalisation_dict.get(dtype) == element else tl.str_to_ty(element, None).name


def _is_portable(module: str | None) -> bool:
    """Whether a module is there wherever Triton and torch are."""
    is_generated = (module or "").startswith("torch._inductor.runtime.compile_tasks")
    return (module or "").partition(".")[0] in ("triton", "torch", *sys.stdlib_module_names) and not is_generated


def _global_uses(node: Any, scope: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Each name of a global, with its value. A path through a library's own modules counts as one name."""
    if found := _resolve(node, scope):
        return [(node, *found)]
    return [use for child in ast.iter_child_nodes(node) for use in _global_uses(child, scope)]


def _resolve(node: Any, scope: dict[str, Any]) -> tuple[Any] | None:
    if isinstance(node, ast.Name) and node.id in scope:
        return (scope[node.id],)
    if isinstance(node, ast.Attribute) and (owner := _resolve(node.value, scope)):
        (module,) = owner
        if isinstance(module, ModuleType) and not _is_portable(module.__name__) and hasattr(module, node.attr):
            return (getattr(module, node.attr),)
    return None
