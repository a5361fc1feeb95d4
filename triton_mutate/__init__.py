"""Mutation testing and a debugging trainer for Triton kernels."""
