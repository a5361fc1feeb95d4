"""A saved launch: a kernel's standalone source, its arguments, grid, options and memory, as data.

On disk it is a folder of kernel.py, launch.json, memory.npz and replay.py. Replaying one runs its kernel.py.
"""

import hashlib
import math
import shutil
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from triton_mutate.base import storage
from triton_mutate.base.errors import UsageError
from triton_mutate.base.views import Argument, Descriptor, View
from triton_mutate.capture import replay
from triton_mutate.capture.launch_call import (
    DescriptorArgument,
    DtypeArgument,
    GlobalArgument,
    LaunchCall,
    NonFiniteArgument,
    SavedArgument,
    TensorArgument,
    TupleArgument,
    ValueArgument,
)
from triton_mutate.capture.target import Target
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.lowering import Origin
from triton_mutate.capture.triton_api.standalone import (
    NotStandalone,
    StandaloneSource,
    plain_value,
    reinterpreted_as,
    scalar_dtype_name,
)
from triton_mutate.ir.text import has_descriptors

MEMORY_BYTES = 2**26  # of all the buffers of one launch


class CannotSave(Exception):
    pass


@dataclass(frozen=True, eq=False)
class SavedLaunch:
    source: str
    call: LaunchCall
    memory: tuple[np.ndarray, ...]  # each buffer's bytes before the launch

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(msgspec.json.encode((self.source, self.call)))
        for content in self.memory:
            digest.update(content.data)
        return digest.hexdigest()

    def replay(self) -> dict[str, Any]:
        """Launch on this process's GPU, or on the simulator that stands in for it. Returns the arguments by name."""
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "kernel.py")).write_text(self.source, encoding="utf-8")
            return replay.replay(msgspec.to_builtins(self.call), replay.import_file(file), self.memory)

    def save(self, folder: Path) -> None:
        """Make `folder`, whole or not at all. One that holds anything already is an `OSError`."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
            (partial := Path(scratch, "launch")).mkdir()
            (partial / "kernel.py").write_text(self.source, encoding="utf-8")
            storage.write_document(partial / "launch.json", self.call)
            np.savez(partial / "memory.npz", *self.memory)
            shutil.copyfile(replay.__file__, partial / "replay.py")
            partial.rename(folder)


def load_launch(folder: Path) -> SavedLaunch:
    """Raises `UsageError` unless the folder holds a whole launch. Nothing in it is run."""
    try:
        if (call := storage.read_document(folder / "launch.json", LaunchCall, replay.VERSION)) is None:
            raise ValueError("it has no launch.json")
        with zipfile.ZipFile(folder / "memory.npz") as archive:
            _require_size(sum(max(member.file_size - 1024, 0) for member in archive.infolist()))  # less its header
        with np.load(folder / "memory.npz", allow_pickle=False) as buffers:
            memory = tuple(buffers[f"arr_{number}"] for number in range(len(buffers)))
        if any(content.dtype != np.uint8 or content.ndim != 1 for content in memory):
            raise ValueError("a buffer is not a row of bytes")
        call.check_views([content.size for content in memory])
        return SavedLaunch((folder / "kernel.py").read_text(encoding="utf-8-sig"), call, memory)
    except (OSError, ValueError, KeyError, MemoryError, zipfile.BadZipFile, CannotSave) as error:
        raise UsageError(f"{folder} is not a saved launch: {error}") from None


def _require_size(nbytes: int) -> None:
    if nbytes > MEMORY_BYTES:
        raise CannotSave(f"its tensors hold more than {MEMORY_BYTES >> 20} MiB")


def capture_launch(
    origin: Origin,
    kernel: Kernel,
    target: Target,
    grid: tuple[int, int, int],
    arguments: Sequence[Argument],
    memory: Mapping[int, np.ndarray],
) -> SavedLaunch:
    """`arguments` are those of the IR's parameters, and `memory` has their buffers' bytes. Raises `CannotSave`."""
    _require_size(sum(content.size for content in memory.values()))
    source, pending, numbers = StandaloneSource(), iter(arguments), list(memory)

    def tensor(view: Any, kind: str) -> TensorArgument:
        seen_as = reinterpreted_as(kind, view.dtype)
        return TensorArgument(numbers.index(view.buffer), view.dtype, view.offset, view.shape, view.strides, seen_as)

    def value(name: str, given: Any) -> SavedArgument:
        given = plain_value(given)
        if given is None or type(given) in (bool, int, str) or (type(given) is float and math.isfinite(given)):
            return ValueArgument(given)
        if type(given) is float:
            return msgspec.convert({"value": str(given)}, NonFiniteArgument)
        if dtype := scalar_dtype_name(given):
            return DtypeArgument(dtype)
        return GlobalArgument(source.define(f"{name}_argument", given))

    def descriptor(kind: str) -> DescriptorArgument:
        element, _, rest = kind.partition("<")[2].partition("[")
        block = tuple(map(int, rest.partition("]")[0].split(",")))
        first: Any = next(pending)
        extents: list[Any] = [next(pending) for _ in range(2 * len(block))]
        shape, strides = tuple(extents[: len(block)]), tuple(extents[len(block) :])
        if not has_descriptors(kernel.ir):  # it was taken apart: its flags follow, and its extents again
            pads_with_nan, *_ = [next(pending) for _ in range(origin.descriptor_flags + len(extents))]
            first = Descriptor(first, shape, strides, bool(pads_with_nan))
        padding = "nan" if first.pads_with_nan else "zero"
        return DescriptorArgument(tensor(first.base, f"*{element}"), shape, strides, block, padding)

    def restore(name: str, kind: Any, path: tuple[int, ...]) -> SavedArgument:
        if hasattr(kind, "_fields"):
            raise CannotSave(f"`{name}` is a named tuple")
        if not isinstance(kind, str):
            return TupleArgument(tuple(restore(name, item, (*path, index)) for index, item in enumerate(kind)))
        if kind == "constexpr":
            return value(name, origin.constants[path])
        if kind.startswith("tensordesc"):
            return descriptor(kind)
        given = next(pending)
        return tensor(given, kind) if isinstance(given, View) else value(name, bool(given) if kind == "u1" else given)

    try:
        name = source.define(origin.function.__name__, origin.function)
        saved = {key: restore(key, kind, (index,)) for index, (key, kind) in enumerate(origin.signature.items())}
    except NotStandalone as error:
        raise CannotSave(str(error)) from None
    options = {key: setting for key, setting in msgspec.structs.asdict(kernel.options).items() if setting is not None}
    if target.amd:
        del options["launch_pdl"]
    call = LaunchCall(replay.VERSION, name, target.name, grid, options, saved)
    return SavedLaunch(source.text, call, tuple(content.copy() for content in memory.values()))
