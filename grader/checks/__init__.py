"""Decides on the CPU whether a candidate is right."""
