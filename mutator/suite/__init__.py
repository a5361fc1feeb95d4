"""Mutation-tests anyone's kernels with their own pytest suite."""
