"""Keeps text that a user wrote from being taken for anything else."""

import re


def fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)
