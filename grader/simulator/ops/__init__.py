"""The IR's ops. Importing this package registers them all."""

from triton_mutate.grader.simulator.ops import arithmetic, casts, control, libdevice, memory, reductions, shapes

__all__ = ["arithmetic", "casts", "control", "libdevice", "memory", "reductions", "shapes"]
