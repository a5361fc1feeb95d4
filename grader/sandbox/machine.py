"""Tells trouble with this machine from a fault of the candidate's. Such trouble is an `error`, never a `fail`."""

import errno
import os
import resource
import tempfile

from triton_mutate.base import limits
from triton_mutate.base.processes import memory_of

_ROOM_BYTES = 2**23  # more than the compiler's files for any one kernel
_SIGNS = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.EMFILE, errno.ENFILE, errno.EAGAIN)),
    os.strerror(errno.ENOMEM),
    "failed with error code -9",  # ptxas was killed
)


class MachineTrouble(Exception):
    """The machine lacks something that grading needs. The same candidate may pass later."""


def require_room(fork_server: int) -> None:
    """Raise unless a worker that is forked from this process gets all the disk and memory that the docs promise."""
    try:
        with tempfile.TemporaryFile() as file:
            os.posix_fallocate(file.fileno(), 0, _ROOM_BYTES)
    except OSError as error:
        raise MachineTrouble(f"cannot write to {tempfile.tempdir} ({error.strerror}); TMPDIR names another") from None
    require_address_space(memory_of(fork_server)[0] + limits.SANDBOX_MEMORY_BYTES)


def require_address_space(needed: int) -> None:
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit != resource.RLIM_INFINITY and limit < needed:
        raise MachineTrouble(
            f"`ulimit -v` allows {limit / 2**30:.1f} GiB of address space, and grading maps more, though it touches "
            "little of it. Lift that limit, and bound memory with a cgroup"
        )


def require_no_sign_of_trouble(compilers_message: str) -> None:
    if any(sign in compilers_message for sign in _SIGNS):
        raise MachineTrouble(f"the compiler could not work: {compilers_message}")
