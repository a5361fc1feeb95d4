"""Where this package's own files lie. In a checkout, three of its folders stand beside it and not within it."""

import hashlib
import importlib.util
from functools import cache
from pathlib import Path

import triton_mutate

ROOT = Path(triton_mutate.__file__).parent


@cache
def folder_of(name: str) -> Path:
    """The folder of a subpackage, such as "seeds", as Python finds it. That does not import it."""
    spec = importlib.util.find_spec(f"triton_mutate.{name}")
    assert spec and spec.origin
    return Path(spec.origin).parent


def digest(*names: str) -> str:
    """Of the code of these subpackages, so that results which other code gave are not taken for current."""
    files = (file for name in names for file in sorted(folder_of(name).rglob("*.py")))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def all_folders() -> set[Path]:
    return {folder.resolve() for folder in (ROOT, *map(folder_of, ("grader", "mutator", "seeds")))}
