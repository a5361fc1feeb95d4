"""What torch and Triton report of a target."""

import uuid
from collections import defaultdict
from types import SimpleNamespace

from triton_mutate.capture.target import MAX_THREADS, Target

_REGISTERS = 65536


def torch_properties(target: Target) -> SimpleNamespace:
    major, minor = divmod(target.capability, 10)
    return SimpleNamespace(
        name=target.device,
        major=major,
        minor=minor,
        gcnArchName=target.amd or target.device,
        uuid=uuid.UUID(int=target.capability),
        total_memory=target.memory_gib * 2**30,
        multi_processor_count=target.multiprocessors,
        max_threads_per_multi_processor=target.threads_per_multiprocessor,
        max_threads_per_block=MAX_THREADS,
        regs_per_multiprocessor=_REGISTERS,
        shared_memory_per_block=target.shared_memory if target.amd else 48 * 1024,
        shared_memory_per_block_optin=target.shared_memory,
        shared_memory_per_multiprocessor=target.shared_memory + (0 if target.amd else 1024),
        L2_cache_size=target.l2_mib * 2**20,
        warp_size=target.warp_size,
        clock_rate=target.clock_mhz * 1000,
        memory_clock_rate=target.memory_clock_mhz * 1000,
        memory_bus_width=target.memory_bus_bits,
        is_integrated=0,
        is_multi_gpu_board=0,
        pci_bus_id=0,
        pci_device_id=0,
        pci_domain_id=0,
    )


def triton_properties(target: Target) -> dict[str, int | str]:
    of_amd = {"arch": target.amd, "max_threads_per_sm": target.threads_per_multiprocessor} if target.amd else {}
    return {
        "max_shared_mem": target.shared_memory,
        "max_num_regs": _REGISTERS,
        "multiprocessor_count": target.multiprocessors,
        "warpSize": target.warp_size,
        "sm_clock_rate": target.clock_mhz * 1000,
        "mem_clock_rate": target.memory_clock_mhz * 1000,
        "mem_bus_width": target.memory_bus_bits,
        **of_amd,  # type: ignore[dict-item]
    }


def memory_stats(device: object = None) -> dict[str, int]:
    """Memory is not counted, so each figure is 0."""
    kinds = "allocation segment active allocated_bytes reserved_bytes active_bytes requested_bytes".split()
    return defaultdict(int, {f"{kind}.all.{figure}": 0 for kind in kinds for figure in ("current", "peak")})
