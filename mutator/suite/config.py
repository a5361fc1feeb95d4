"""`[tool.triton-mutate]` in the nearest pyproject.toml."""

import ast
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from triton_mutate.base.errors import UsageError


class Config(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    paths: list[str] = []
    exclude: list[str] = []
    faults: list[str] = []
    skip_faults: list[str] = []
    pytest_args: list[str] = []
    fail_under: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0
    jobs: Annotated[int, msgspec.Meta(ge=1)] | None = None
    bounds: str = "view"
    assume: list[str] = []

    def __post_init__(self) -> None:
        self.bounds = self.bounds.lower()
        if self.bounds not in ("view", "storage"):
            raise ValueError(f"`bounds` is {self.bounds!r}; write view or storage")


def check_assumptions(assumptions: Sequence[str]) -> Sequence[str]:
    for assumption in assumptions:
        try:
            ast.parse(assumption, mode="eval")
        except (SyntaxError, ValueError):
            raise UsageError(f"the assumption {assumption!r} is not a Python expression") from None
    return assumptions


def read_config() -> Config:
    """Its `paths` come back relative to the working directory."""
    file = next(
        (found for folder in (Path.cwd(), *Path.cwd().parents) if (found := folder / "pyproject.toml").is_file()), None
    )
    if file is None:
        return Config()
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("triton-mutate", {})
        config = msgspec.convert(table, Config)
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None
    config.paths = [os.path.relpath(file.parent / path) for path in config.paths]
    return config
