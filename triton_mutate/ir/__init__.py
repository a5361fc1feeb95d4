"""Reads Triton's IR into typed operations, and analyses them."""
