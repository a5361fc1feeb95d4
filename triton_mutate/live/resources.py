"""Holds a launch to its target's limits, and raises what a GPU would."""

import math
from collections.abc import Iterator
from functools import lru_cache

from triton import OutOfResources

from triton_mutate.capture.hardware import hardware_of
from triton_mutate.capture.target import MAX_THREADS, TENSOR_MEMORY_COLUMNS, grid_problem
from triton_mutate.capture.trace import Kernel
from triton_mutate.capture.triton_api.lowering import CompilerCache
from triton_mutate.ir.module import Module, Type, walk
from triton_mutate.simulator.kernel import load_executable

_RESERVED_BYTES = 1024  # of shared memory, which the driver takes for each program
_REGISTERS = 2**16  # of a multiprocessor
_TENSOR_MEMORY_CAPABILITIES = range(100, 120)


class Resources:
    def __init__(self, compiler: CompilerCache) -> None:
        self._target, self._compiler = compiler.target, compiler

    def require_threads(self, kernel: Kernel) -> None:
        if (threads := kernel.options.num_warps * self._target.warp_size) > MAX_THREADS:
            raise OutOfResources(threads, MAX_THREADS, "threads")

    def require_memory(self, kernel: Kernel) -> None:
        """Only the compiler knows how much a kernel needs, so it is asked unless the kernel is clearly small."""
        target, module = self._target, load_executable(kernel.ir).module
        if not module.is_gluon and shared_memory_bound(module, kernel.options.num_stages) <= target.shared_memory:
            has_dot = any(op.name.startswith("tt.dot") for op in module.ops)
            if target.capability not in _TENSOR_MEMORY_CAPABILITIES or not has_dot:
                return
        needs = self._compiler.memory_needs(kernel)
        if needs.shared > target.shared_memory:
            raise OutOfResources(needs.shared, target.shared_memory, "shared memory")
        if needs.tensor > TENSOR_MEMORY_COLUMNS:
            raise OutOfResources(needs.tensor, TENSOR_MEMORY_COLUMNS, "tensor memory")

    def require_grid(self, kernel: Kernel, grid: tuple[int, int, int]) -> None:
        programs = math.prod(grid) * kernel.options.num_ctas
        if programs and (problem := grid_problem(grid)):
            raise RuntimeError(f"Triton Error [CUDA]: {problem}")
        needed = -(-programs // self._target.multiprocessors)  # on one multiprocessor at once
        if kernel.options.launch_cooperative_grid and needed > 1 and any(needed > most for most in self._room(kernel)):
            raise RuntimeError("Triton Error [CUDA]: too many blocks in cooperative launch")

    def _room(self, kernel: Kernel) -> Iterator[int]:
        """How many programs each of a multiprocessor's resources has room for. The slowest to find out comes last."""
        target = self._target
        threads = kernel.options.num_warps * target.warp_size
        yield hardware_of(kernel.options, target).resident_programs // target.multiprocessors
        yield target.threads_per_multiprocessor // threads
        self.require_memory(kernel)
        shared = self._compiler.memory_needs(kernel).shared
        yield (target.shared_memory + _RESERVED_BYTES) // (shared + _RESERVED_BYTES)
        if not target.amd:  # registers are handed out in eights
            yield _REGISTERS // (threads * -(-self._compiler.registers(kernel) // 8) * 8)


@lru_cache(maxsize=1024)
def shared_memory_bound(module: Module, stages: int) -> int:
    """More bytes than the compiler will take: as if all that can go through shared memory were there at once."""
    loops = [op for op in module.ops if op.name in ("scf.for", "scf.while")]
    asked = [op.attributes["tt.num_stages"] for op in loops if "tt.num_stages" in op.attributes]
    dots = [op for op in module.ops if op.name.startswith("tt.dot")]
    moved = [op for op in module.ops if op.name.startswith("tt.descriptor")]
    looped = {inner for op in loops for region in op.regions for inner in walk(region)}
    total = sum(_bytes(op.types[0]) for op in moved)
    if dots or moved or asked:  # or nothing is pipelined
        staged = (op for op in looped if op.name == "tt.load" or op in moved)
        total += max([stages, *asked]) * sum(_bytes(op.types[0]) for op in staged)
    for op in dots:
        parts = 3 if op.name != "tt.dot" or any("x" in word for word in op.keywords) else 1  # such as tf32x3
        total += parts * sum(map(_bytes, op.types[:-1]))
    largest = max((_bytes(kind) for op in module.ops for kind in op.types), default=0)
    widest = max((len(op.operands) for op in module.ops if op.name in ("tt.reduce", "tt.scan")), default=1)
    return total + max(widest, 2) * largest + 4 * _RESERVED_BYTES  # for changes of layout, reductions and barriers


def _bytes(kind: Type) -> int:
    return kind.numel * kind.dtype.itemsize
