"""The arithmetic that only makes the floats which a kernel stores, and so has no say in where it goes."""

from triton_mutate.ir.dataflow import Dataflow
from triton_mutate.ir.module import Module, Operation

_PURE = tuple(
    """
    arith. math. tt.dot tt.fp_to_fp tt.clampf tt.precise_ tt.extern_elementwise tt.splat tt.broadcast tt.expand_dims
    tt.trans tt.reshape tt.reduce tt.scan
    """.split()
)
_PLAIN_COMBINERS = frozenset("arith.addf arith.mulf arith.maxnumf arith.minnumf arith.maximumf arith.minimumf".split())
# These matter only if what takes their values does.
_PASSING = frozenset("arith.cmpf scf.yield tt.reduce.return tt.scan.return".split())


def payload_ops(module: Module) -> frozenset[Operation]:
    """The ops on floats that no address, mask, integer, branch or assertion depends on, except through memory."""
    candidates = set(filter(_makes_floats, module.ops))
    flow = Dataflow(module)
    deciding = [
        source
        for op in module.ops
        if op not in candidates and op.name not in _PASSING
        for position, source in enumerate(flow.sources(op))
        if (op.name, position) != ("tt.store", 1)
    ]
    return frozenset(candidates - flow.behind(deciding))


def _makes_floats(op: Operation) -> bool:
    if not op.name.startswith(_PURE) or op.name in _PASSING or len(op.results) != 1 or not op.types:
        return False
    combiner = [inner.name for region in op.regions for block in region for inner in block.ops[:-1]]
    is_plain = len(combiner) <= 1 and _PLAIN_COMBINERS.issuperset(combiner)
    return is_plain and op.types[-1].element.startswith(("f", "bf")) and not op.types[-1].pointer
