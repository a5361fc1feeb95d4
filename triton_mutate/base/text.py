"""Keeps text that a user wrote from being taken for anything else."""


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)
