"""Turns a kernel and the arguments of a launch into IR."""

import contextlib
import copy
import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from triton.backends.nvidia.compiler import get_ptxas
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure

from triton_mutate.capture.trace import Kernel, Options
from triton_mutate.capture.triton_api.compiler import context_of, stages_of
from triton_mutate.capture.triton_api.errors import BadKernel, innermost
from triton_mutate.capture.triton_api.functions import innermost_kernel
from triton_mutate.ir.text import has_descriptors


def preload() -> None:
    """Import what a process's first launch would, so that processes forked from this one need not."""
    for name in ("triton.experimental.gluon", "triton.tools.tensor_descriptor"):
        importlib.import_module(name)
    for capability in (80, 100):  # Triton asks each of its two assemblers once, and a sandbox may run no program
        get_ptxas(capability)


def flat_parameters(text: str, types: Any, values: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """The value of each parameter of the IR, with its path among the kernel's arguments."""
    if not isinstance(types, str):
        for index, (kind, value) in enumerate(zip(types, values, strict=True)):
            yield from flat_parameters(text, kind, value, (*path, index))
    elif types.startswith("tensordesc"):
        extents = [*values.shape, *values.strides]
        if has_descriptors(text):
            parts = [values]
        else:
            rounding = [values.round_f32_to_tf32] if hasattr(values, "round_f32_to_tf32") else []
            parts = [values.base, *extents, values.padding == "nan", *rounding]
        yield from ((None, part) for part in (*parts, *extents))
    elif types == "bf16":  # Triton's launcher cuts the bits off, and does not round
        yield path, float((np.float32(values).view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32))
    elif types != "constexpr":
        yield path, float(values) if types.startswith("fp") else values


def options_of(settings: dict[str, Any]) -> Options:
    return Options(**{name: value for name, value in settings.items() if name in Options.__struct_fields__})


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    try:
        yield
    except CompilationError as error:
        if (assertion := innermost(error, CompileTimeAssertionFailure)) in (None, error):
            raise
        raise CompileTimeAssertionFailure(assertion.src, assertion.node, assertion.error_message) from error
    except Exception as error:
        raise BadKernel(str(error)) from error


class FrontEnd:
    def __init__(self, asserts: bool) -> None:
        self._asserts = asserts
        self.texts: dict[Any, str] = {}  # the IR of all that was compiled, under keys that hold in any process
        self._requests: dict[tuple[str, int], tuple[Any, Any, Any]] = {}

    def specialize(
        self, fn: Any, backend: Any, kwargs: dict[str, Any], bound: dict[str, Any], specialization: Any, options: Any
    ) -> tuple[Kernel, list[Any]]:
        # Overflow checks vanish unless `debug` is set, but only after they have slowed the front end down.
        kwargs = {"sanitize_overflow": kwargs["debug"], **kwargs, "debug": kwargs["debug"] or self._asserts}
        options, signature, constexprs, attributes = fn._pack_args(backend, kwargs, bound, specialization, options)
        with _compiling():
            # Gluon's first stage chooses layouts from the arguments' alignment. Triton's does not look at it.
            source = fn.ASTSource(fn, signature, constexprs, attributes if fn.is_gluon() else None)
            key = (name := source.hash(), options.debug, options.num_warps, options.num_ctas)
            if key not in self.texts:
                self.texts[key] = self._lower(source, backend, options)
        self._requests[name, options.num_warps] = source, backend, options
        text, types = self.texts[key], list(signature.values())
        divisible = tuple(
            index
            for index, (path, _) in enumerate(flat_parameters(text, types, list(bound.values())))
            if ["tt.divisibility", 16] in attributes.get(path, ())
        )
        return Kernel(text, options_of(vars(options)), divisible, name), types

    def lower_again(self, kernel: Kernel, other: Any = None) -> str:
        """The IR of the same specialisation from the source as it is now, or of an `other` kernel, past every cache."""
        source, backend, options = self._requests[kernel.key, kernel.options.num_warps]
        with _compiling():
            if other is not None:
                source = copy.copy(source)
                source.fn, names = innermost_kernel(other), source.fn.arg_names
                if source.fn.arg_names != names:
                    raise ValueError(f"its parameters are not {', '.join(names)}")
            return FrontEnd._lower(self, source, backend, options)

    def _lower(self, source: Any, backend: Any, options: Any) -> str:
        context = context_of(backend.target)
        codegen = backend.get_codegen_implementation(options)
        module = source.make_ir(backend.target, options, codegen, backend.get_module_map(), context)
        first_stage = next(iter(stages_of(backend, options, source.language).values()))
        return first_stage(module, {}).str()
