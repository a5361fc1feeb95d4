"""A harvested op on disk: kernel.py, op.json, values.zip, and the library's LICENSE."""

import enum
import keyword
import math
import re
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from triton_mutate.base import storage
from triton_mutate.base.errors import UsageError
from triton_mutate.base.views import ITEM_SIZES, Counts
from triton_mutate.capture.launch_call import GlobalArgument, LaunchCall
from triton_mutate.capture.target import grid_problem
from triton_mutate.capture.trace import Options

VERSION = 1
RECORD, KERNEL, VALUES, LICENCE = "op.json", "kernel.py", "values.zip", "LICENSE"

RECORD_BYTES = 2**20
KERNEL_BYTES = 2**18
VALUES_BYTES = 2**28  # unpacked
CHECKED_BYTES = 2**23  # of the buffers of a launch that is simulated
CHECKED_PROGRAMS = 2**16
TIMED_BYTES = 2**31
TEXT_CHARACTERS = 2**13
MOST_LAUNCHES, MOST_BUFFERS = 16, 64

_Text = Annotated[str, Meta(max_length=TEXT_CHARACTERS)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Line = Annotated[str, Meta(max_length=512, pattern=r"\A[^\x00-\x1f]*\Z")]


class Role(enum.StrEnum):
    INPUT = "input"  # it must stay as it is
    OUTPUT = "output"  # it holds nothing at first, and all of it must be written
    UPDATED = "updated"  # it holds values at first, and some of them change


class Drawing(enum.StrEnum):
    """How a buffer's values come from those that were saved."""

    KEPT = "kept"
    JITTERED = "jittered"  # each stays in its place, and near what it was
    SHUFFLED = "shuffled"
    SPREAD = "spread"  # all were the same, which hides too much
    POSITIVE = "positive"  # as JITTERED, without their signs
    COARSE = "coarse"  # a few round numbers, so that there are ties and zeros
    REPEATED = "repeated"  # only the first were saved


class SavedBuffer(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    role: Role
    dtype: str
    shape: Counts
    order: Counts = ()  # of its axes in memory, from the slowest; by default as they come
    values: str | None = None  # a member of values.zip. An output has none
    drawing: Drawing = Drawing.KEPT
    scale: Annotated[float, Meta(gt=0, le=2.0**30)] = 1.0  # what is drawn is multiplied by this

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * ITEM_SIZES[self.dtype]


class FixedLaunch(msgspec.Struct, frozen=True):
    call: LaunchCall
    buffers: Annotated[tuple[SavedBuffer, ...], Meta(max_length=MOST_BUFFERS)]

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers)

    @property
    def can_be_checked(self) -> bool:
        return self.nbytes <= CHECKED_BYTES and math.prod(self.call.grid) <= CHECKED_PROGRAMS


class Origin(msgspec.Struct, frozen=True):
    library: _Line
    file: _Line  # within the library
    line: int
    commit: _Line | None = None
    licence: _Line | None = None  # such as "MIT"; None if the library states none
    notice: _Text = ""  # the comment at the top of the file, if it speaks of copyright or a licence


class Leeway(msgspec.Struct, frozen=True):
    """How far a right kernel's outputs may lie from the original's in the timed launch, as the others suggest."""

    error: _Share = 0.0  # relative to their size
    outliers: _Share = 0.0  # the share that may be further off, since rounding decides them


class Harvested(msgspec.Struct, frozen=True):
    """The contents of op.json."""

    version: int
    kernel: str
    origin: Origin
    purpose: _Text
    caller: _Text  # the library's code that launches it
    launches: Annotated[tuple[FixedLaunch, ...], Meta(min_length=1, max_length=MOST_LAUNCHES)]
    timing: FixedLaunch  # at the sizes first seen
    leeway: Leeway
    has_answers: bool = False  # a student's copy: values.zip has the answers, and there is no kernel.py


@dataclass(frozen=True)
class Values:
    """The saved bytes of an op's buffers, read when they are needed."""

    file: Path

    def __getitem__(self, member: str) -> bytes:
        try:
            with zipfile.ZipFile(self.file) as archive, archive.open(member) as stream:
                return stream.read(VALUES_BYTES)
        except (OSError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise UsageError(f"cannot read {self.file}: {error}") from None


def is_harvested(folder: Path) -> bool:
    return (folder / RECORD).is_file()


def read_folder(folder: Path) -> tuple[str, Harvested]:
    """The kernel's source and the record. Raises `UsageError` unless the folder is whole and within the limits."""
    try:
        record = storage.read_document(_within(folder / RECORD, RECORD_BYTES), Harvested, VERSION)
        assert record
        with zipfile.ZipFile(_within(folder / VALUES, VALUES_BYTES)) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
        if sum(sizes.values()) > VALUES_BYTES:
            raise ValueError(f"{VALUES} unpacks to more than {VALUES_BYTES >> 20} MiB")
        for launch in record.launches:
            _check_launch(launch, record.kernel, sizes, CHECKED_BYTES)
            if math.prod(launch.call.grid) > CHECKED_PROGRAMS:
                raise ValueError(f"a launch has more than {CHECKED_PROGRAMS:,} programs")
        _check_launch(record.timing, record.kernel, sizes, TIMED_BYTES)
        if record.has_answers:
            return "", record
        if not (source := decode_source(_within(folder / KERNEL, KERNEL_BYTES).read_bytes())):
            raise ValueError(f"{KERNEL} is empty")
        return source, record
    except (OSError, ValueError, SyntaxError, NotImplementedError, zipfile.BadZipFile) as error:
        raise UsageError(f"{folder} is not a harvested op: {error}") from None


def _within(file: Path, limit: int) -> Path:
    if not file.is_file():
        raise ValueError(f"it has no {file.name}")
    if file.stat().st_size > limit:
        raise ValueError(f"{file.name} is larger than {limit >> 10:,} KiB")
    return file


def options_of(call: LaunchCall) -> Options:
    return msgspec.convert([Options.__name__, *_settings(call)], Options)


def _settings(call: LaunchCall) -> list[object]:
    fields = msgspec.structs.fields(Options)
    if unknown := call.options.keys() - {field.name for field in fields}:
        raise ValueError(f"a launch has the unknown option {min(unknown)[:40]!r}")
    return [call.options.get(field.name, None if field.required else field.default) for field in fields]


def _check_launch(launch: FixedLaunch, kernel: str, sizes: Mapping[str, int], most_bytes: int) -> None:
    call, buffers = launch.call, launch.buffers
    used = [argument.name for _, argument in call.leaves() if isinstance(argument, GlobalArgument)]
    for name in (kernel, *call.arguments, *used, *(buffer.name for buffer in buffers)):
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ValueError(f"{name[:40]!r} is not a name")
    if call.kernel != kernel or len({buffer.name for buffer in buffers}) < len(buffers):
        raise ValueError("a launch is of another kernel, or has two buffers of one name")
    if problem := grid_problem(call.grid):
        raise ValueError(problem)
    options_of(call)
    for buffer in buffers:
        if buffer.dtype not in ITEM_SIZES or sorted(buffer.order) not in ([], list(range(len(buffer.shape)))):
            raise ValueError(f"the buffer {buffer.name} has an unknown dtype or layout")
        if buffer.role is not Role.OUTPUT and not _fills(sizes.get(buffer.values or "", -1), buffer):
            raise ValueError(f"{VALUES} lacks the values of the buffer {buffer.name}")
    if all(buffer.role is Role.INPUT for buffer in buffers):
        raise ValueError("a launch has no output")
    if launch.nbytes > most_bytes:
        raise ValueError(f"a launch's buffers hold more than {most_bytes >> 20} MiB")
    call.check_views([buffer.nbytes for buffer in buffers])


def _fills(size: int, buffer: SavedBuffer) -> bool:
    if buffer.drawing is Drawing.REPEATED:
        return size > 0 and size % ITEM_SIZES[buffer.dtype] == 0
    return size == buffer.nbytes


def folder_name(library: str, kernel: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", f"{library} {kernel}".lower()).strip("_")[:120]


def write_folder(folder: Path, source: str, record: Harvested, values: Mapping[str, bytes], licence: bytes) -> None:
    """Make `folder`, whole or not at all. One that holds anything already is an `OSError`."""
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        (partial := Path(scratch, "op")).mkdir()
        if source:
            (partial / KERNEL).write_text(source, encoding="utf-8")
        (partial / RECORD).write_bytes(msgspec.json.encode(record) + b"\n")
        with zipfile.ZipFile(partial / VALUES, "w") as archive:
            for name in sorted(values):
                sample = values[name][:4096]
                shrinks = len(zlib.compress(sample, 1)) < 0.7 * len(sample)  # random floats hardly do, and take long
                method = zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED
                archive.writestr(zipfile.ZipInfo(name), values[name], method, 1)
        if licence:
            (partial / LICENCE).write_bytes(licence)
        read_folder(partial)
        partial.rename(folder)
