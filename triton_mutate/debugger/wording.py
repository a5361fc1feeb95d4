"""Reads how a person names a program, an element or a part of a tile."""

import re

from triton_mutate.base.errors import UsageError

_NUMBER = r"-?\d{1,18}"


def parse_numbers(text: str) -> tuple[int, ...]:
    """`3`, `3,5`, `(3, 5)` or `[3 5]`."""
    parts = re.split(r"[\s,]+", text.strip().strip("()[]").strip(", "))
    if not all(re.fullmatch(_NUMBER, part) for part in parts):
        raise UsageError(f"{text!r} is not a number, or numbers with commas between them")
    return tuple(map(int, parts))


def parse_element(text: str) -> tuple[tuple[int, ...] | None, str | None]:
    """The index and the tensor in `3,5`, `out[3, 5]` or `out`."""
    found = re.fullmatch(r"\s*([^\W\d][\w|']*)?\s*(.*?)\s*", text, re.DOTALL)
    assert found
    return parse_numbers(found[2]) if found[2] or not found[1] else None, found[1]


def parse_part(text: str, names: list[str]) -> tuple[str, tuple[slice, ...]]:
    """The variable and the slices in `x` or `x[2, 30:40]`."""
    name, _, rest = (text, "", "") if text in names else text.strip().rpartition("[")
    if name not in names:
        raise UsageError(f"there is no variable {name or text!r} here; there are {', '.join(names)}")
    slices = []
    for part in rest.removesuffix("]").split(",") if rest else ():
        if not (found := re.fullmatch(rf"\s*({_NUMBER})?\s*(:)?\s*({_NUMBER})?\s*", part)) or not part.strip():
            raise UsageError(f"{part!r} is neither an index nor a range such as 30:40")
        start, stop = (bound and int(bound) for bound in (found[1], found[3]))
        slices.append(slice(start, stop if found[2] else start + 1 or None))  # type: ignore[operator]
    return name, tuple(slices)
