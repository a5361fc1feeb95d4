"""Stand-ins for CUDA, so that code written for a GPU runs unchanged on tensors that live somewhere else."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import msgspec
import torch

from triton_mutate.capture import torch_api
from triton_mutate.capture.placement import CUDA, CudaTensors, constant, nothing
from triton_mutate.capture.target import MAX_THREADS, Target
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.compiler import Compiler, gpu_target
from triton_mutate.capture.triton_api.front_end import FrontEnd
from triton_mutate.capture.triton_api.launches import LaunchHandler, capture_launches

_MEMORY_BYTES = 80 * 2**30
_REGISTERS = 65536


class Gap(BaseException):
    """Something of CUDA's that has no stand-in. `except Exception` must not hide it, so it is not one."""


class _StandIn(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Gap(f"there is no stand-in for `{name}` of {self.kind}")


class _Scope(contextlib.ContextDecorator, contextlib.nullcontext):
    """A stream, an event or a device guard. Launches run in the order they were made, so none does anything."""

    cuda_stream = 0
    device = CUDA
    synchronize = record = record_event = wait = wait_event = wait_stream = staticmethod(nothing)
    query = staticmethod(constant(True))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(self)

    def elapsed_time(self, other: Any) -> float:
        return float("nan")  # CPU time is never passed off as kernel speed


class _Graph:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise Gap("there is no stand-in for CUDA graphs")


class _Metadata(_StandIn):
    @property
    def shared(self) -> int:
        kernel = self._kernel
        metadata, _ = Compiler(self._target).build(kernel.ir, kernel.options, kernel.divisible, whole=False)
        return metadata["shared"]


class _Compiled(_StandIn):
    """What a launch or `warmup` returns."""

    def __init__(self, target: Target, kernel: Kernel, launch: Callable[[Sequence[Any], Sequence[Any]], None]) -> None:
        metadata = _Metadata(
            kind="a kernel's metadata", _kernel=kernel, _target=target, **msgspec.structs.asdict(kernel.options)
        )
        super().__init__(
            kind="a compiled kernel",
            asm={"ttir": kernel.ir},
            n_regs=32,
            n_spills=0,
            metadata=metadata,
            _init_handles=nothing,
            _launch=launch,
        )

    def __getitem__(self, grid: Sequence[Any]) -> Callable[..., None]:
        return lambda *values, stream=None: self._launch(grid, values)


def pretend_gpu(target: Target, handler: LaunchHandler, tensors: CudaTensors, asserts: bool = False) -> FrontEnd:
    """Make torch and Triton report `target`, and send launches to `handler`. `asserts` keeps `tl.device_assert`."""
    capability = divmod(target.capability, 10)
    properties = _StandIn(
        kind="the device's properties",
        name=target.device,
        major=capability[0],
        minor=capability[1],
        total_memory=_MEMORY_BYTES,
        multi_processor_count=target.multiprocessors,
        max_threads_per_multi_processor=2 * MAX_THREADS,
        max_threads_per_block=MAX_THREADS,
        regs_per_multiprocessor=_REGISTERS,
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=target.shared_memory,
        shared_memory_per_multiprocessor=target.shared_memory + 1024,
        L2_cache_size=50 * 2**20,
        warp_size=target.warp_size,
    )
    answers = {
        "is_available": True,
        "is_initialized": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": target.device,
        "get_device_capability": capability,
        "get_device_properties": properties,
        "mem_get_info": (_MEMORY_BYTES, _MEMORY_BYTES),
        "memory_allocated": 0,
        "max_memory_allocated": 0,
        "memory_reserved": 0,
        "max_memory_reserved": 0,
        "get_rng_state": torch.get_rng_state(),
        "current_stream": _Scope(),
        "default_stream": _Scope(),
    }
    ignored = """
        init synchronize set_device set_stream empty_cache ipc_collect manual_seed manual_seed_all set_rng_state
        reset_peak_memory_stats reset_max_memory_allocated
    """
    # Each gets an object of its own, since dynamo tells them apart by identity.
    for name, answer in (answers | dict.fromkeys(ignored.split())).items():
        setattr(torch.cuda, name, constant(answer))
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, constant(None))
    for name in ("device", "device_of", "stream", "Stream", "Event"):
        setattr(torch.cuda, name, type(name, (_Scope,), {}))
    torch.cuda.CUDAGraph = _Graph  # type: ignore[misc, assignment]
    torch_api.replace_device_guard(type("_DeviceGuard", (_Scope,), {}))
    torch_api.skip_cuda_start_up()
    torch.compile = lambda model=None, **options: model or (lambda model: model)  # type: ignore[assignment]
    torch.version.cuda = torch.version.cuda or "12.8"

    triton_properties = {
        "max_shared_mem": target.shared_memory,
        "max_num_regs": _REGISTERS,
        "multiprocessor_count": target.multiprocessors,
        "warpSize": target.warp_size,
    }
    driver = _StandIn(
        kind="Triton's driver",
        get_current_target=constant(gpu_target(target)),
        get_current_device=constant(0),
        set_current_device=nothing,
        get_current_stream=constant(0),
        get_active_torch_device=constant(CUDA),
        get_device_capability=constant(capability),
        get_device_interface=constant(torch.cuda),
        utils=_StandIn(kind="Triton's driver", get_device_properties=constant(triton_properties)),
    )
    tensors.take_over_default_device()
    return capture_launches(handler, driver, partial(_Compiled, target), asserts)
