"""Runs the compiler's stages on IR, with no GPU, and loads their result onto one."""

import atexit
import os
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec
import triton
from triton._C.libtriton import ir, nvidia, passes
from triton.backends.compiler import GPUTarget, Language
from triton.backends.nvidia.compiler import get_ptx_version_from_options
from triton.compiler import CompiledKernel, make_backend

from triton_mutate.capture.target import TENSOR_MEMORY_COLUMNS, Target
from triton_mutate.capture.trace import Options
from triton_mutate.ir.text import is_gluon


def gpu_target(target: Target) -> Any:
    return GPUTarget("hip", target.amd, 64) if target.amd else GPUTarget("cuda", target.capability, 32)


def context_of(target: Any) -> Any:
    """MLIR's context for a target. A fork gets its own, since a context's threads do not survive one."""
    return _context(target, os.getpid())


@cache
def _context(target: Any, process: int) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    make_backend(target).load_dialects(context)
    return context


atexit.register(_context.cache_clear)  # or nanobind reports the contexts as leaked


def stages_of(backend: Any, options: Any, language: Any = Language.TRITON) -> dict[str, Any]:
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, language)
    return stages


class Compiler:
    """Compiles IR that arrives as text."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._backend = make_backend(gpu_target(target))
        self._context = context_of(self._backend.target)

    def verify(self, text: str) -> str:
        return self._parse(text).str()

    def build(
        self, text: str, chosen: Options, divisible: Sequence[int], whole: bool
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Triton's metadata, and what each stage made.

        It stops as soon as memory is allocated, unless `whole` is asked for and the kernel fits the target. One that is
        too large would take the longest.
        """
        module, is_nvidia = self._parse(text), self._backend.target.backend == "cuda"
        function = module.get_function(module.get_entry_func_name())
        for index in divisible:
            function.set_arg_attr(index, "tt.divisibility", 16)
        options = self._backend.parse_options(msgspec.structs.asdict(chosen))
        metadata = {"hash": "", "target": self._backend.target, **vars(options)}
        if is_gluon(text) and is_nvidia:
            metadata["tensordesc_meta"] = module.get_tensordesc_metadata()
        first, *later = stages = stages_of(
            self._backend, options, Language.GLUON if is_gluon(text) else Language.TRITON
        )
        made = {first: module.str()} if whole else {}
        for name in later:
            if name == "llir" and is_nvidia:
                needs = self._allocate_memory(self._parse(made["ttgir"]) if whole else module, options)
                fits = (
                    needs["shared"] <= self._target.shared_memory and (needs["tmem_size"] or 0) <= TENSOR_MEMORY_COLUMNS
                )
                if not (whole and fits):
                    return needs, {}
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
    return _inspect(cubin, triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage")


def disassemble(cubin: bytes) -> str:
    """A binary's SASS, with its source lines."""
    return _inspect(cubin, triton.knobs.nvidia.nvdisasm.path, "--print-code", "--print-line-info", "--no-dataflow")


def _inspect(cubin: bytes, *command: str) -> str:
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        return subprocess.run([*command, file.name], capture_output=True, errors="replace", check=True).stdout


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
