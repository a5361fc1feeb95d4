"""One module for each check, found by its being here."""

import importlib
import pkgutil
from functools import cache

from triton_mutate.simulator.observer import Check


@cache
def all_checks() -> list[type[Check]]:
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    names = {module.__name__ for module in modules}
    return sorted((kind for kind in Check.__subclasses__() if kind.__module__ in names), key=lambda kind: kind.order)
