"""One of a pool's workers: a grader whose GPU, if there is one, is the pool's."""

from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from triton_mutate.base.errors import UsageError
from triton_mutate.base.workers import serve_parent
from triton_mutate.grader.sandbox.workers import ForkServer
from triton_mutate.grader.settings import Device


class _SharedGpu:
    def __init__(self, connection: Connection, greeting: Any) -> None:
        self._connection, self.greeting = connection, greeting

    def run(self, job: Any, seconds: float) -> list[Any]:
        self._connection.send(job)
        return self._connection.recv()

    def close(self) -> None:
        pass


def main(connection: Connection) -> None:
    settings, greeting = connection.recv()
    fork_server = ForkServer(sandboxed=not settings.trusted)  # first, since it takes longest
    from triton_mutate.grader.grade import Grader

    grader = Grader(
        replace(settings, device=Device.CPU), fork_server, greeting and _SharedGpu(connection, greeting), builders=2
    )
    while True:
        try:
            candidate, timed = connection.recv()
            connection.send(grader.grade(candidate, timed=timed))
        except UsageError as error:
            connection.send(error)


if __name__ == "__main__":
    serve_parent(main)
