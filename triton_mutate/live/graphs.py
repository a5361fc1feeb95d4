"""CUDA graphs. Capturing runs nothing: it notes each op and launch with its very tensors, for `replay` to run."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from triton_mutate.capture import streams, torch_api
from triton_mutate.capture.gaps import Partial
from triton_mutate.live.cuda_kernels import has_cuda_kernel
from triton_mutate.live.sides import calling_on, is_gpu_op, side_of

Work = Callable[[], Any]


class _Capturing(threading.local):
    work: list[Work] | None = None


capturing = _Capturing()


class _Capture(torch_api.DispatchMode):
    def __init__(self, work: list[Work]) -> None:
        super().__init__()
        self._work = work

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace != "aten" or has_cuda_kernel(func):  # its Python runs now, and never again
            with torch_api.dispatch_mode(self):
                return torch_api.kernel_of(func, "CPU")(*args, **kwargs)
        with torch_api.no_function_modes():
            if torch_api.is_always_composite(func) and not torch_api.has_cpu_kernel(func):
                with torch_api.dispatch_mode(self):
                    return torch_api.run_composite(func, *args, **kwargs)
            touches_gpu = is_gpu_op(args, kwargs) or any(map(side_of, torch_api.tensors_in((args, kwargs))))
            if torch_api.leaves_values_alone(func) or not touches_gpu:
                return func(*args, **kwargs)
            return self._defer(func, args, kwargs)

    def _defer(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        needs_values = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.intersection(op.tags)
        masks = [tensor for tensor in torch_api.tensors_in(args[1:]) if tensor.dtype is torch.bool]
        if needs_values and (masks or op.overloadpacket.__name__ != "index") and not kwargs.get("output_size"):
            raise torch.AcceleratorError("CUDA error: operation not permitted when stream is capturing")
        originals: dict[int, torch.Tensor] = {}
        made: list[torch.Tensor] = []

        def valueless(tensor: torch.Tensor) -> torch.Tensor:
            originals[id(meta := _like(tensor, "meta"))] = tensor
            return meta

        def allocate(meta: torch.Tensor) -> torch.Tensor:
            made.append(originals[id(meta)] if id(meta) in originals else _like(meta, "cpu").zero_())
            return made[-1]

        meta_args, meta_kwargs = torch_api.map_tensors(valueless, (args, kwargs))
        meta_kwargs |= {"device": "meta"} if "device" in kwargs else {}
        result = torch_api.map_tensors(allocate, op(*meta_args, **meta_kwargs))
        self._work.append(partial(_run, op, *torch_api.map_tensors(torch.Tensor.detach, (args, kwargs, made))))
        return result


def _like(tensor: torch.Tensor, device: str) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)


def _run(op: Any, args: Any, kwargs: dict[str, Any], results: list[torch.Tensor]) -> None:
    with torch_api.no_modes(), torch_api.below_autograd():
        for result, values in zip(results, torch_api.tensors_in(op(*args, **kwargs)), strict=True):
            result.copy_(values)


class CUDAGraph(Partial):
    _real = torch.cuda.CUDAGraph

    def __init__(self, keep_graph: bool = False) -> None:
        self._work: list[Work] | None = None
        self._capture = contextlib.ExitStack()

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global", **options: Any) -> None:
        if streams.current_stream() == streams.default_stream():
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        self._work = capturing.work = []
        self._capture.enter_context(torch_api.dispatch_mode(_Capture(self._work)))

    def capture_end(self) -> None:
        capturing.work = None
        self._capture.close()

    def replay(self) -> None:
        __tracebackhide__ = True  # from pytest
        if self._work is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        with calling_on(None):
            for work in self._work:
                work()

    def reset(self) -> None:
        self._work = None

    def pool(self) -> tuple[int, int]:
        return 0, 1

    def instantiate(self) -> None:
        pass

    def register_generator_state(self, generator: Any) -> None:
        pass


@contextlib.contextmanager
def _graph(cuda_graph: CUDAGraph, pool: Any = None, stream: Any = None, *args: Any, **options: Any) -> Iterator[None]:
    with stream or streams.Stream():
        cuda_graph.capture_begin()
        try:
            yield
        finally:
            cuda_graph.capture_end()


def take_over_graphs() -> None:
    for module in (torch.cuda, torch.cuda.graphs):
        vars(module).update(
            CUDAGraph=CUDAGraph,
            graph=_graph,
            graph_pool_handle=lambda: (0, 1),
            is_current_stream_capturing=lambda: capturing.work is not None,
        )
