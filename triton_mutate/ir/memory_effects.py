"""Which memory a kernel may read, write or update, worked out from its IR.

Only memory that is written needs watching for races. The answer errs towards more uses, which cost time but change
no verdict; that is why it does no harm that names repeat across regions.
"""

import enum
from collections import defaultdict
from collections.abc import Iterator

from triton_mutate.ir.module import Module, Operation


class Use(enum.Flag):
    NONE = 0
    READ = enum.auto()
    WRITE = enum.auto()
    ATOMIC = enum.auto()

    @property
    def is_repeatable(self) -> bool:
        """Whether a second run would leave memory that is used like this as the first did."""
        return self in (Use.NONE, Use.READ, Use.WRITE)


USES = {
    "tt.load": Use.READ,
    "tt.descriptor_load": Use.READ,
    "tt.descriptor_gather": Use.READ,
    "tt.store": Use.WRITE,
    "tt.descriptor_store": Use.WRITE,
    "tt.descriptor_scatter": Use.WRITE,
    "tt.atomic_load": Use.ATOMIC,
    "tt.atomic_poll": Use.ATOMIC,
    "tt.atomic_store": Use.ATOMIC,
    "tt.atomic_rmw": Use.ATOMIC,
    "tt.atomic_cas": Use.ATOMIC,
    "tt.descriptor_reduce": Use.ATOMIC,
}
ANYWHERE = -1  # stands for a parameter when a pointer was made from an integer


def parameter_uses(module: Module) -> dict[int, Use]:
    """How the kernel may use the memory behind each of its parameters."""
    sources: dict[str, list[str]] = defaultdict(list)
    for op in module.ops:
        for name, source in _flows(op, module):
            sources[name].append(source)
    for function in module.functions.values():
        for name in (name for block in function.blocks[1:] for name in block.arguments):
            sources[name].append("anywhere")

    roots = {name: index for index, name in enumerate(module.entry.blocks[0].arguments)} | {"anywhere": ANYWHERE}
    uses: dict[int, Use] = defaultdict(lambda: Use.NONE)
    for op in (op for op in module.ops if op.name in USES):
        seen, pending = set(), [op.operands[0]]
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                pending += sources[name]
        for name in seen & roots.keys():
            uses[roots[name]] |= USES[op.name]
    return uses


def _flows(op: Operation, module: Module) -> Iterator[tuple[str, str]]:
    """Pairs of a value and another that it may take a pointer from."""
    if op.name in ("scf.for", "scf.if", "scf.while"):
        blocks = [region[0] for region in op.regions]
        ends = [block.ops[-1] for block in blocks if block.ops and block.ops[-1].name in ("scf.yield", "scf.condition")]
        # What is carried comes last in each of these lists, after any bounds, index or condition.
        for names in (op.results, *(block.arguments for block in blocks)):
            for carrier in (op, *ends):
                yield from zip(reversed(names), reversed(carrier.operands), strict=False)
    elif op.name in ("tt.int_to_ptr", "tt.call"):
        yield from ((name, "anywhere") for name in op.results)
        if op.name == "tt.call":
            yield from zip(module.functions[op.symbol or ""].blocks[0].arguments, op.operands, strict=True)
    elif op.name == "tt.make_tensor_descriptor" or (
        op.name not in USES and any(kind.pointer or kind.descriptor for kind in op.types)
    ):
        yield from ((name, source) for name in op.results for source in op.operands)
