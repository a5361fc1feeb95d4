"""The GPUs that a kernel can be compiled for, with or without one at hand."""

from dataclasses import dataclass

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_THREADS = 1024
TENSOR_MEMORY_COLUMNS = 512


def grid_problem(grid: tuple[int, int, int]) -> str | None:
    """Why no GPU can launch this grid."""
    if any(size > most for size, most in zip(grid, MAX_GRID, strict=True)):
        return f"the grid {grid} exceeds a GPU's limit of {MAX_GRID}"
    return None


@dataclass(frozen=True)
class Target:
    capability: int
    device: str
    shared_memory: int  # the most bytes that one program may use
    multiprocessors: int
    amd: str | None = None  # the architecture, if it is one of AMD's. Those are simulated and explained, never timed

    @property
    def warp_size(self) -> int:
        return 64 if self.amd else 32

    @property
    def name(self) -> str:
        return self.amd or f"sm_{self.capability}"


TARGETS = {
    target.name: target
    for target in (
        Target(80, "NVIDIA A100", 163 * 1024, 108),
        Target(86, "NVIDIA GeForce RTX 3090", 99 * 1024, 82),
        Target(89, "NVIDIA GeForce RTX 4090", 99 * 1024, 128),
        Target(90, "NVIDIA H100", 227 * 1024, 132),
        Target(100, "NVIDIA B200", 227 * 1024, 148),
        Target(120, "NVIDIA GeForce RTX 5090", 99 * 1024, 170),
        Target(94, "AMD Instinct MI300X", 64 * 1024, 304, "gfx942"),
        Target(95, "AMD Instinct MI355X", 160 * 1024, 256, "gfx950"),
    )
}
DEFAULT_TARGET = TARGETS["sm_90"]
