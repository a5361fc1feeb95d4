"""Gathers what the GPU's process needs to run a trace: its inputs and its binaries."""

from collections.abc import Iterable

import numpy as np

from triton_mutate.base.views import View
from triton_mutate.capture.trace import Kernel, Launch
from triton_mutate.grader.gpu.jobs import Binary
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.ir.module import Type
from triton_mutate.search.drawing import draw, input_views
from triton_mutate.seeds import Case, Normal
from triton_mutate.simulator.views import input_allocation

_TRITON_TYPES = {"f16": "fp16", "f32": "fp32", "f64": "fp64", "f8E4M3FN": "fp8e4nv", "f8E5M2": "fp8e5"}


def job_inputs(case: Case) -> tuple[tuple[View, Normal | np.ndarray], ...]:
    """The GPU draws normal values itself. It gets any others as the bytes of their storage."""
    rng = np.random.default_rng(0)
    return tuple(
        (
            view,
            tensor.values if isinstance(tensor.values, Normal) else input_allocation("", view, draw(tensor, rng)).data,
        )
        for tensor, view in zip(case.tensors.values(), input_views(case), strict=True)
    )


def binaries_of(recording: Recording, launches: Iterable[Launch]) -> dict[Kernel, Binary]:
    binaries = {}
    for launch in {one.kernel: one for one in launches}.values():
        built = recording.build(launch, depth=Depth.BINARY)
        signature = signature_of(recording.executable(launch).module.entry.parameters)
        binaries[launch.kernel] = Binary(built.metadata, built.cubin, signature)
    return binaries


def signature_of(parameters: list[Type]) -> tuple[str, ...]:
    """The parameters' types as Triton's launcher names them. They come from the verified IR, not from the trace."""
    names, rest = [], list(parameters)
    while rest:
        kind = rest.pop(0)
        element = _TRITON_TYPES.get(kind.element, kind.element)
        if kind.descriptor:
            names.append(f"tensordesc<{element}{list(kind.shape)}>")
            del rest[: 2 * len(kind.shape)]
        else:
            names.append("*i8" if kind.pointer else element)
    return tuple(names)
