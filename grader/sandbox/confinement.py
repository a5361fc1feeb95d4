"""Confines the calling process with Landlock, seccomp and resource limits. There is no way back."""

import errno
import os
import resource
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from py_landlock import AccessFs, Landlock

from triton_mutate.base import limits, package
from triton_mutate.base.processes import die_with_parent, own_memory

# Everything else fails with EPERM: sockets, signals, new processes, ptrace, changes of mode or owner, shared memory.
_SYSTEM_CALLS = """
    read readv pread64 write writev pwrite64 lseek open openat close close_range dup dup2 dup3 pipe pipe2 ftruncate
    fsync fdatasync flock stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink
    readlinkat getdents64 getcwd chdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 umask brk mmap
    munmap mremap mprotect madvise membarrier get_mempolicy futex rseq set_robust_list set_tid_address sched_yield
    sched_getaffinity getcpu exit exit_group restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack
    poll ppoll select pselect6 pause nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
    getrusage getrandom getrlimit sysinfo uname getpid getppid gettid getuid geteuid getgid getegid
    """.split()
_TO_RUN_PTXAS = "clone fork vfork execve wait4 waitid arch_prctl".split()
_CLONE_THREAD = 0x10000
_HARMLESS_IOCTLS = (0x5401, 0x5421, 0x5450, 0x5451)  # TCGETS, FIONBIO, FIONCLEX, FIOCLEX
_HARMLESS_FCNTLS = (0, 1, 2, 3, 1030)  # F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC
_SYSTEM_PATHS = "/usr/lib /usr/lib64 /lib /lib64 /etc/ld.so.cache /dev/urandom /proc/cpuinfo /sys/devices/system/cpu"


def why_unavailable() -> str | None:
    try:
        import pyseccomp  # noqa: F401 (it fails without libseccomp)

        Landlock().abi_version  # noqa: B018 (this is what asks the kernel)
    except Exception as error:
        return str(error) or type(error).__name__
    return None


def prepare() -> None:
    """Work out once, before the forks, what each would need to confine itself."""
    _readable()


def limit_resources() -> None:
    """Bound memory and files. This much applies to trusted files too."""
    die_with_parent()
    mapped, _ = own_memory()
    for kind, limit in (
        (resource.RLIMIT_AS, mapped + limits.SANDBOX_MEMORY_BYTES),
        (resource.RLIMIT_FSIZE, limits.SCRATCH_FILE_BYTES),
        (resource.RLIMIT_NOFILE, 256),
        (resource.RLIMIT_CORE, 0),
    ):
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard),) * 2)


def confine(scratch: str, may_run_programs: bool) -> None:
    import pyseccomp as seccomp

    calls = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for name in _SYSTEM_CALLS + (_TO_RUN_PTXAS if may_run_programs else []):
        calls.add_rule(seccomp.ALLOW, name)
    if not may_run_programs:
        calls.add_rule(seccomp.ALLOW, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD))
    calls.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")  # its flags cannot be filtered; libc falls back on `clone`
    calls.add_rule(seccomp.ALLOW, "prlimit64", seccomp.Arg(2, seccomp.EQ, 0))  # to read a limit, not to set one
    for name, requests in (("ioctl", _HARMLESS_IOCTLS), ("fcntl", _HARMLESS_FCNTLS)):
        for request in requests:
            calls.add_rule(seccomp.ALLOW, name, seccomp.Arg(1, seccomp.EQ, request))
    # Before its third version, Landlock lets `open` truncate a file that it opens only to read.
    read_and_truncate = (seccomp.MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, os.O_TRUNC)
    guard = seccomp.SyscallFilter(seccomp.ALLOW)
    guard.add_rule(seccomp.ERRNO(errno.EPERM), "open", seccomp.Arg(1, *read_and_truncate))
    guard.add_rule(seccomp.ERRNO(errno.EPERM), "openat", seccomp.Arg(2, *read_and_truncate))

    files = Landlock(strict=False)
    run = AccessFs.EXECUTE if may_run_programs else AccessFs(0)
    for path, access in _readable():
        files.add_path_rule(path, access=access | (run if AccessFs.READ_FILE in access else AccessFs(0)))
    folder = AccessFs.READ_DIR | AccessFs.MAKE_DIR | AccessFs.MAKE_REG | AccessFs.REMOVE_DIR | AccessFs.REMOVE_FILE
    file = AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
    files.add_path_rule(scratch, access=folder | file).add_path_rule(os.devnull, access=file).apply()
    guard.load()
    calls.load()


@cache
def _readable() -> list[tuple[Path, AccessFs]]:
    """Python's libraries and the system's, without this package, which holds the seeds."""
    hidden = package.all_folders()
    roots = [
        *_SYSTEM_PATHS.split(),
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib")),
        *(folder for folder in (*site.getsitepackages(), site.getusersitepackages()) if folder in sys.path),
        *(sys.modules[name].__path__[0] for name in ("torch", "triton", "numpy")),
    ]
    return [rule for root in {Path(root).resolve() for root in roots} for rule in _allow(root, hidden)]


def _allow(path: Path, hidden: set[Path]) -> Iterator[tuple[Path, AccessFs]]:
    if path in hidden or path.is_symlink() or not os.access(path, os.R_OK):
        return
    if not path.is_dir():
        yield path, AccessFs.READ_FILE
    elif any(folder.is_relative_to(path) for folder in hidden):
        yield path, AccessFs.READ_DIR
        for entry in path.iterdir():
            yield from _allow(entry, hidden)
    else:
        yield path, AccessFs.READ_DIR | AccessFs.READ_FILE
