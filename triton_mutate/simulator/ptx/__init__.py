"""Runs inline PTX on every lane at once. Importing this package registers all the instructions."""

from triton_mutate.simulator.ptx import arithmetic, conversions, logic, reals

__all__ = ["arithmetic", "conversions", "logic", "reals"]
