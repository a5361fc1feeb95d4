"""Turns mutants into proven exercises, and writes them out."""
