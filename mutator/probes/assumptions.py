"""Preconditions that the user has stated, as Python expressions about a test's parameters or a call's arguments."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch


class Excluded(Exception):
    """The user has said that the code does not take this input."""


def meets(assumptions: Sequence[str], values: dict[str, Any]) -> bool:
    """An assumption about names that are not among `values` is about other code."""
    for assumption in assumptions:
        with contextlib.suppress(NameError, AttributeError, TypeError, IndexError):
            if not eval(assumption, {"torch": torch, **values}):
                return False
    return True
