"""The errors that every layer shares."""


class UsageError(Exception):
    """Input that cannot be worked on at all, such as a missing file. No verdict is given."""


class InternalError(Exception):
    """This product failed, in the midst of work that cannot go on without it."""


class LocatedError(Exception):
    """An error that belongs to a line of a kernel. If it names none, the simulator fills in the line that ran."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.file: str | None = None
        self.line = line


class CannotSimulate(LocatedError):
    """A kernel may be right, but it is past one of the simulator's limits."""


class Unsupported(CannotSimulate):
    """The simulator lacks something that a kernel uses."""
