"""Reads what students hand in: folders, zips, Python files and notebooks. Nothing is unpacked onto the disk."""

import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from triton_mutate.base import limits

_LITTER = re.compile(r"__MACOSX|__pycache__|\.(DS_Store|ipynb_checkpoints|git|lock|venv)|Thumbs\.db|desktop\.ini|\._.*")
_CODE_SUFFIXES = (".py", ".txt", "", ".ipynb")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError, OSError, ValueError)
_MOST_DEPTH = 4  # of zips within zips


@dataclass(frozen=True)
class Upload:
    """One file. It has code, or else a reason why it has none."""

    path: str  # for messages; it may lead into a zip
    parts: tuple[str, ...]  # the names on the way to it, from the path that was given
    code: bytes = b""
    problem: str | None = None


@dataclass
class _Allowance:
    """What one zip may still unpack to, with all the zips in it."""

    nbytes: int = limits.UPLOAD_BYTES


def read_uploads(path: Path) -> Iterator[Upload]:
    if not path.is_dir():
        yield from _read(str(path), (path.name,), partial(open, path, "rb"), allowance=None, depth=0)
        return
    for folder, folders, files in os.walk(path):
        links = [name for name in folders if Path(folder, name).is_symlink()]
        folders[:] = sorted(name for name in folders if not _LITTER.fullmatch(name))
        for file in (Path(folder, name) for name in sorted(files + links) if not _LITTER.fullmatch(name)):
            parts = file.relative_to(path).parts
            if is_plain_file(file, path):
                yield from _read(str(file), parts, partial(open, file, "rb"), _Allowance(), depth=0)
            else:
                yield Upload(str(file), parts, problem=f"it is not a plain file within {path}")


def is_plain_file(file: Path, within: Path) -> bool:
    """A link that leads out of a student's folder might lead to the key."""
    return file.is_file() and file.resolve().is_relative_to(within.resolve())


def _read(
    path: str, parts: tuple[str, ...], opened: Callable[[], IO[Any]], allowance: _Allowance | None, depth: int
) -> Iterator[Upload]:
    """With no allowance, this is the zip that was given. It may hold a whole class, so each member gets its own."""
    suffix = PurePosixPath(parts[-1]).suffix.lower()
    try:
        if suffix != ".zip" and suffix not in _CODE_SUFFIXES:
            raise ValueError("it is no Python file, notebook or zip")
        with opened() as file:
            if suffix == ".zip" and not allowance:
                yield from _members(path, parts, file, None, depth)
                return
            content = _within_allowance(file, allowance or _Allowance())
        if suffix == ".zip":
            yield from _members(path, parts, io.BytesIO(content), allowance, depth)
            return
        code = _code_of_notebook(content) if suffix == ".ipynb" else content
        if len(code) > limits.SOURCE_BYTES:
            raise ValueError(f"it is larger than {limits.SOURCE_BYTES >> 20} MiB")
        yield Upload(path, parts, code)
    except _ZIP_ERRORS as error:
        yield Upload(path, parts, problem=getattr(error, "strerror", None) or str(error))


def _within_allowance(file: IO[bytes], allowance: _Allowance) -> bytes:
    content = file.read(max(allowance.nbytes, 0) + 1)
    allowance.nbytes -= len(content)
    if allowance.nbytes < 0:
        raise ValueError(f"the upload comes to more than {limits.UPLOAD_BYTES >> 20} MiB")
    return content


def _members(
    path: str, parts: tuple[str, ...], file: IO[bytes], allowance: _Allowance | None, depth: int
) -> Iterator[Upload]:
    if depth == _MOST_DEPTH:
        raise ValueError(f"it lies within {depth} other zips")
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            names = PurePosixPath(member.filename.replace("\\", "/")).parts
            if names and not member.is_dir() and not any(map(_LITTER.fullmatch, names)):
                yield from _read(
                    f"{path}/{member.filename}",
                    (*parts, *names),
                    partial(archive.open, member),
                    allowance or _Allowance(),
                    depth + 1,
                )


def _code_of_notebook(content: bytes) -> bytes:
    """The last cell that writes a Python file, or else all the code cells without their shell and magic lines."""
    try:
        cells = ["".join(cell["source"]) for cell in json.loads(content)["cells"] if cell["cell_type"] == "code"]
    except (ValueError, LookupError, TypeError):
        raise ValueError("it is not a notebook that Jupyter can open") from None
    files = [cell.lstrip().partition("\n")[2] for cell in cells if re.match(r"\s*%%writefile\s+\S*fix\.py", cell)]
    plain = [re.sub(r"(?m)^(%\w|! *[\w./]).*", "", cell) for cell in cells if not cell.lstrip().startswith("%%")]
    return "\n\n".join(files[-1:] or plain).encode(errors="replace") + b"\n"
