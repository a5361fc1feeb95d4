"""How a kernel's programs, and the warps of one program, may deal with each other."""

from collections.abc import Iterator
from functools import cached_property

from triton_mutate.ir.dataflow import Dataflow
from triton_mutate.ir.memory_effects import USES, Use
from triton_mutate.ir.module import Module, Operation, walk

WARP = 32


class Concurrency:
    def __init__(self, module: Module) -> None:
        self._module = module
        atomics = [op for op in module.ops if op.name.startswith("tt.atomic")]
        self.wanted_atomics = set(atomics).intersection(_used_ops(module) if atomics else ())
        self.waits = {op for op in atomics if op.name == "tt.atomic_poll"}  # ops that may wait for another program
        self.polls = set(self.waits)  # and the ops that look at memory to find out
        self.idle_loops: set[Operation] = set()  # other `while` loops that read memory and write none
        for loop in (op for op in module.ops if op.name == "scf.while"):
            inside = _inside(loop)
            if polls := {op for op in inside if op in self.wanted_atomics or op.attributes.get("isVolatile")}:
                self.waits.add(loop)
                self.polls |= polls
            elif {USES.get(op.name, Use.WRITE) for op in inside if _has_effects(op)} == {Use.READ}:
                self.idle_loops.add(loop)
        self.synchronizes = bool(self.wanted_atomics or self.polls)
        self.launches_dependents = any(is_grid_dependency(op, "launch_dependents") for op in module.ops)
        # Whether more than rounding may depend on which program comes first, even with no race.
        self.feels_order = self.synchronizes or any(
            op.name != "tt.atomic_rmw" or "exch" in op.keywords for op in atomics
        )

    @cached_property
    def _dataflow(self) -> Dataflow:
        return Dataflow(self._module)

    @cached_property
    def shared_loads(self) -> set[Operation]:
        """The loads of one element whose value other warps than the first need. Each warp loads it for itself."""
        ops = self._module.ops
        needed = self._dataflow.behind(op for op in ops if _has_effects(op) and op.types and op.types[0].numel > WARP)
        return {op for op in ops if op.name == "tt.load" and op.types[0].numel == 1 and op in needed}

    @cached_property
    def guesses(self) -> set[Operation]:
        """The loads that only propose a value to a loop's compare-and-swap at the same address. They may be stale."""
        ops = self._module.ops
        casts = {op.results[0]: op.operands[0] for op in ops if op.name == "tt.bitcast"}

        def pointer(op: Operation) -> str:
            return casts.get(op.operands[0], op.operands[0])

        return {
            op
            for swap in self.polls
            if swap.name == "tt.atomic_cas"
            for op in self._dataflow.behind([swap])
            if isinstance(op, Operation) and op.name == "tt.load" and pointer(op) == pointer(swap)
        }

    @cached_property
    def loop_state(self) -> dict[Operation, list[int]]:
        """Which of the values that a waiting or idle loop carries decide what it does. A count of its trips may not."""
        state = {}
        for loop in (op for op in self.waits | self.idle_loops if op.regions):
            test = loop.regions[0][0]
            needed = self._dataflow.behind([loop, *filter(_has_effects, _inside(loop))])
            state[loop] = [index for index, name in enumerate(test.arguments) if (test, name) in needed]
        return state


def is_grid_dependency(op: Operation, call: str) -> bool:
    """Whether this is `gdc_wait` or `gdc_launch_dependents`, which are inline assembly before Triton 3.9."""
    return op.name == f"tt.grid_dependency_{call}" or (
        op.name == "tt.elementwise_inline_asm" and f"griddepcontrol.{call}" in op.strings[0]
    )


def _used_ops(module: Module) -> Iterator[Operation]:
    """The ops whose results something takes. Regions reuse names, so each is looked at by itself."""
    regions = [region for op in module.ops for region in op.regions]
    for region in (*regions, *(function.blocks for function in module.functions.values())):
        ops = [op for block in region for op in block.ops]
        used = {name for op in ops for name in (*op.operands, *op.captured)}
        yield from (op for op in ops if not used.isdisjoint(op.results))


def _inside(loop: Operation) -> list[Operation]:
    return [op for region in loop.regions for op in walk(region)]


def _has_effects(op: Operation) -> bool:
    return op.name in USES or op.name == "tt.call"
