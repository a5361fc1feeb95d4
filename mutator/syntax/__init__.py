"""Reads Triton source with libcst, works out what its parts mean, and edits it without reformatting."""
