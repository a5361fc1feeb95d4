"""Runs the Python of a candidate in a sandbox, on tensors with no values, and returns what it asked of the GPU."""
