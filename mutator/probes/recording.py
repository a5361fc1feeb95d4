"""Notes the calls that a test or a script makes into a library, and that launch its kernels."""

import contextlib
import inspect
import keyword
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from triton_mutate.mutator.harness.runs import LaunchLog, real_path
from triton_mutate.mutator.probes import helpers
from triton_mutate.mutator.probes.literals import NoLiteral, leaves, literal, with_leaves
from triton_mutate.mutator.probes.tensors import fit

_MOST_CALLS = 16
_RESERVED = ("out", "module", "step", "expected", *vars(helpers))


class Library:
    """Some source files, and the packages that they belong to."""

    def __init__(self, files: Sequence[str]) -> None:
        self.files = set(map(real_path, files))
        self._roots = tuple({_package_of(Path(file)) for file in self.files})
        self.has = cache(self._has)

    def _has(self, file: str) -> bool:
        path = Path(real_path(file))
        is_test = path.name.startswith(("test_", "conftest")) or path.parent.name in ("test", "tests")
        return str(path) in self.files or (str(path).startswith(self._roots) and not is_test)


def _package_of(file: Path) -> str:
    if not (file.parent / "__init__.py").exists():
        return str(file)
    return max(str(folder) for folder in file.parents if not (folder.parent / "__init__.py").exists()) + "/"


@dataclass(frozen=True)
class Call:
    """Its tensors are `TensorSpec`s. For a `torch.nn.Module`, `owner` is the class."""

    owner: Any
    module: str
    name: str  # by which the module has the owner
    attribute: str  # such as ".apply"
    arguments: dict[str, Any]
    positional: tuple[str, ...]  # the first arguments, which go without their names
    optional: frozenset[str]  # whose default is None
    file: str
    line: int
    built_with: dict[str, Any] | None = None  # the constructor's arguments
    state: tuple[str, bool] = ("float32", True)  # a module's dtype, and whether it is training
    is_inner: bool = False  # the library made this call, and may have prepared its arguments

    @property
    def is_exported(self) -> bool:
        """Whether it is meant for the library's users: a class, or a function that one of its packages has."""
        parts = self.module.split(".")
        packages = [sys.modules.get(".".join(parts[:count])) for count in range(1, len(parts))]
        found = (getattr(package, "__dict__", {}).get(self.name) for package in packages)
        return isinstance(self.owner, type) or not packages or any(other is self.owner for other in found)


@dataclass
class Recorder:
    library: Library
    log: LaunchLog
    calls: list[Call] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._built: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._is_inside = False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)
            self._built.clear()
            self._is_inside = False

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._is_inside or not self.library.has(frame.f_code.co_filename) or len(self.calls) >= _MOST_CALLS:
            return None
        try:
            call = self._describe(frame)
        except (NoLiteral, AttributeError, KeyError, TypeError, RuntimeError):  # such as a sparse tensor
            return None
        if not call:
            return None
        run, count = self.log.run, len(self.log.run.launches)

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            if event == "return":
                self._is_inside = False
                if len(run.launches) > count and not any(_outline(call) == _outline(known) for known in self.calls):
                    self.calls.append(call)
            return on_event

        self._is_inside, frame.f_trace_lines = True, False
        return on_event

    def _describe(self, frame: FrameType) -> Call | None:
        code = frame.f_code
        first, *rest = code.co_qualname.split(".")
        if "<" in code.co_qualname or first.startswith("test") or code.co_flags & inspect.CO_GENERATOR:
            return None
        callers = list(self._callers_in_library(frame))
        if any(name.endswith(".backward") for name in callers):  # what it is given comes from the forward pass
            return None
        positional, given = _arguments_of(frame)
        owner, attribute, built_with, state = frame.f_globals[first], "".join(f".{part}" for part in rest), None, None
        function = inspect.unwrap(reduce(getattr, rest, owner))
        if positional and isinstance(instance := given[positional[0]], torch.nn.Module):
            del given[positional.pop(0)]
            if code.co_name == "__init__":
                self._built.setdefault(id(instance), (instance, given))
            if code.co_name != "forward":
                return None
            owner, attribute, built_with = type(instance), "", self._built[id(instance)][1]
            first = literal(owner, set()).rpartition(".")[2] if owner.__module__ != "__main__" else owner.__name__
            literal(built_with, set())
            dtypes = [str(weight.dtype)[6:] for weight in instance.parameters() if weight.is_floating_point()]
            state = (*dtypes, "float32")[0], instance.training
        elif isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
            if code.co_name != "forward":
                return None
            if isinstance(given[positional[0]], torch.autograd.function.FunctionCtx):
                del given[positional.pop(0)]
            attribute = ".apply"
        if not (arguments := _fitted(given)):
            return None
        defaults = {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}
        if attribute != ".apply" and not any(name.startswith("args") for name in positional):
            count = next((n for n, name in enumerate(positional) if defaults.get(name) is not inspect._empty), None)
            positional = positional[:count]
            for name in arguments.keys() - {*positional}:
                if name in defaults and not torch.is_tensor(given[name]) and given[name] is defaults[name]:
                    del arguments[name]
        flags = {name: value for name, value in given.items() if type(value) is bool}
        return Call(
            owner,
            owner.__module__ if built_with is not None else frame.f_globals["__name__"],
            first,
            attribute,
            arguments | flags,
            tuple(positional),
            frozenset(name for name in arguments if defaults.get(name, 0) is None),
            real_path(code.co_filename),
            code.co_firstlineno,
            built_with,
            state or Call.state,
            bool(callers),
        )

    def _callers_in_library(self, frame: Any) -> Iterator[str]:
        """Their names, but for decorators, which a new call goes through too."""
        while frame := frame.f_back:
            name = frame.f_code.co_qualname
            if self.library.has(frame.f_code.co_filename) and "<" not in name and not name.startswith(("test", "main")):
                yield name


def _arguments_of(frame: FrameType) -> tuple[list[str], dict[str, Any]]:
    """The names of those that may go by position, and all by their names."""
    names, star, stars, values = inspect.getargvalues(frame)
    given = {name: values[name] for name in names}
    starred = {f"args{index}": value for index, value in enumerate(values[star] if star else ())}
    return [*names[: frame.f_code.co_argcount], *starred], given | starred | (values[stars] if stars else {})


def _fitted(given: dict[str, Any]) -> dict[str, Any] | None:
    """None if there is no tensor. Raises `NoLiteral`."""
    found = dict(leaves(given))
    tensors = {path: value for path, value in found.items() if isinstance(value, torch.Tensor)}
    if any(tensor.is_complex() or tensor.layout is not torch.strided for tensor in tensors.values()):
        raise NoLiteral
    sizes = {size for tensor in tensors.values() for size in tensor.shape}
    sizes |= {value for value in found.values() if type(value) is int}
    specs = {path: fit(_variable(path), tensor, sizes) for path, tensor in tensors.items()}
    literal(arguments := with_leaves(given, specs), set())
    return arguments if tensors else None


def _variable(path: tuple[Any, ...]) -> str:
    name = "".join(letter if letter.isalnum() else "_" for letter in "_".join(map(str, path)))
    return name + "_" * (name in _RESERVED or keyword.iskeyword(name))


def _outline(call: Call) -> object:
    """The same for calls that differ only in their sizes and values."""
    kinds = [
        (path, (len(leaf.shape), leaf.dtype) if hasattr(leaf, "shape") else int if type(leaf) is int else leaf)
        for path, leaf in leaves(call.arguments)
    ]
    return call.owner, call.attribute, kinds
