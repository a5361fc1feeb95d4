"""How the product keeps files: each with a format version, and never half written."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import msgspec

from triton_mutate.base.errors import UsageError

Row = TypeVar("Row")
Migration = Callable[[dict[str, Any]], dict[str, Any]]  # from a row of any earlier version to one of the present


class _Versioned(msgspec.Struct):
    version: int


class Journal(Generic[Row]):
    """JSON lines that a run adds to, and can resume from. After a kill or on a full disk, a row is whole or absent."""

    def __init__(self, path: Path, kind: type[Row], version: int, migrate: Migration | None = None) -> None:
        self.path, self._kind, self._version, self._migrate = path, kind, version, migrate

    def __iter__(self) -> Iterator[Row]:
        if is_stream(self.path):
            return iter(())
        return read_rows(self.path, self._kind, self._version, self._migrate, may_be_torn=True)

    def append(self, row: Row) -> None:
        if is_stream(self.path):
            return write_atomically(self.path, msgspec.json.encode(row) + b"\n")
        with self._locked() as file:
            size = file.seek(0, os.SEEK_END)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                last = self.path.read_bytes().rpartition(b"\n")[2]
                if _is_torn(last):
                    file.truncate(size - len(last))
                else:
                    file.write(b"\n")
            line = msgspec.json.encode(row) + b"\n"
            while line:
                line = line[file.write(line) :]

    def keep_last(self, subject: Callable[[Row], Hashable], wanted: Callable[[Row], bool] = lambda row: True) -> None:
        """Of the rows about each subject keep only the last, and that only if it is wanted."""
        if is_stream(self.path):
            return
        with self._locked():
            last, count = {}, 0
            for row in self:
                count += 1
                if wanted(row):
                    last[subject(row)] = msgspec.json.encode(row) + b"\n"
            if len(last) < count:
                write_atomically(self.path, b"".join(last.values()))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[IO[bytes]]:
        while True:
            with self.path.open("ab+", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(file.fileno()), self.path.stat()):  # or it was replaced meanwhile
                    yield file
                    return


def _is_torn(line: bytes) -> bool:
    try:
        msgspec.json.decode(line)
    except ValueError:
        return line.startswith(b'{"'[: len(line)])
    return False


def read_rows(
    path: Path, kind: type[Row], version: int, migrate: Migration | None = None, may_be_torn: bool = False
) -> Iterator[Row]:
    """The rows of a file that this product wrote. A missing file has none."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(file, 1):
                if not line.strip() or (may_be_torn and not line.endswith("\n") and _is_torn(line.encode())):
                    continue
                yield decode(line, kind, version, f"{path}, line {number}", migrate)
    except FileNotFoundError:
        return
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def read_document(path: Path, kind: type[Row], version: int, migrate: Migration | None = None) -> Row | None:
    """A JSON file that this product wrote, or None if there is none."""
    return decode(path.read_text("utf-8-sig", "replace"), kind, version, str(path), migrate) if path.exists() else None


def write_document(path: Path, document: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def decode(text: str, kind: type[Row], version: int, where: str, migrate: Migration | None = None) -> Row:
    """One JSON object with a `version`. `where` names it in errors."""
    try:
        found = msgspec.json.decode(text, type=_Versioned).version
        if found == version:
            return msgspec.json.decode(text, type=kind)
        if not migrate or not 1 <= found < version:
            raise UsageError(f"{where} has format version {found}; upgrade triton-mutate to read it")
        return msgspec.convert(migrate(msgspec.json.decode(text)) | {"version": version}, kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{where}: {error}") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{where} is not as version {found} has it: {error!r}") from None


def is_stream(path: Path) -> bool:
    """A pipe, a device or an open descriptor such as /dev/stdout. It can be added to, but not read back or replaced."""
    is_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or path.is_fifo() or path.is_char_device()


def write_atomically(path: Path, content: bytes) -> None:
    """Leave the old file or the new one, whatever happens. Its mode and links to it are kept.

    A file with hard links has to be written in place, which starts only once the disk has shown that it has room.
    """
    if is_stream(path):
        with path.open("ab") as stream:
            stream.write(content)
        return
    path = Path(os.path.realpath(path))
    partial = path.with_name(f".{path.name[:100]}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists() and path.stat().st_nlink > 1:
            partial.unlink()
            path.write_bytes(content)
        else:
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
