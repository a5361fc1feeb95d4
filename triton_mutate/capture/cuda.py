"""Stand-ins for CUDA, so that code written for a GPU runs unchanged on tensors that live somewhere else."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from types import ModuleType
from typing import Any

import torch
import triton.testing

from triton_mutate.capture import streams, torch_api
from triton_mutate.capture.arguments import full_grid
from triton_mutate.capture.gaps import Gap, naming_gaps
from triton_mutate.capture.generators import take_over_generators
from triton_mutate.capture.placement import CudaTensors, check_ordinal, constant, nothing, on_any_device
from triton_mutate.capture.properties import memory_stats, torch_properties, triton_properties
from triton_mutate.capture.streams import CUDA
from triton_mutate.capture.target import Target
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.compiled import Compiled, Driver, DriverUtils, allocate_scratch
from triton_mutate.capture.triton_api.compiler import gpu_target
from triton_mutate.capture.triton_api.front_end import FrontEnd
from triton_mutate.capture.triton_api.launches import LaunchHandler, capture_launches

__all__ = ["Gap", "pretend_gpu"]

_IGNORED = """
    init empty_cache empty_host_cache ipc_collect reset_peak_memory_stats reset_accumulated_memory_stats
    reset_max_memory_allocated reset_max_memory_cached set_per_process_memory_fraction set_sync_debug_mode _sleep
    """.split()
_ZERO = """
    current_device memory_allocated max_memory_allocated memory_reserved max_memory_reserved get_sync_debug_mode
    """.split()
_ACCELERATOR_NAMES = {  # where they differ from `torch.cuda`'s
    "current_device_index": "current_device",
    "current_device_idx": "current_device",
    "set_device_index": "set_device",
    "set_device_idx": "set_device",
    "device_index": "device",
    "get_memory_info": "mem_get_info",
}


class _DeviceGuard(contextlib.ContextDecorator, contextlib.nullcontext):
    def __init__(self, device: Any) -> None:
        super().__init__()
        check_ordinal(device)


class _Graph:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise Gap("there is no stand-in for CUDA graphs")


class _Launcher:
    """Does what Triton's launcher does on the host, and passes on what would reach the GPU."""

    def __init__(self, handler: LaunchHandler, tensors: CudaTensors) -> None:
        self._handler, self._tensors = handler, tensors

    def compiled(self, kernel: Kernel) -> None:
        self._handler.compiled(kernel)

    def tune(self, tuning: Any) -> Any:
        __tracebackhide__ = True  # from pytest
        return self._handler.tune(tuning)

    def launch(self, kernel: Kernel, grid: Sequence[Any], arguments: list[Any]) -> None:
        __tracebackhide__ = True
        grid = full_grid(grid)
        if (scratch := allocate_scratch(kernel, grid)) is not None:
            self._tensors.pointee(scratch, len(arguments))
        resolved = [self._resolve(value, position) for position, value in enumerate(arguments)]
        self._tensors.issue(partial(self._handler.launch, kernel, grid, resolved))

    def _resolve(self, value: Any, position: int) -> Any:
        if hasattr(value, "block_shape"):
            value = copy.copy(value)
            value.base = self._tensors.pointee(value.base, position)
        return self._tensors.pointee(value, position) if hasattr(value, "data_ptr") else value


def pretend_gpu(target: Target, handler: LaunchHandler, tensors: CudaTensors, asserts: bool = False) -> FrontEnd:
    """Make torch and Triton report `target`, and send launches to `handler`. `asserts` keeps `tl.device_assert`."""
    stand_ins = _torch_stand_ins(target) | take_over_generators()
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.cuda.streams):
        _replace(module, stand_ins)
    renamed = {name: stand_ins[theirs] for name, theirs in _ACCELERATOR_NAMES.items()}
    accelerator = stand_ins | renamed | {"current_accelerator": constant(torch.device("cuda"))}
    del accelerator["get_device_capability"]  # which means something else there
    _replace(torch.accelerator, accelerator)
    _replace(torch.cuda.nvtx, {name: constant(0) for name in "range_push range_pop range_start range_end mark".split()})
    _replace(torch.cuda.profiler, {name: constant(None) for name in ("start", "stop")})
    for stand_in in (streams.Stream, streams.Event):
        setattr(torch, stand_in.__name__, on_any_device(getattr(torch, stand_in.__name__), stand_in, default="cuda"))
    torch_api.replace_cuda_internals(lambda device=None: streams.current_stream().cuda_stream)
    torch.compile = lambda model=None, **options: model or (lambda model: model)  # type: ignore[assignment]
    torch.get_device_module = wraps(module_of := torch.get_device_module)(lambda device=None: module_of(device or CUDA))  # type: ignore[assignment]
    torch.backends.cuda.is_built = constant(True)
    torch.version.cuda = torch.version.cuda or "12.8"
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = _do_bench
    tensors.take_over()
    return capture_launches(_Launcher(handler, tensors), _driver(target), partial(Compiled, target), asserts)


def _torch_stand_ins(target: Target) -> dict[str, Any]:
    """By their names in `torch.cuda`. Each is an object of its own, since dynamo tells them apart by identity."""
    properties = torch_properties(target)

    def of_device(answer: Any) -> Callable[..., Any]:
        def ask(device: Any = None) -> Any:
            check_ordinal(device)
            return answer

        return ask

    return {
        **{name: constant(None) for name in _IGNORED},
        **{name: constant(0) for name in _ZERO},
        **{name: constant(True) for name in "is_available is_initialized is_bf16_supported is_tf32_supported".split()},
        **{name: type(name, (_DeviceGuard,), {}) for name in ("device", "device_of", "_DeviceGuard")},
        "is_current_stream_capturing": constant(False),
        "device_count": constant(1),
        "set_device": of_device(None),
        "get_device_name": of_device(target.device),
        "get_device_capability": of_device((properties.major, properties.minor)),
        "get_device_properties": of_device(properties),
        "get_arch_list": constant([target.name]),
        "mem_get_info": of_device((properties.total_memory,) * 2),
        "memory_stats": memory_stats,
        "memory_summary": constant(""),
        "Stream": streams.Stream,
        "ExternalStream": streams.ExternalStream,
        "Event": streams.Event,
        "stream": streams.on_stream,
        "StreamContext": lambda stream: streams.on_stream(stream),
        "current_stream": streams.current_stream,
        "default_stream": streams.default_stream,
        "set_stream": streams.set_stream,
        "synchronize": streams.synchronize,
        "CUDAGraph": _Graph,
    }


def _replace(module: ModuleType, stand_ins: dict[str, Any]) -> None:
    """Put in the stand-ins that a module has names for. Its other functions will name their failures as gaps."""
    for name, value in list(vars(module).items()):
        if name in stand_ins:
            setattr(module, name, stand_ins[name])
        elif inspect.isfunction(value) and value.__module__.startswith(module.__name__) and not name.startswith("_"):
            setattr(module, name, naming_gaps(value, f"{module.__name__}.{name}"))


def _driver(target: Target) -> Driver:
    return Driver(
        get_current_target=constant(gpu_target(target)),
        get_current_device=constant(0),
        set_current_device=check_ordinal,
        get_current_stream=lambda device=None: streams.current_stream().cuda_stream,
        get_active_torch_device=constant(CUDA),
        get_device_capability=constant(divmod(target.capability, 10)),
        get_device_interface=constant(torch.cuda),
        get_benchmarker=lambda: triton.testing.do_bench,
        get_empty_cache_for_benchmark=lambda: torch.empty(0, dtype=torch.int32, device=CUDA),
        clear_cache=nothing,
        is_active=constant(True),
        utils=DriverUtils(get_device_properties=lambda device: triton_properties(target)),
    )


def _do_bench(fn: Callable[[], Any], *args: Any, quantiles: Sequence[float] | None = None, **options: Any) -> Any:
    """Nothing can be timed, so the function runs once."""
    fn()
    time = streams.Event.milliseconds
    if quantiles and len(quantiles) > 1:
        return [time] * len(quantiles)
    return [time] if options.get("return_mode") == "all" else time
