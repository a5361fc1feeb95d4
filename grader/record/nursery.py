"""The process that workers are forked from.

It imports torch and Triton once. It starts with a clean environment and never sees a seed, a manifest or a candidate,
so a worker inherits no secret. When the grader hangs up, for whatever reason, it kills the workers and cleans up.
"""

import contextlib
import gc
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
from typing import NoReturn

SUPPORTED_TRITONS = ("3.6", "3.7", "3.8", "3.9")


def main(control: socket.socket) -> None:
    gc.disable()  # collecting during these imports only costs time
    try:
        import triton

        if ".".join(triton.__version__.split(".")[:2]) not in SUPPORTED_TRITONS:
            raise ImportError(f"Triton {triton.__version__} is not supported: install {', '.join(SUPPORTED_TRITONS)}")
        from triton_mutate.grader.record import recorder, sandbox  # noqa: F401
    except Exception as error:
        control.send(json.dumps({"broken": str(error)}).encode())
        return
    control.send(json.dumps({"no_sandbox": sandbox.why_unavailable()}).encode())
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()

    scratches: dict[int, str] = {}

    def reap(pid: int) -> int:
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        shutil.rmtree(scratches.pop(pid), ignore_errors=True)
        return status

    try:
        while True:
            message, pipes, _, _ = socket.recv_fds(control, 4096, 2)
            if not message:
                return
            request = json.loads(message)
            if "reap" in request:
                control.send(b"%d" % reap(request["reap"]))
                continue
            scratch = tempfile.mkdtemp(prefix="triton-mutate-")
            if (pid := os.fork()) == 0:
                _work(request["role"], request["sandboxed"], scratch, *pipes)
            scratches[pid] = scratch
            for pipe in pipes:
                os.close(pipe)
            control.send(b"%d" % pid)
    finally:
        for pid in list(scratches):
            reap(pid)


def _work(role: str, sandboxed: bool, scratch: str, requests: int, replies: int) -> NoReturn:
    from triton_mutate.grader.record import compiler, protocol, recorder, sandbox

    try:
        os.setpgid(0, 0)
        os.chdir(scratch)
        os.environ.clear()
        os.environ.update(HOME=scratch, TMPDIR=scratch, CUDA_VISIBLE_DEVICES="")
        tempfile.tempdir = scratch
        sys.argv = [protocol.CANDIDATE_FILE]
        sys.stderr = sys.stdout  # which leads nowhere; descriptor 2 is left to the compiler's diagnostics
        os.dup2(os.open("stderr", os.O_RDWR | os.O_CREAT | os.O_APPEND), 2)
        first, second = sorted((requests, replies))
        for low, high in ((3, first), (first + 1, second), (second + 1, 2**20)):
            os.closerange(low, high)
        with open(requests, "rb") as incoming, open(replies, "wb") as outgoing:
            sandbox.limit_resources()
            if sandboxed:
                sandbox.confine(scratch, may_run_programs=role == "compiler")
            outgoing.write(protocol.encode(protocol.Done()))  # from here on, a death is the candidate's doing
            outgoing.flush()
            worker = compiler if role == "compiler" else recorder
            for reply in worker.serve(protocol.read_messages(incoming, worker.REQUESTS)):
                outgoing.write(protocol.encode(reply))
                outgoing.flush()
    finally:
        os._exit(1)


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        main(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
