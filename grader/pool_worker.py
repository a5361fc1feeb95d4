"""One of a pool's workers: a grader whose GPU, if there is one, is the pool's."""

from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from triton_mutate.grader.processes import serve_parent
from triton_mutate.grader.record.workers import Nursery
from triton_mutate.grader.settings import Device
from triton_mutate.grader.verdict import UsageError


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
    nursery = Nursery(sandboxed=not settings.trusted)  # first, since it takes longest
    from triton_mutate.grader.grading import Grader

    grader = Grader(
        replace(settings, device=Device.CPU), nursery, greeting and _SharedGpu(connection, greeting), builders=2
    )
    while True:
        try:
            candidate, timed = connection.recv()
            connection.send(grader.examine(candidate, timed=timed))
        except UsageError as error:
            connection.send(error)


if __name__ == "__main__":
    serve_parent(main)
