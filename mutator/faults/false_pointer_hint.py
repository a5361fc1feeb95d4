"""Promise the compiler that a vector of pointers is aligned to its length."""

import libcst as cst

from triton_mutate.grader.verdict import Reason
from triton_mutate.mutator.fault import Fault, Kind, Sites
from triton_mutate.mutator.syntax.roles import accesses, roles
from triton_mutate.mutator.syntax.source import Source


def sites(source: Source) -> Sites:
    found = ((kernel, access, one) for kernel, access in accesses(source) for one in kernel.definitions(access.pointer))
    for kernel, access, pointer in found:
        role = roles(kernel)
        if access.call.name != "tl.load" or not isinstance(pointer, cst.BinaryOperation) or pointer is access.pointer:
            continue
        flow = kernel.flow(pointer)
        ends = [call.value("end", 1) for call in kernel.calls("tl.arange") if call.node in flow]
        is_vector = len(ends) == 1 and not any(isinstance(part, cst.Subscript) for part in flow)
        if is_vector and ends[0] and source.of(ends[0]) in role.tiles and not role.updates(source.of(access.pointer)):
            tl, tile = source.tl, source.of(ends[0])
            yield source.replace(
                pointer, f"{tl}.max_contiguous({tl}.multiple_of({source.bare(pointer)}, {tile}), {tile})"
            )


FAULT = Fault(
    sites=sites,
    kind=Kind.FALSE_PROMISE,
    predicts=(Reason.RUNTIME_ERROR,),
    symptom="A misaligned address, only for some widths or packed sequences.",
    cause="The hint lets the compiler use wide loads, and holds only while each row starts at a multiple of the tile.",
    fix="Remove the hint, or give it only where it holds.",
    exposed_by="an odd width",
    hints=(
        "Even sizes work.",
        "What does the kernel promise the compiler?",
        "The hint on line {line} is not always true.",
    ),
    seen_in="fla-org/flash-linear-attention@fc2df0178f1d",
    matches=(
        """
        - pointers = x_ptr + row * n + tl.arange(0, BLOCK)
        + pointers = tl.max_contiguous(tl.multiple_of(x_ptr + row * n + tl.arange(0, BLOCK), BLOCK), BLOCK)
          x = tl.load(pointers)
        """,
    ),
    spares=("x = tl.load(x_ptr + row)",),
    makes_exercises=False,
)
