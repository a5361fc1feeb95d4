"""Values as Python source, and the whole numbers inside them."""

import enum
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch

Path = tuple[Any, ...]  # a name, and then indices or keys


class NoLiteral(Exception):
    pass


def literal(value: Any, imports: set[str]) -> str:
    """Adds the modules that the source needs to `imports`. Raises `NoLiteral`."""
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f'float("{value}")'
    if kind is str and value.isprintable() and not {'"', "\\"} & set(value):
        return f'"{value}"'
    if value is None or kind in (bool, int, float, complex, str, torch.dtype):
        return repr(value)
    if kind is torch.device:
        return f'torch.device("{value}")'
    if kind in (tuple, torch.Size, list):
        items = ", ".join(literal(item, imports) for item in value)
        return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
    if kind is dict:
        return "{" + ", ".join(f"{literal(k, imports)}: {literal(v, imports)}" for k, v in value.items()) + "}"
    if isinstance(value, enum.Enum):
        return f"{literal(kind, imports)}.{value.name}"
    if hasattr(value, "as_source"):
        return value.as_source()
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if module and module != "__main__" and getattr(sys.modules.get(module), name, None) is value:
        imports.add(module)
        return f"{module}.{name}"
    raise NoLiteral(kind.__name__)


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if type(value) is dict or type(value) in (tuple, torch.Size, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def with_leaves(value: Any, changes: Mapping[Path, Any], path: Path = ()) -> Any:
    if path in changes:
        return changes[path]
    if type(value) is dict:
        return {key: with_leaves(item, changes, (*path, key)) for key, item in value.items()}
    if type(value) in (tuple, torch.Size, list):
        return type(value)([with_leaves(item, changes, (*path, index)) for index, item in enumerate(value)])
    return value


def name_of(path: Path) -> str:
    return str(path[0]) + "".join(f"[{key!r}]" for key in path[1:])
