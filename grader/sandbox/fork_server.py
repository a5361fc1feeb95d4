"""The process that workers are forked from.

It imports torch and Triton once. It starts with a clean environment and never sees a seed, a manifest or a candidate,
so a worker inherits no secret. When the grader hangs up, for whatever reason, it kills the workers and cleans up.
"""

import contextlib
import gc
import os
import shutil
import socket
import sys
import tempfile
import traceback
from typing import NoReturn

import msgspec

from triton_mutate.base.processes import ends_within, kill_group
from triton_mutate.grader.sandbox import protocol
from triton_mutate.grader.sandbox.protocol import Fork, Hello, Reap, Role

_DYING_SECONDS = 2


def main(control: socket.socket) -> None:
    gc.disable()  # collecting during these imports only costs time
    try:
        from triton_mutate.capture.triton_api import front_end

        front_end.preload()
        from triton_mutate.grader.sandbox import confinement, serving  # noqa: F401
    except Exception as error:
        control.send(msgspec.msgpack.encode(Hello(broken=str(error))))
        return
    confinement.prepare()
    control.send(msgspec.msgpack.encode(Hello(no_sandbox=confinement.why_unavailable())))
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()

    workers: dict[int, tuple[int, str]] = {}  # the pid and the scratch folder, by the worker's number

    def reap(number: int) -> int:
        pid, scratch = workers.pop(number)
        status = kill_group(pid)
        shutil.rmtree(scratch, ignore_errors=True)
        return status

    try:
        while True:
            message, pipes, _, _ = socket.recv_fds(control, 4096, 2)
            if not message:
                return
            request = msgspec.msgpack.decode(message, type=Fork | Reap)
            if isinstance(request, Reap):
                has_ended = request.report and ends_within(workers[request.worker][0], _DYING_SECONDS)
                status = reap(request.worker)
                if request.report:  # a worker that only closed its pipe did not die of our signal
                    control.send(msgspec.msgpack.encode(status if has_ended else 0))
                continue
            scratch = tempfile.mkdtemp(prefix="triton-mutate-")
            if (pid := os.fork()) == 0:
                _work(request, scratch, *pipes)
            workers[request.worker] = pid, scratch
            for pipe in pipes:
                os.close(pipe)
    finally:
        for number in list(workers):
            reap(number)


def _work(request: Fork, scratch: str, requests: int, replies: int) -> NoReturn:
    from triton_mutate.grader.sandbox import compiler, confinement, serving

    try:
        os.setpgid(0, 0)
        os.chdir(scratch)
        os.environ.clear()
        os.environ.update(HOME=scratch, TMPDIR=scratch, CUDA_VISIBLE_DEVICES="")
        tempfile.tempdir = scratch
        sys.argv = [protocol.CANDIDATE_FILE]
        sys.stderr = sys.stdout  # which leads nowhere; descriptor 2 is left to the compiler's diagnostics
        first, second = sorted((requests, replies))
        for low, high in ((3, first), (first + 1, second), (second + 1, 2**20)):
            os.closerange(low, high)
        with open(requests, "rb") as incoming, open(replies, "wb") as outgoing:
            confinement.limit_resources()
            if request.sandboxed:
                confinement.confine(scratch, may_run_programs=request.role is Role.COMPILER)
            os.dup2(os.open("stderr", os.O_RDWR | os.O_CREAT | os.O_APPEND), 2)  # no longer this server's own
            outgoing.write(protocol.encode(protocol.Done()))  # from here on, a death is the candidate's doing
            outgoing.flush()
            worker = compiler if request.role is Role.COMPILER else serving
            for reply in worker.serve(protocol.read_messages(incoming, worker.REQUESTS)):
                outgoing.write(protocol.encode(reply))
                outgoing.flush()
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(1)


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        main(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
