"""Takes launches and autotuning out of Triton's hands, or listens in on them."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import triton
from triton.compiler import CompiledKernel
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, compute_cache_key

from triton_mutate.capture.gaps import Gap
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.front_end import FrontEnd, flat_parameters, options_of


class LaunchHandler(Protocol):
    """Takes the GPU's place."""

    def launch(self, kernel: Kernel, grid: Sequence[Any], arguments: list[Any]) -> None: ...

    def compiled(self, kernel: Kernel) -> None: ...

    def tune(self, tuning: "Tuning") -> Any: ...


class Tuning:
    """One run of an autotuned kernel, for the handler to carry out with the configs of its choice."""

    def __init__(self, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tuner, self._args, self._kwargs = tuner, args, kwargs
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        self.configs = list(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs)

    @property
    def key(self) -> str:
        """The autotuner tunes again whenever this is new."""
        named = {name: value for name, value in self._named().items() if name in self.tuner.arg_names}
        dtypes = [value.dtype for value in named.values() if hasattr(value, "dtype")]
        return str([*(named[name] for name in self.tuner.keys if name in named), *dtypes])

    def trial(self, config: Any) -> None:
        """Launch as the autotuner does while it times a config, and clean up as it does afterwards."""
        named = self._named() | config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(named)
        self.tuner.pre_hook(named)
        self.tuner.fn.run(*self._args, **self._kwargs, **config.all_kwargs())
        self.tuner.post_hook(named, exception=None)
        self.tuner.pre_hook(named, reset_only=True)

    def run(self, config: Any) -> Any:
        self.tuner.best_config = config
        if config.pre_hook:
            config.pre_hook(self._named() | config.all_kwargs())
        return self.tuner.fn.run(*self._args, **self._kwargs, **config.all_kwargs())

    def _named(self) -> dict[str, Any]:
        return self.tuner.nargs | self._kwargs


def capture_launches(handler: LaunchHandler, driver: Any, handle: Callable[..., Any], asserts: bool) -> FrontEnd:
    """From now on, send every launch in this process to `handler`. `handle` makes what a launch returns."""
    triton.runtime.driver.set_active(driver)
    front_end = FrontEnd(asserts)
    compiling = threading.RLock()  # Python 3.11's `ast.parse` fails if two threads are in it

    def launch_with(kernel: Kernel, types: list[Any], grid: Sequence[Any], values: Sequence[Any]) -> None:
        __tracebackhide__ = True
        if len(values) != len(types):
            raise TypeError(f"the kernel takes {len(types)} arguments, its constexprs included, not {len(values)}")
        handler.launch(kernel, grid, [value for _, value in flat_parameters(kernel.ir, types, values)])

    def launcher_of(built: Any, grid: Sequence[Any]) -> Any:
        """For what `triton.compile` returns."""
        if "ttir" not in built.asm or not hasattr(built.src, "fn"):
            raise Gap("there is no stand-in for launching what `triton.compile` made of Gluon or of a file")
        kernel = Kernel(built.asm["ttir"], options_of(built.metadata._asdict()), (), built.hash)
        handler.compiled(kernel)
        return handle(built.name, kernel, partial(launch_with, kernel, list(built.src.signature.values())))[grid]

    def run(fn: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # from pytest
        kwargs["debug"] = bool(kwargs.get("debug", fn.debug))
        for hook in fn.pre_run_hooks:
            hook(*args, **kwargs)
        kernels, keys, _, backend, binder = fn.device_caches[0]
        bound, specialization, options = binder(*args, **kwargs)
        key = compute_cache_key(keys, specialization, options)
        if key not in kernels:
            with compiling:
                kernels[key] = front_end.specialize(fn, backend, kwargs, bound, specialization, options)
        kernel, types = kernels[key]
        for (name, _), (value, scope) in fn.used_global_vals.items():
            if scope.get(name) != value:
                raise RuntimeError(f"the global variable {name} has changed since the kernel was compiled")
        handler.compiled(kernel)
        launch = partial(launch_with, kernel, types)
        if not warmup:
            launch(grid(bound) if callable(grid) else grid, list(bound.values()))
        return handle(fn.__name__, kernel, launch)

    JITFunction.run = run
    CompiledKernel.__getitem__ = launcher_of
    Autotuner.run = lambda tuner, *args, **kwargs: handler.tune(Tuning(tuner, args, kwargs))
    return front_end


def watch_launches(note: Callable[[str, Sequence[int], list[Any]], None]) -> None:
    """After each launch, real or captured, pass on its IR, its grid and its arguments."""
    inner = JITFunction.run

    def run(fn: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        sizes = [grid or ()]

        def noting(meta: Any) -> Any:
            sizes[0] = grid(meta)
            return sizes[0]

        kernel = inner(fn, *args, grid=noting if callable(grid) else grid, warmup=warmup, **kwargs)
        if kernel is not None:
            note(kernel.asm.get("ttir") or kernel.asm["ttgir"], () if warmup else sizes[0], [*args, *kwargs.values()])
        return kernel

    JITFunction.run = run
