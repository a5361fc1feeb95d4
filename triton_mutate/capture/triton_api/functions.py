"""Finds `@triton.jit` functions in a running process, and has them read their source again."""

import contextlib
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from triton.runtime.jit import JITCallable, JITFunction


def is_users_kernel(thing: Any) -> bool:
    return issubclass(type(thing), JITFunction) and not thing.fn.__module__.startswith("triton.")


def innermost_kernel(wrapped: Any) -> Any:
    while not isinstance(wrapped, JITFunction):
        wrapped = wrapped.fn
    return wrapped


def hash_kernels(kernels: Iterable[Any]) -> None:
    """Triton hashes each kernel, and all that it calls, on its first launch."""
    for kernel in kernels:
        with contextlib.suppress(Exception):
            hash(kernel)


def reload_kernels(kernels: Sequence[Any], changed: Container[Any]) -> None:
    """Read the source of the `changed` functions again, and forget all that may have called them."""
    for kernel in kernels:
        if kernel.fn in changed:
            JITCallable.__init__(kernel, kernel.fn)
        kernel.hash = None
        kernel.device_caches.clear()


@contextlib.contextmanager
def source_read_again(kernels: Sequence[Any], read: dict[int, dict[str, Any]]) -> Iterator[None]:
    """Meanwhile, these have the source that `linecache` has. All that was compiled from them stays.

    Reading is slow, so `read` keeps what was read, for the next time that the source is the same.
    """
    states = [dict(vars(kernel)) for kernel in kernels]
    try:
        for kernel in kernels:
            if id(kernel) not in read:
                JITCallable.__init__(kernel, kernel.fn)
                read[id(kernel)] = dict(vars(kernel))
            vars(kernel).update(read[id(kernel)])
        yield
    finally:
        for kernel, state in zip(kernels, states, strict=True):
            vars(kernel).update(state)
