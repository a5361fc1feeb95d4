"""Has the kernels that Inductor generates launch as ordinary autotuned ones, and not through its own launcher."""

import copy
from functools import cache, partial
from typing import Any

import torch
import triton

from triton_mutate.capture.import_hooks import when_imported
from triton_mutate.capture.placement import constant

_OPTIONS = ("enable_fp_fusion", "launch_cooperative_grid")


def capture_inductor_kernels() -> None:
    when_imported("torch._inductor.config", _configure)
    when_imported("torch._inductor.runtime.triton_helpers", _keep_driver)
    when_imported("torch._inductor.runtime.triton_heuristics", _replace_launcher)


def _configure(config: Any) -> None:
    config.compile_threads = 1  # its pool of processes would compile for a GPU
    config.autotune_local_cache = config.bundle_triton_into_fx_graph_cache = False


def _keep_driver(helpers: Any) -> None:
    helpers.set_driver_to_gpu, helpers.set_driver_to_cpu = constant(None), constant(None)


def _replace_launcher(heuristics: Any) -> None:
    def run(kernel: Any, *args: Any, stream: Any = None, benchmark_run: bool = False, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return _launcher(kernel).run(args, kwargs)

    heuristics.CachingAutotuner.precompile = constant(None)
    heuristics.CachingAutotuner.run = run


class _Launcher:
    def __init__(self, kernel: Any) -> None:
        self._kernel, function = kernel, kernel.fn
        meta = kernel.triton_meta
        self._fixed = {name: value for name, value in meta.get("constants", {}).items() if name in function.arg_names}
        self._fixed |= {name: meta[name] for name in _OPTIONS if name in meta}
        self._names = [parameter.name for parameter in function.params if not parameter.is_constexpr]
        for parameter in function.params:
            kind = meta["signature"].get(parameter.name, "constexpr")
            if isinstance(kind, str) and not kind.startswith(("*", "constexpr", "tensordesc")):
                parameter.annotation_type = kind  # Inductor chooses a scalar's type, whatever its value
        function.device_caches.clear()
        self._config = kernel.configs[0]
        configs = [copy.copy(config) for config in kernel.configs]
        for config, original in zip(configs, kernel.configs, strict=True):
            config.pre_hook = partial(self._choose, original)
            self._fixed = {name: value for name, value in self._fixed.items() if name not in config.all_kwargs()}
        restored = [name for name in kernel.mutated_arg_names if name in self._names and name not in self._fixed]
        zeroed = kernel.reset_to_zero_arg_names
        self._tuner = triton.autotune(configs, [], restore_value=restored, reset_to_zero=zeroed)(function)

    def _choose(self, config: Any, arguments: Any) -> None:
        self._config = config

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
        named = self._fixed | dict(zip(self._names, args, strict=False)) | kwargs
        return self._tuner[lambda meta: self._kernel._interpret_args_grid(args, self._config)[1]](**named)


_launcher = cache(_Launcher)
