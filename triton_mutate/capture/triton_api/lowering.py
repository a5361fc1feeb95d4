"""Spares the compiler work that it has done before, in this process or an earlier one."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from triton._C import libtriton
from triton.runtime.cache import get_cache_manager
from triton.tools.tensor_descriptor import TensorDescriptor

from triton_mutate.capture.target import Target
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api import VERSION
from triton_mutate.capture.triton_api.compiler import Compiler, resource_usage
from triton_mutate.capture.triton_api.front_end import FrontEnd
from triton_mutate.ir.text import source_lines

_FORMAT = 1
_ENTRY = "triton-mutate.json"
_SCHEDULING = ("num_warps", "num_stages", "num_ctas", "maxnreg")  # options that a front end seldom looks at


class MemoryNeeds(msgspec.Struct, frozen=True):
    shared: int  # bytes
    tensor: int  # columns


@dataclass(frozen=True)
class Origin:
    """What a kernel was compiled from."""

    function: Any
    signature: dict[str, Any]  # each parameter's type, such as "*fp16" or "constexpr", or a tuple of types
    constants: dict[tuple[int, ...], Any]  # by their paths among the arguments

    @property
    def descriptor_flags(self) -> int:
        """How many flags are passed with a tensor descriptor that the compiler has taken apart."""
        return 1 + hasattr(TensorDescriptor, "round_f32_to_tf32")


class _Lowered(msgspec.Struct):
    ir: str
    files: dict[str, str]  # a digest of each file that the IR's locations name


class CompilerCache:
    """Sits in front of a front end, so that configs which differ only in their warps or stages share their IR."""

    def __init__(self, front_end: FrontEnd, target: Target) -> None:
        self.on_disk = False  # also keep results in Triton's own cache folder
        self.origins: dict[str, Origin] = {}  # by `Kernel.key`
        self.target, self._lower = target, front_end._lower
        self._kept: dict[tuple[Any, ...], Any] = {}
        front_end._lower = self._lower_once  # type: ignore[method-assign]

    def memory_needs(self, kernel: Kernel) -> MemoryNeeds:
        key = (kernel.ir, kernel.options, kernel.divisible)
        if (needs := self._find(key, MemoryNeeds)) is None:
            found, _ = Compiler(self.target).build(kernel.ir, kernel.options, kernel.divisible, whole=False)
            needs = self._keep(key, MemoryNeeds(found["shared"], found.get("tmem_size") or 0))
        return needs

    def registers(self, kernel: Kernel) -> int:
        """How many each thread uses on one of NVIDIA's GPUs. This takes a whole compilation."""
        key = ("registers", kernel.ir, kernel.options, kernel.divisible)
        if (count := self._find(key, int)) is None:
            _, made = Compiler(self.target).build(kernel.ir, kernel.options, kernel.divisible, whole=True)
            count = self._keep(key, max(map(int, re.findall(r"REG:(\d+)", resource_usage(made["cubin"])))))
        return count

    def _lower_once(self, source: Any, backend: Any, options: Any) -> str:
        name = source.hash()
        self.origins[name] = Origin(source.fn, source.signature, source.constants)
        others = [(option, value) for option, value in vars(options).items() if option not in _SCHEDULING]
        shared = (name, source.fn.fn.__code__.co_filename, repr(others))
        own = (*shared, *(getattr(options, option, None) for option in _SCHEDULING))
        for key in (shared, own):
            if found := self._find(key, _Lowered, _is_current):
                return found.ir
        read: set[str] = set()
        text = self._lower(source, backend, _noting_reads(options, read))
        files = {file: _digest_of(file) for file, _ in source_lines(text)} if self.on_disk else {}
        is_shared = read.isdisjoint(_SCHEDULING) and not source.fn.is_gluon()
        return self._keep(shared if is_shared else own, _Lowered(text, files)).ir

    def _find(self, key: tuple[Any, ...], kind: type, is_valid: Callable[[Any], bool] = bool) -> Any:
        if key not in self._kept and self.on_disk:
            with contextlib.suppress(OSError, msgspec.DecodeError):
                file = self._folder(key).get_file(_ENTRY)
                found: Any = file and msgspec.json.decode(Path(file).read_bytes(), type=kind)
                if found and is_valid(found):
                    self._kept[key] = found
        return self._kept.get(key)

    def _keep(self, key: tuple[Any, ...], value: Any) -> Any:
        self._kept[key] = value
        if self.on_disk:
            with contextlib.suppress(OSError):
                self._folder(key).put(msgspec.json.encode(value), _ENTRY)
        return value

    def _folder(self, key: tuple[Any, ...]) -> Any:
        build = (
            VERSION,
            os.path.getsize(libtriton.__file__),
            sorted(libtriton.get_cache_invalidating_env_vars().items()),
        )
        return get_cache_manager(hashlib.sha256(ascii((_FORMAT, build, self.target.name, key)).encode()).hexdigest())


def _noting_reads(options: Any, read: set[str]) -> Any:
    """A copy of the options that adds the name of each one that is read to `read`."""

    def get(self: Any, name: str) -> Any:
        read.add(name)
        return getattr(options, name)

    return object.__new__(type("Options", (type(options),), {"__getattribute__": get}))


def _is_current(lowered: _Lowered) -> bool:
    return all(_digest_of(file) == digest for file, digest in lowered.files.items())


@cache
def _digest_of(file: str) -> str:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return ""
