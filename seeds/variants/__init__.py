"""Variants of an op: the same work under another contract, rebuilt from plain data."""
