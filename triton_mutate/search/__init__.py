"""Describes a launcher's inputs, draws them, and shrinks them."""
