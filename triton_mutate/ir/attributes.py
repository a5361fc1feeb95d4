"""Reads the attributes in one line of IR, from which the strings have been taken."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from triton_mutate.ir.dtypes import IR_DTYPES, convert, is_float
from triton_mutate.ir.module import Type

_ATTRIBUTE = re.compile(
    r"""(?<![%\w$.\-])(?P<name>[A-Za-z_][\w.]*)\ =\ (?:
        (?P<string>"")
        | (?:dense<\[?|array<i\d+:?)(?P<numbers>[-\d,\ ]*)\]?>
        | (?P<word>[\w.\-]+)
    )""",
    re.VERBOSE,
)


def read_attributes(text: str, strings: Sequence[str]) -> dict[str, Any]:
    """`{axis = 1 : i32, order = array<i32: 1, 0>, pure = true}` gives 1, (1, 0) and True."""
    attributes: dict[str, Any] = {}
    for found in _ATTRIBUTE.finditer(text):
        if found["string"]:
            value: Any = strings[text.count('""', 0, found.start())]
        elif (word := found["word"]) is None:
            value = tuple(map(int, found["numbers"].replace(",", " ").split()))
        else:
            value = int(word) if word.removeprefix("-").isdecimal() else {"true": True, "false": False}.get(word, word)
        attributes.setdefault(found["name"], value)
    return attributes


def read_constant(text: str, kind: Type) -> np.ndarray | None:
    """The value of an `arith.constant`. None if its lanes differ, or if NumPy lacks its type."""
    literal = re.sub(r"\{.*\}", "", text).partition(" : ")[0].strip().removeprefix("dense<").removesuffix(">")
    if literal.startswith(("[", '"')) or kind.element not in IR_DTYPES:
        return None
    if literal.startswith("0x") and is_float(kind.dtype):
        return np.array(int(literal, 16), f"u{kind.dtype.itemsize}").view(kind.dtype)
    with np.errstate(all="ignore"):
        return convert(np.array(float(literal) if is_float(kind.dtype) else json.loads(literal)), kind.dtype)
