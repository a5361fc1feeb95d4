"""The compiler's errors, and the line of the user's file that each is about."""

import gc
from collections.abc import Iterator
from typing import Any

from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import JITFunction

SKIPPED_BY_TUNER = (OutOfResources, CompileTimeAssertionFailure)


class BadKernel(Exception):
    """The front end or the `ttir` stage failed in some way that Triton does not call a `CompilationError`."""


COMPILE_ERRORS = (CompilationError, BadKernel, OutOfResources, PTXASError)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def innermost(error: BaseException | None, kind: type | tuple[type, ...]) -> Any:
    return next((cause for cause in reversed(list(_causes(error))) if isinstance(cause, kind)), None)


def explain_compile_error(error: BaseException, file: str) -> tuple[str, int | None] | None:
    """The message and the line in `file` of an error from the compiler. None for any other error."""
    if isinstance(error, BadKernel | OutOfResources):
        return str(error), None
    if not isinstance(error, CompilationError):
        return None
    functions = [thing for thing in gc.get_objects() if type(thing) is JITFunction]
    starts = {
        fn.src: fn.starting_line_number + len(fn.raw_src) - len(fn.src.splitlines())
        for fn in functions
        if fn.fn.__code__.co_filename == file
    }
    line, message = None, "the kernel does not compile"
    for cause in _causes(error):
        if not isinstance(cause, CompilationError):
            message = f"{type(cause).__name__}: {cause}"
            continue
        message = cause.error_message or message
        if cause.src in starts and hasattr(cause.node, "lineno"):
            line = starts[cause.src] + cause.node.lineno - 1
    return ("static assertion failed: " if isinstance(error, CompileTimeAssertionFailure) else "") + message, line
