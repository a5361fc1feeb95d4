"""Finds the multiplications that the compiler fuses with an addition, so that the two are rounded once."""

from collections import Counter

from triton_mutate.ir.marks import is_mark
from triton_mutate.ir.module import Block


def mark_fused(block: Block) -> None:
    """As LLVM does: within one block, even if the product has other uses, and of two products the less used."""
    products = {op.results[0]: op for op in block.ops if op.name == "arith.mulf"}
    if not products:
        return
    uses = Counter(name for op in block.ops if not is_mark(op) for name in op.operands)
    for op in block.ops:
        if op.name in ("arith.addf", "arith.subf") and (names := [name for name in op.operands if name in products]):
            op.fused = products[min(names, key=uses.__getitem__)]
