"""Replays traces on a GPU, for values at the timing shapes and for time against the seed."""
