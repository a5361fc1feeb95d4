"""One module for each fault, found by its being here."""

import difflib
import importlib
import pkgutil
from functools import cache

from triton_mutate.base.errors import UsageError
from triton_mutate.mutator.fault import Fault

BASIC_FAULTS = ("strip_boundary_mask", "downgrade_accumulator_precision", "strip_autotune_and_stages")


@cache
def all_faults() -> dict[str, Fault]:
    """The faults by name, the basic ones first and those that make no exercises last."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    faults = [importlib.import_module(f"{__name__}.{name}").FAULT for name in (*BASIC_FAULTS, *names)]
    return {fault.name: fault for fault in sorted(faults, key=lambda fault: not fault.makes_exercises)}


def exercise_faults() -> list[Fault]:
    """Those that are known to give proven exercises on the built-in ops."""
    return [fault for fault in all_faults().values() if fault.makes_exercises]


def find_fault(name: str) -> Fault:
    if fault := all_faults().get(name.lower()):
        return fault
    close = difflib.get_close_matches(name.lower(), all_faults(), n=1)
    raise UsageError(
        f"unknown fault {name!r}; {f'did you mean {close[0]}?' if close else '`mutate faults` lists them'}"
    )
