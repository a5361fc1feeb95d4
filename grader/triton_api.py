"""Every use of Triton's private API: capturing launches, running the compiler's stages and loading their result."""

import contextlib
import gc
import os
import subprocess
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

import msgspec
import triton
from triton._C.libtriton import ir, nvidia, passes
from triton.backends.compiler import GPUTarget, Language
from triton.backends.nvidia.compiler import get_ptx_version_from_options
from triton.compiler import CompiledKernel, make_backend
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import JITCallable, JITFunction, compute_cache_key

from triton_mutate.grader.target import Target
from triton_mutate.grader.trace import Kernel, Options, is_gluon

VERSION = triton.__version__
SKIPPED_BY_TUNER = (OutOfResources, CompileTimeAssertionFailure)


class Observer(Protocol):
    """Takes the GPU's place."""

    def launch(self, kernel: Kernel, grid: Sequence[Any], arguments: list[Any]) -> None: ...

    def compiled(self, kernel: Kernel) -> None: ...

    def tune(self, tuning: "Tuning") -> Any: ...


class Tuning:
    """One run of an autotuned kernel, for the observer to carry out with the configs of its choice."""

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


class BadKernel(Exception):
    """The front end or the `ttir` stage failed in some way that Triton does not call a `CompilationError`."""


COMPILE_ERRORS = (CompilationError, BadKernel, OutOfResources, PTXASError)


def capture_launches(observer: Observer, driver: Any, handle: Callable[..., Any], asserts: bool) -> "FrontEnd":
    """From now on, send every launch in this process to `observer`. `handle` makes what a launch returns."""
    triton.runtime.driver.set_active(driver)
    front_end = FrontEnd(asserts)

    def run(fn: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # from pytest
        kwargs["debug"] = bool(kwargs.get("debug", fn.debug))
        for hook in fn.pre_run_hooks:
            hook(*args, **kwargs)
        kernels, keys, _, backend, binder = fn.device_caches[0]
        bound, specialization, options = binder(*args, **kwargs)
        key = compute_cache_key(keys, specialization, options)
        if key not in kernels:
            kernels[key] = front_end.specialize(fn, backend, kwargs, bound, specialization, options)
        kernel, types = kernels[key]
        for (name, _), (value, scope) in fn.used_global_vals.items():
            if scope.get(name) != value:
                raise RuntimeError(f"the global variable {name} has changed since the kernel was compiled")
        observer.compiled(kernel)

        def launch(grid: Sequence[Any], values: Sequence[Any]) -> None:
            __tracebackhide__ = True
            flat = _parameters(kernel.ir, types, values)
            observer.launch(kernel, grid, [value for _, value in flat])

        if not warmup:
            launch(grid(bound) if callable(grid) else grid, list(bound.values()))
        return handle(kernel, launch)

    JITFunction.run = run
    Autotuner.run = lambda tuner, *args, **kwargs: observer.tune(Tuning(tuner, args, kwargs))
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


def is_users_kernel(thing: Any) -> bool:
    return issubclass(type(thing), JITFunction) and not thing.fn.__module__.startswith("triton.")


def innermost_kernel(wrapped: Any) -> Any:
    while not isinstance(wrapped, JITFunction):
        wrapped = wrapped.fn
    return wrapped


def hash_kernels(kernels: Iterable[Any]) -> None:
    """Triton hashes each kernel, and all that it calls, on its first launch."""
    for kernel in kernels:
        with contextlib.suppress(Exception):
            hash(kernel)


def reload_kernels(kernels: Sequence[Any], changed: Container[Any]) -> None:
    """Read the source of the `changed` functions again, and forget all that may have called them."""
    for kernel in kernels:
        if kernel.fn in changed:
            JITCallable.__init__(kernel, kernel.fn)
        kernel.hash = None
        kernel.device_caches.clear()


def gpu_target(target: Target) -> Any:
    return GPUTarget("hip", target.amd, 64) if target.amd else GPUTarget("cuda", target.capability, 32)


def _parameters(text: str, types: Any, values: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """The value of each parameter of the IR, with its path among the kernel's arguments."""
    if not isinstance(types, str):
        for index, (kind, value) in enumerate(zip(types, values, strict=True)):
            yield from _parameters(text, kind, value, (*path, index))
    elif types.startswith("tensordesc"):
        extents = [*values.shape, *values.strides]
        if "!tt.tensordesc" in text:
            parts = [values]
        else:  # before sm_90, the compiler takes a descriptor apart
            rounding = [values.round_f32_to_tf32] if hasattr(values, "round_f32_to_tf32") else []
            parts = [values.base, *extents, values.padding == "nan", *rounding]
        yield from ((None, part) for part in (*parts, *extents))
    elif types != "constexpr":
        yield path, float(values) if types.startswith(("fp", "bf")) else values


class FrontEnd:
    def __init__(self, asserts: bool) -> None:
        self._asserts = asserts
        self.texts: dict[Any, str] = {}  # the IR of all that was compiled, under keys that hold in any process

    def specialize(
        self, fn: Any, backend: Any, kwargs: dict[str, Any], bound: dict[str, Any], specialization: Any, options: Any
    ) -> tuple[Kernel, list[Any]]:
        # Overflow checks vanish unless `debug` is set, but only after they have slowed the front end down.
        kwargs = {"sanitize_overflow": kwargs["debug"], **kwargs, "debug": kwargs["debug"] or self._asserts}
        options, signature, constexprs, attributes = fn._pack_args(backend, kwargs, bound, specialization, options)
        try:
            # Gluon's first stage chooses layouts from the arguments' alignment. Triton's does not look at it.
            source = fn.ASTSource(fn, signature, constexprs, attributes if fn.is_gluon() else None)
            key = (source.hash(), options.debug, options.num_warps, options.num_ctas)
            if key not in self.texts:
                self.texts[key] = self._lower(source, backend, options)
        except CompilationError as error:
            if (assertion := _innermost(error, CompileTimeAssertionFailure)) in (None, error):
                raise
            raise CompileTimeAssertionFailure(assertion.src, assertion.node, assertion.error_message) from error
        except Exception as error:
            raise BadKernel(str(error)) from error
        text, types = self.texts[key], list(signature.values())
        divisible = tuple(
            index
            for index, (path, _) in enumerate(_parameters(text, types, list(bound.values())))
            if ["tt.divisibility", 16] in attributes.get(path, ())
        )
        chosen = Options(**{name: value for name, value in vars(options).items() if name in Options.__struct_fields__})
        return Kernel(text, chosen, divisible, source.hash()), types

    def _lower(self, source: Any, backend: Any, options: Any) -> str:
        context = _context(backend)
        codegen = backend.get_codegen_implementation(options)
        module = source.make_ir(backend.target, options, codegen, backend.get_module_map(), context)
        first_stage = next(iter(_stages(backend, options, source.language).values()))
        return first_stage(module, {}).str()


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _innermost(error: BaseException, kind: type) -> Any:
    return next((cause for cause in reversed(list(_causes(error))) if isinstance(cause, kind)), None)


def explain_compile_error(error: BaseException, file: str) -> tuple[str, int | None] | None:
    """The message and the line in `file` of an error from the compiler. None for any other error."""
    if isinstance(error, BadKernel | OutOfResources):
        return str(error), None
    if not isinstance(error, CompilationError):
        return None
    functions = [each for each in gc.get_objects() if type(each) is JITFunction]
    starts = {
        fn.src: fn.starting_line_number + len(fn.raw_src) - len(fn.src.splitlines())
        for fn in functions
        if fn.fn.__code__.co_filename == file
    }
    line, message = None, "the kernel does not compile"
    for cause in _causes(error):
        if not isinstance(cause, CompilationError):
            message = f"{type(cause).__name__}: {cause}"
            continue
        message = cause.error_message or message
        if cause.src in starts and hasattr(cause.node, "lineno"):
            line = starts[cause.src] + cause.node.lineno - 1
    return ("static assertion failed: " if isinstance(error, CompileTimeAssertionFailure) else "") + message, line


def _context(backend: Any) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    return context


def _stages(backend: Any, options: Any, language: Any = Language.TRITON) -> dict[str, Any]:
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, language)
    return stages


class Compiler:
    """Compiles IR that arrives as text."""

    def __init__(self, target: Target) -> None:
        self._backend = make_backend(gpu_target(target))
        self._context = _context(self._backend)

    def verify(self, text: str) -> str:
        return self._parse(text).str()

    def build(
        self, text: str, chosen: Options, divisible: Sequence[int], whole: bool
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Triton's metadata, and what each stage made. Unless `whole`, stop as soon as memory is allocated."""
        module, is_nvidia = self._parse(text), self._backend.target.backend == "cuda"
        function = module.get_function(module.get_entry_func_name())
        for index in divisible:
            function.set_arg_attr(index, "tt.divisibility", 16)
        options = self._backend.parse_options(msgspec.structs.asdict(chosen))
        metadata = {"hash": "", "target": self._backend.target, **vars(options)}
        if is_gluon(text) and is_nvidia:
            metadata["tensordesc_meta"] = module.get_tensordesc_metadata()
        first, *later = stages = _stages(self._backend, options, Language.GLUON if is_gluon(text) else Language.TRITON)
        made = {first: module.str()} if whole else {}
        for name in later:
            if not whole and name == "llir" and is_nvidia:
                return self._allocate_memory(module, options), {}
            if name == "hsaco" or (not whole and name == "amdgcn"):
                break
            module = stages[name](module, metadata)
            if whole:
                made[name] = module if isinstance(module, str | bytes) else module.str()
        return metadata, made

    def _allocate_memory(self, module: Any, options: Any) -> dict[str, Any]:
        """The start of the `llir` stage, which takes a tenth of the time of the whole."""
        capability = self._backend.target.arch
        manager = ir.pass_manager(self._context)
        passes.ttgpuir.add_combine_tensor_select_and_if(manager)
        passes.convert.add_scf_to_cf(manager)
        nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(
            manager, capability, get_ptx_version_from_options(options, capability)
        )
        nvidia.passes.ttnvgpuir.add_allocate_tensor_memory(manager)
        manager.run(module, "allocate_memory")
        return {"shared": module.get_int_attr("ttg.shared"), "tmem_size": module.get_int_attr("ttg.tensor_memory_size")}

    def _parse(self, text: str) -> Any:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".ttir") as file:
            file.write(text)
            file.flush()
            module = ir.parse_mlir_module(file.name, self._context)
        module.context = self._context
        return module


def resource_usage(cubin: bytes) -> str:
    """What cuobjdump, which comes with Triton, says of a binary's registers and stack."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def load_kernel(metadata: str, cubin: bytes, signature: Sequence[str]) -> Any:
    """Load what `Compiler.build` made onto the GPU. Launch the result as `kernel[grid](*arguments)`."""
    source = SimpleNamespace(signature=dict(enumerate(signature)), constants={})
    with tempfile.TemporaryDirectory() as folder:
        files = {name: os.path.join(folder, name) for name in ("kernel.json", "kernel.cubin")}
        Path(files["kernel.json"]).write_text(metadata, encoding="utf-8")
        Path(files["kernel.cubin"]).write_bytes(cubin)
        kernel = CompiledKernel(source, files, "")
    kernel._init_handles()
    return kernel
