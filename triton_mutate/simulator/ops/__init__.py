"""The IR's ops. Importing this package registers them all."""

from triton_mutate.simulator.ops import (
    arithmetic,
    casts,
    control,
    debugging,
    descriptors,
    inline_asm,
    libdevice,
    memory,
    products,
    reductions,
    shapes,
)

__all__ = [
    "arithmetic",
    "casts",
    "control",
    "debugging",
    "descriptors",
    "inline_asm",
    "libdevice",
    "memory",
    "products",
    "reductions",
    "shapes",
]
