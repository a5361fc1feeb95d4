"""What a suite's outcomes depend on besides the mutant, so that `--resume` never keeps a stale one."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from triton_mutate.base import package

# Libraries read these from native code, where Python does not see it.
_NATIVELY_READ = tuple(".safetensors .h5 .hdf5 .parquet .arrow .feather .nc .db .sqlite .pt .bin".split())
_QUOTED_NAME = re.compile(rb"""["']([A-Za-z_]\w*)["']""")
_LARGEST_HASHED = 2**26  # bytes; a larger file is known by its size and time
_NOT_THE_PROJECTS = ("/proc/", "/sys/", "/dev/", "/usr/lib", "/etc/")


class ReadFiles:
    """Notes the files that this process and its forks read, and the folders that their tests list."""

    def __init__(self) -> None:
        self.listening = True
        self._read: set[str] = set()
        self._written: set[str] = set()
        sys.addaudithook(self._note)

    @property
    def paths(self) -> set[str]:
        """Without those that the tests wrote themselves."""
        return self._read - self._written

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.listening or event not in ("open", "os.listdir", "os.scandir") or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0] or "."))
        if event == "open":
            (self._written if arguments[2] & (os.O_TRUNC | os.O_EXCL) else self._read).add(path)
        elif not _is_looking_for_code():
            self._read.add(path)


@cache
def read_files() -> ReadFiles:
    """This process's, which listens from the first call on."""
    return ReadFiles()


def _is_looking_for_code() -> bool:
    """Python and pytest list whole folders, where a new log or report changes no outcome."""
    frame: Any = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("os", "glob", "pathlib"):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").partition(".")[0] in (
        "importlib",
        "_frozen_importlib_external",
        "_pytest",
    )


def digest(paths: Iterable[str], out: Path) -> str:
    """Of these files and folders, the environment variables that they name, the project's data files and this package.

    Libraries count by their versions, and caches not at all.
    """
    libraries = [sys.prefix + "/lib", sys.base_prefix + "/lib", *(f"{folder}/" for folder in package.all_folders())]
    ignored = (
        *_NOT_THE_PROJECTS,
        *libraries,
        f"{out}/logs",
        os.environ.get("TRITON_CACHE_DIR") or f"{Path.home()}/.triton",
    )
    found = hashlib.sha256(package.digest("base", "ir", "simulator", "capture", "live", "mutator").encode())
    found.update(ascii(sorted(f"{library.name} {library.version}" for library in metadata.distributions())).encode())
    for path in sorted({os.path.realpath(path) for path in (*paths, *_data_files())}):
        if not path.startswith(ignored) and not {"site-packages", "dist-packages", "__pycache__"} & set(
            Path(path).parts
        ):
            found.update(_content(Path(path)))
    return found.hexdigest()


def _data_files() -> Iterator[str]:
    for folder, folders, files in os.walk("."):
        is_environment = "pyvenv.cfg" in files
        folders[:] = [name for name in folders if not is_environment and not name.startswith(".")]
        yield from (os.path.join(folder, name) for name in files if name.lower().endswith(_NATIVELY_READ))


def _content(path: Path) -> bytes:
    try:
        if path.is_dir():
            return ascii(sorted(set(os.listdir(path)) - {"__pycache__"})).encode()
        if (status := path.stat()).st_size > _LARGEST_HASHED:
            return f"{status.st_size} {status.st_mtime_ns}".encode()
        content = path.read_bytes() if path.is_file() else b""
        names = set(_QUOTED_NAME.findall(content)) - {b"PYTEST_CURRENT_TEST"} if path.suffix == ".py" else set()
        variables = sorted((name, os.environb[name]) for name in names if name in os.environb)
        return hashlib.sha256(content + ascii(variables).encode()).digest() if content else b""
    except OSError:
        return b""
