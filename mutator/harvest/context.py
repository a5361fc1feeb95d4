"""What a library says of a kernel: where it is, what it is for, the code that launches it, and its licence."""

import contextlib
import inspect
import itertools
import linecache
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from triton_mutate.base.text import printable
from triton_mutate.capture.saved_launch import SavedLaunch
from triton_mutate.mutator.harness.runs import real_path
from triton_mutate.mutator.harvest.sightings import Kernel
from triton_mutate.mutator.probes.recording import Library
from triton_mutate.seeds.harvested.folder import Origin

_CALLER_CHARACTERS, _PURPOSE_CHARACTERS, _NOTICE_CHARACTERS = 5000, 1200, 2000
_LICENCE_BYTES = 2**17
_LICENCES = {
    "Apache-2.0": r"Apache License,?\s+Version 2\.0",
    "MIT": r"Permission is hereby granted, free of charge",
    "BSD-3-Clause": r"Redistribution and use in source and binary.*Neither the name",
    "BSD-2-Clause": r"Redistribution and use in source and binary",
    "AGPL-3.0": r"GNU AFFERO GENERAL PUBLIC LICENSE",
    "LGPL": r"GNU LESSER GENERAL PUBLIC LICENSE",
    "GPL": r"GNU GENERAL PUBLIC LICENSE",
    "MPL-2.0": r"Mozilla Public License",
}


def describe_kernel(saved: SavedLaunch, function: Any, inner: tuple[str, int], library: Library) -> Kernel:
    """Call this during the launch. A kernel that was generated is placed at `inner`, the library's code within it."""
    file = real_path(function.__code__.co_filename)
    file, line = (file, function.__code__.co_firstlineno) if file in library.files else inner
    frames = _frames()
    own = [frame for frame in frames if library.has(frame.f_code.co_filename)]
    names = (function.__name__, f"{function.__name__}[")
    launching = next((frame for frame in frames if _text_at(frame).lstrip().startswith(names[1])), None)
    launching = launching or next((frame for frame in frames if names[0] in frame.f_code.co_names), None)
    callers = dict.fromkeys(filter(None, [launching, *own[:1] * (launching not in own)]))
    docstrings = (function.__doc__, *map(_docstring, reversed(own)))
    purposes = [inspect.cleandoc(text) for text in docstrings if text]
    chain = " → ".join(frame.f_code.co_qualname for frame in reversed(own) if "<" not in frame.f_code.co_qualname)
    purpose = "\n\n".join(filter(None, [chain and f"Reached through {chain}.", *purposes[:1]]))
    share = _CALLER_CHARACTERS // max(len(callers), 1)
    caller = "\n\n".join(_source_of(frame, share) for frame in callers).strip()
    return Kernel(saved.call.kernel, saved.source, file, line, _cut(purpose, _PURPOSE_CHARACTERS), caller)


def _frames() -> list[FrameType]:
    """From the innermost."""
    frames, frame = [], sys._getframe().f_back
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _text_at(frame: FrameType) -> str:
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)


def _docstring(frame: FrameType) -> str | None:
    first = next(iter(frame.f_code.co_consts), None)
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED and "<" not in frame.f_code.co_qualname
    return first if is_function and isinstance(first, str) and " " in first else None


def _source_of(frame: FrameType, most: int) -> str:
    """Of a long function, the part that leads up to the call under way. Of a module, only that call."""
    code = frame.f_code
    lines = linecache.getlines(code.co_filename)
    _, last, *_ = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
    end = max(filter(None, (position[1] for position in code.co_positions())), default=0)
    if code.co_name == "<module>":
        return _cut(textwrap.dedent("".join(lines[frame.f_lineno - 1 : last])), most)
    if len(whole := "".join(lines[code.co_firstlineno - 1 : end])) <= most:
        return textwrap.dedent(whole).rstrip()
    tail = "".join(lines[code.co_firstlineno - 1 : last])[-most:].partition("\n")[2]
    return f"# in {code.co_qualname}: ...\n{textwrap.dedent(tail).rstrip()}"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most].rpartition("\n")[0] + "\n..."


@dataclass(frozen=True)
class Project:
    """The library that a file belongs to."""

    root: Path
    commit: str | None
    licence: bytes

    def origin_of(self, kernel: Kernel, name: str | None) -> Origin:
        file = Path(kernel.file)
        text = file.read_text("utf-8-sig", "replace")
        heading = "\n".join(itertools.takewhile(lambda line: not line or line[0] == "#", text.splitlines())).strip()
        notice = heading if re.search(r"copyright|licen[cs]e", heading, re.IGNORECASE) else ""
        stated = re.search(r"SPDX-License-Identifier:[ \t]*([\w.+ -]{1,80})", heading)
        licence = stated[1].strip() if stated else _licence_name(self.licence.decode(errors="replace"))
        where, library = printable(str(file.relative_to(self.root))), printable(name or _package_of(file, self.root))
        return Origin(library, where, kernel.line, self.commit, licence, _cut(notice, _NOTICE_CHARACTERS))


def _package_of(file: Path, root: Path) -> str:
    packages = [folder for folder in file.parents if root in folder.parents and (folder / "__init__.py").exists()]
    return packages[-1].name if packages else root.name or "library"


def project_of(file: str) -> Project:
    """It reaches up to the nearest folder with a licence, a repository or a package's settings."""
    folders = list(Path(file).parents)
    marks = (".git", "pyproject.toml", "setup.py")
    roots = (folder for folder in folders if _licence_file(folder) or any((folder / mark).exists() for mark in marks))
    root, commit, licence = next(roots, folders[0]), None, b""
    if found := _licence_file(root):
        with found.open("rb") as stream:
            licence = stream.read(_LICENCE_BYTES)
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "-C", str(root), "rev-parse", "HEAD"]
        commit = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return Project(root, commit, licence)


def _licence_file(folder: Path) -> Path | None:
    files = (file for pattern in ("LICEN[CS]E*", "COPYING*") for file in sorted(folder.glob(pattern)))
    return next((file for file in files if file.is_file()), None)


def _licence_name(text: str) -> str | None:
    found = [(match.start(), name) for name, words in _LICENCES.items() if (match := re.search(words, text, re.DOTALL))]
    return min(found, key=lambda pair: pair[0])[1] if found else "see LICENSE" if text else None
