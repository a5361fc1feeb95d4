"""The GPUs that a kernel can be compiled for, with or without one at hand."""

from dataclasses import dataclass

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_THREADS = 1024
PROGRAMS_PER_MULTIPROCESSOR = 32
REGISTERS_PER_MULTIPROCESSOR = 2**16
TENSOR_MEMORY_COLUMNS = 512


def grid_problem(grid: tuple[int, int, int]) -> str | None:
    """Why no GPU can launch this grid. Triton leaves out the launch of an empty one."""
    if 0 not in grid and any(size > most for size, most in zip(grid, MAX_GRID, strict=True)):
        return f"the grid {grid} exceeds a GPU's limit of {MAX_GRID}"
    return None


@dataclass(frozen=True)
class Target:
    capability: int
    device: str
    shared_memory: int  # the most bytes that one program may use
    multiprocessors: int
    threads_per_multiprocessor: int = 2048  # these default to the H100's
    l2_mib: int = 50
    memory_gib: int = 80
    clock_mhz: int = 1980
    memory_clock_mhz: int = 2619
    memory_bus_bits: int = 5120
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
        Target(80, "NVIDIA A100", 163 * 1024, 108, 2048, 40, 80, 1410, 1593, 5120),
        Target(86, "NVIDIA GeForce RTX 3090", 99 * 1024, 82, 1536, 6, 24, 1695, 9751, 384),
        Target(89, "NVIDIA GeForce RTX 4090", 99 * 1024, 128, 1536, 72, 24, 2520, 10501, 384),
        Target(90, "NVIDIA H100", 227 * 1024, 132),
        Target(100, "NVIDIA B200", 227 * 1024, 148, 2048, 126, 180, 1965, 3996, 7680),
        Target(120, "NVIDIA GeForce RTX 5090", 99 * 1024, 170, 1536, 96, 32, 2407, 14001, 512),
        Target(94, "AMD Instinct MI300X", 64 * 1024, 304, 2048, 4, 192, 2100, 1300, 8192, "gfx942"),
        Target(95, "AMD Instinct MI355X", 160 * 1024, 256, 2048, 4, 288, 2400, 2000, 8192, "gfx950"),
    )
}
DEFAULT_TARGET = TARGETS["sm_90"]
