"""Carries out the steps of a trace on the GPU."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import msgspec
import numpy as np
import torch
from triton.tools.tensor_descriptor import TensorDescriptor

from triton_mutate.base.views import Argument, Descriptor, View
from triton_mutate.capture.trace import Call, Copy, Data, Fill, Kernel, Launch, Step, Sum
from triton_mutate.capture.triton_api.compiler import load_kernel
from triton_mutate.grader.gpu.jobs import Binary, Faulted, SanitizerJob
from triton_mutate.grader.verdict import Reason
from triton_mutate.simulator.memory import ADDRESS_BITS

POISON = 0xFF  # a NaN in every float type


def new_buffer(nbytes: int) -> torch.Tensor:
    return torch.full((-(-nbytes // 16) * 16,), POISON, dtype=torch.uint8, device="cuda")


def tensor_of(buffer: torch.Tensor, view: View) -> torch.Tensor:
    typed = buffer.view(getattr(torch, view.dtype))
    return typed.as_strided(view.shape, view.strides, typed.storage_offset() + view.offset)


def prepare(
    call: Call, buffers: list[torch.Tensor], binaries: dict[Kernel, Binary]
) -> Callable[[], list[torch.Tensor]]:
    """A function that runs the call on these buffers and returns its outputs. It can be captured in a CUDA graph."""
    actions = [_action(step, buffers, binaries) for step in call.steps]
    outputs = [tensor_of(buffers[view.buffer], view) for view in call.outputs]

    def run() -> list[torch.Tensor]:
        for action in actions:
            action()
        return outputs

    return run


def run_check(job: SanitizerJob) -> list[np.ndarray] | Faulted:
    buffers = [torch.full((buffer.nbytes,), POISON, dtype=torch.uint8, device="cuda") for buffer in job.call.buffers]
    for buffer, (view, content) in zip(buffers, job.inputs, strict=False):
        shape = view.distinct_shape
        values = torch.frombuffer(bytearray(content), dtype=getattr(torch, view.dtype))
        tensor_of(buffer, msgspec.structs.replace(view, shape=shape)).copy_(values.view(shape))
    for number, kept in job.kept.items():
        buffers[number].copy_(torch.from_numpy(kept))
    before = [buffer.clone() for buffer in buffers[: len(job.inputs)]]
    prepare(job.call, buffers, job.binaries)()
    torch.cuda.synchronize()
    if not all(map(torch.equal, before, buffers)):
        return Faulted(Reason.INPUT_MODIFIED, "on the GPU, an input was changed")
    return [buffer.cpu().numpy() for buffer in buffers[len(before) :]]


def _action(step: Step, buffers: list[torch.Tensor], binaries: dict[Kernel, Binary]) -> Callable[[], Any]:
    def tensor(view: View) -> torch.Tensor:
        return tensor_of(buffers[view.buffer], view)

    def argument(value: Argument) -> Any:
        if isinstance(value, Descriptor):  # its block is compiled into the kernel
            padding = "nan" if value.pads_with_nan else "zero"
            return TensorDescriptor(
                tensor(value.base), list(value.shape), list(value.strides), [16] * len(value.shape), padding
            )
        if isinstance(value, int):
            return relocated(value)
        return tensor(value) if isinstance(value, View) else value

    def relocated(value: int) -> int:
        """The real address, if `value` is the simulator's for a place in one of the step's pointees."""
        for view in step.pointees if isinstance(step, Launch | Data) else ():
            if 0 <= (offset := value - ((view.buffer + 1) << ADDRESS_BITS)) <= buffers[view.buffer].numel():
                return buffers[view.buffer].data_ptr() + offset
        return value

    match step:
        case Launch(kernel, grid, arguments):
            return partial(_load(binaries[kernel])[grid], *map(argument, _without_extents(arguments)))
        case Fill(target, value):
            return partial(tensor(target).fill_, value)
        case Data(target, content, pointees):
            if pointees:
                content = np.array([*map(relocated, np.frombuffer(content, np.int64).tolist())], np.int64).tobytes()
            values = torch.frombuffer(bytearray(content or bytes(8)), dtype=getattr(torch, target.dtype))
            return partial(tensor(target).copy_, values[: target.numel].reshape(target.shape).cuda())
        case Copy(target, source):
            return partial(tensor(target).copy_, tensor(source))
        case Sum(target, source):
            out = tensor(target)
            axes = [axis for axis, size in enumerate(target.shape) if size == 1]
            return partial(torch.sum, tensor(source), axes, True, dtype=out.dtype, out=out)


def _without_extents(arguments: tuple[Argument, ...]) -> list[Argument]:
    """Triton's launcher adds a descriptor's shape and strides itself."""
    kept, skip = [], 0
    for argument in arguments:
        if skip:
            skip -= 1
        else:
            kept.append(argument)
            skip = 2 * len(argument.shape) if isinstance(argument, Descriptor) else 0
    return kept


@lru_cache(maxsize=512)
def _load(binary: Binary) -> Any:
    return load_kernel(binary.metadata, binary.cubin, binary.signature)
