"""A recorder's loop: each request gets its traces, or a refusal."""

from collections.abc import Iterator
from typing import Any

from triton_mutate.base.views import Record
from triton_mutate.grader.sandbox.kernel_recorder import KernelRecorder
from triton_mutate.grader.sandbox.protocol import Done, Invoke, Load, Refusal
from triton_mutate.grader.sandbox.recorder import Recorder
from triton_mutate.grader.sandbox.refusals import refusal_for
from triton_mutate.grader.sandbox.results import ResultReused
from triton_mutate.grader.verdict import Reason

REQUESTS = Load | Invoke


def serve(requests: Iterator[Any]) -> Iterator[Record]:
    load = next(requests)
    recorder = KernelRecorder(load) if load.is_kernel else Recorder(load)
    for request in requests:
        if isinstance(request, Load) and isinstance(recorder, KernelRecorder):
            recorder.reload(request)
            continue
        try:
            yield from recorder.traces(request)
            yield from recorder.printed.take()
            yield Done()
        except GeneratorExit:
            raise
        except ResultReused as reused:
            yield from recorder.printed.take()
            yield Refusal.of(Reason.WRONG_VALUES, str(reused), None, recorder.chooser.chosen)
        except BaseException as error:
            yield from recorder.printed.take()
            yield refusal_for(error, recorder.chooser.chosen)
