"""Checks that every kernel can be launched: that it fits the target, and that its inline PTX assembles.

Compiling each specialisation would take longer than all else. So a kernel is compiled only if its tiles could fill the
shared memory, and of those with the same tiles and options, only the best aligned: it is the one that gets pipelined.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Any

from triton_mutate.capture.target import MAX_THREADS, Target
from triton_mutate.capture.trace import Launch, Options, Trace
from triton_mutate.grader.sandbox.protocol import Depth
from triton_mutate.grader.sandbox.recording import Recording
from triton_mutate.grader.stops import about
from triton_mutate.ir.dtypes import IR_DTYPES
from triton_mutate.ir.module import Module, Type, walk
from triton_mutate.search.domain import Inputs
from triton_mutate.seeds import Case


def assemble_inline_ptx(recording: Recording, cases: Iterable[Case]) -> None:
    seen: set[Any] = set()
    for case in cases:
        with about(case):
            for launch in _launches(recording.known_traces(case)):
                ops = (op for op in recording.executable(launch).module.ops if op.name == "tt.elementwise_inline_asm")
                if pieces := {(op.strings, tuple(kind.element for kind in op.types)) for op in ops} - seen:
                    seen |= pieces
                    recording.build(launch, Depth.BINARY)


def find_over_limit(recording: Recording, domain: Inputs, cases: Iterable[Case], built: Iterable[Case]) -> Case | None:
    """A case with a kernel that does not fit. The recorder then knows, so the case is to be run again."""
    best: dict[Any, tuple[int, Case | None, Launch]] = {}

    def consider(case: Case, is_built: bool) -> None:
        with about(case):
            traces = recording.known_traces(case)
            if any(not any(may_not_fit(recording, launch) for launch in trace.launches) for trace in traces):
                return  # an autotuner needs only one config that fits
            for launch in _launches(recording.traces(case)):
                if may_not_fit(recording, launch):
                    module = recording.executable(launch).module
                    alignment = len(launch.kernel.divisible) - len(module.entry.parameters)
                    key = _tiles(module), launch.kernel.options
                    if key not in best or alignment > best[key][0]:
                        best[key] = alignment, None if is_built else case, launch

    for is_built, some in ((True, built), (False, cases)):
        for case in some:
            consider(case, is_built)
    for case in [case for _, case, _ in best.values() if case]:
        if domain.contains(aligned := case.changed({axis: size + -size % 16 for axis, size in enumerate(case.sizes)})):
            consider(aligned, is_built=False)
    chosen = [(case, launch) for _, case, launch in best.values() if case]
    for _, launch in chosen:
        recording.start_build(launch, Depth.RESOURCES)
    for case, launch in chosen:
        with about(case):
            if recording.find_over_limit([launch]):
                return case
    return None


def _launches(traces: Iterable[Trace]) -> Iterable[Launch]:
    return {launch.kernel: launch for trace in traces for launch in trace.launches}.values()


def may_not_fit(recording: Recording, launch: Launch) -> bool:
    return _could_fill(recording.executable(launch).module, launch.kernel.options, recording.target)


@lru_cache(maxsize=256)
def _could_fill(module: Module, options: Options, target: Target) -> bool:
    if options.num_warps * target.warp_size > MAX_THREADS or module.is_gluon:
        return True
    needed = max((_nbytes(kind) for op in module.ops for kind in op.types), default=0)
    dots = [op for op in module.ops if op.name.startswith("tt.dot")]
    needed += 2 * sum(_nbytes(kind) for op in dots for kind in op.types[:2])
    for loop in (op for op in module.ops if op.name == "scf.for"):
        stages = loop.attributes.get("tt.num_stages", options.num_stages * bool(dots))
        loads = (op for op in walk([*chain(*loop.regions)]) if "load" in op.name)
        needed += stages * sum(_nbytes(op.types[-1]) for op in loads)
    return needed > target.shared_memory or (bool(dots) and target.capability >= 100)  # which has tensor memory too


def _nbytes(kind: Type) -> int:
    """Of the values, or of those that the pointers lead to."""
    return kind.numel * (IR_DTYPES[kind.element].itemsize if kind.element in IR_DTYPES else 8)


def _tiles(module: Module) -> Any:
    """fp16 and bf16 take the same room."""
    ops = (op for op in module.ops if op.name.startswith(("tt.dot", "tt.load", "tt.descriptor", "tt.gather")))
    stages = [op.attributes.get("tt.num_stages") for op in module.ops if op.name == "scf.for"]
    sizes = frozenset((op.name, kind.shape, _nbytes(kind)) for op in ops for kind in op.types)
    return sizes, frozenset(filter(None, stages))
