"""What each op and value depends on, through its operands and through the branches and loops around it."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence

from triton_mutate.ir.module import Block, Module, Operation

# An op, or a value with the block that defines it. Sibling regions reuse names, so a name alone will not do.
Node = Operation | tuple[Block, str]
_Scope = ChainMap[str, Node]


class Dataflow:
    """A branch or a loop depends only on what steers it. Each value that it carries is followed by itself."""

    def __init__(self, module: Module) -> None:
        self._sources: dict[Node, list[Node]] = defaultdict(list)
        for function in module.functions.values():
            scope = ChainMap(*map(_defined, function.blocks))
            branches: list[Node] = []
            for block in function.blocks:
                self._link([(block, name) for name in block.arguments], branches)
                self._read(block, scope, branches)
                branches = [*branches, *(op for op in block.ops[-1:] if op.successors)]

    def sources(self, op: Operation) -> list[Node]:
        """What an op depends on directly. Its operands come first, in their order."""
        return self._sources[op]

    def behind(self, nodes: Iterable[Node]) -> set[Node]:
        """These nodes, and all that they depend on."""
        seen: set[Node] = set()
        pending = list(nodes)
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += self._sources[node]
        return seen

    def _link(self, nodes: Iterable[Node], sources: Sequence[Node]) -> None:
        for node in nodes:
            self._sources[node] += sources

    def _carry(self, nodes: Sequence[Node], *carriers: Sequence[Node]) -> None:
        """What is carried comes last in each list, after any bounds, index or condition."""
        for carrier in carriers:
            for node, source in zip(reversed(nodes), reversed(carrier), strict=False):
                self._sources[node].append(source)

    def _read(self, block: Block, scope: _Scope, control: list[Node]) -> list[Node]:
        """Link a block's ops, and return the operands of the last."""
        operands: list[Node] = []
        for op in block.ops:
            operands = [scope[name] for name in op.operands if name in scope]
            results: list[Node] = [(block, name) for name in op.results]
            inner = [inside for region in op.regions for inside in region]
            ends = [self._read(inside, scope.new_child(_defined(inside)), [op]) for inside in inner]
            arguments: list[list[Node]] = [[(inside, name) for name in inside.arguments] for inside in inner]
            self._link(results, [op])
            if op.name == "scf.if":
                self._carry(results, *ends)
                steering = operands
            elif op.name == "scf.for":
                self._link(arguments[0][:1], [op])
                self._carry(arguments[0][1:], operands, ends[0])
                self._carry(results, arguments[0])
                steering = operands[:3]
            elif op.name == "scf.while":
                self._carry(arguments[0], operands, ends[1])
                self._carry(arguments[1], ends[0])
                self._carry(results, ends[0])
                steering = ends[0][:1]
            else:
                steering = [*operands, *(node for end in ends for node in end)]
            self._link([op], [*steering, *control])
        return operands


def _defined(block: Block) -> dict[str, Node]:
    return {name: (block, name) for name in (*block.arguments, *(name for op in block.ops for name in op.results))}
