"""Grades many candidates: on this machine's cores, or on a Ray cluster."""
