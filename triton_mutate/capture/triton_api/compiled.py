"""Stand-ins for Triton's driver, and for the compiled kernel that a launch or `warmup` returns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any

import msgspec
from triton.backends.nvidia.driver import CudaDriver
from triton.compiler import CompiledKernel
from triton.runtime import _allocation

from triton_mutate.capture import streams
from triton_mutate.capture.gaps import Gap, Partial
from triton_mutate.capture.target import MAX_THREADS, Target
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.compiler import Compiler, gpu_target
from triton_mutate.ir.text import is_gluon

_DESCRIPTOR_BYTES = 128


class Driver(Partial, SimpleNamespace):
    _real = CudaDriver


class DriverUtils(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Gap(f"there is no stand-in for `utils.{name}` of Triton's driver")


def allocate_scratch(kernel: Kernel, grid: Sequence[int]) -> Any:
    """Descriptors that are made on the device need memory from `triton.set_allocator`. Without one, this raises."""
    descriptors = kernel.ir.count("tt.make_tensor_descriptor ") + kernel.ir.count("ttng.tensormap_create ")
    if not descriptors:
        return None
    size = math.prod(grid) * kernel.options.num_ctas * descriptors * _DESCRIPTOR_BYTES
    return _allocation._allocator.get()(size, _DESCRIPTOR_BYTES, streams.current_stream().cuda_stream)


@lru_cache(maxsize=64)
def _build(target: Target, kernel: Kernel, whole: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        return Compiler(target).build(kernel.ir, kernel.options, kernel.divisible, whole)
    except PermissionError:
        raise Gap("there is no stand-in for a kernel's assembly in the sandbox, which may not run ptxas") from None


class _Metadata:
    """It compiles only as far as it must for what is asked."""

    def __init__(self, target: Target, name: str, kernel: Kernel) -> None:
        self._target, self._kernel = target, kernel
        vars(self).update(msgspec.structs.asdict(kernel.options), name=name, hash=kernel.key)
        self.target, self.warp_size = gpu_target(target), target.warp_size

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            for whole in (False, True):
                if name in (metadata := _build(self._target, self._kernel, whole)[0]):
                    return metadata[name]
        raise AttributeError(f"'KernelMetadata' object has no attribute '{name}'")

    def _asdict(self) -> dict[str, Any]:
        return dict(_build(self._target, self._kernel, True)[0])


class _Assembly(Mapping[str, Any]):
    def __init__(self, target: Target, kernel: Kernel) -> None:
        self._target, self._kernel = target, kernel

    def __getitem__(self, stage: str) -> Any:
        if stage == "source" or (stage in ("ttir", "ttgir") and (stage == "ttgir") == is_gluon(self._kernel.ir)):
            return self._kernel.ir
        if stage in ("sass", "hsaco"):
            raise Gap(f"there is no stand-in for a kernel's `asm[{stage!r}]`")
        if stage not in self:
            raise KeyError(stage)
        return _build(self._target, self._kernel, True)[1][stage]

    def __contains__(self, stage: object) -> bool:
        return stage in list(iter(self))

    def __iter__(self) -> Iterator[str]:
        yield from ("source", "ttgir") if is_gluon(self._kernel.ir) else ("source", "ttir", "ttgir")
        yield from ("llir", "amdgcn") if self._target.amd else ("llir", "ptx", "cubin")

    def __len__(self) -> int:
        return len(list(iter(self)))


class Compiled(Partial):
    _real = CompiledKernel
    n_regs, n_spills, n_max_threads = 32, 0, MAX_THREADS
    module = function = packed_metadata = 1  # handles, which only `run` takes

    def __init__(self, target: Target, name: str, kernel: Kernel, launch: Callable[..., None]) -> None:
        self._target, self._kernel, self._launch = target, kernel, launch
        self.name, self.hash, self.asm = name, kernel.key, _Assembly(target, kernel)

    @cached_property
    def metadata(self) -> _Metadata:
        return _Metadata(self._target, self.name, self._kernel)

    @property
    def kernel(self) -> bytes:
        return self.asm["hsaco" if self._target.amd else "cubin"]

    @property
    def src(self) -> Any:
        raise Gap("there is no stand-in for `CompiledKernel.src`")

    def _init_handles(self) -> None:
        pass

    def launch_metadata(self, *args: Any) -> None:
        pass

    def run(self, x: int, y: int, z: int, stream: int | None, *rest: Any) -> None:
        self[x, y, z](*rest[5:], stream=stream)  # after two handles, the launch's metadata and two hooks

    def __getitem__(self, grid: Sequence[Any]) -> Callable[..., None]:
        def launch(*values: Any, stream: int | None = None) -> None:
            with streams.on_stream(None if stream is None else streams.ExternalStream(stream)):
                self._launch(grid, values)

        return launch
