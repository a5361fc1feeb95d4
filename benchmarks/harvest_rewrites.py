"""Grades right rewrites of harvested kernels, which must all pass.

    python benchmarks/harvest_rewrites.py OPS... [--count N] [--device cuda]

Each rewrite is right by construction, and rounds differently on purpose. One that compiles to the original's IR is not
counted. On a GPU, the rewrites are also timed against their originals.
"""

import argparse
import ast
import random
import statistics
from collections import Counter

from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.known_ops import find_ops
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.grader.verdict import Task

HELPERS = """
@triton.jit
def _positive(x):
    if x.dtype.is_floating():
        return tl.where(x > 0, x, tl.zeros_like(x))
    else:
        return x


@triton.jit
def _rest(x):
    if x.dtype.is_floating():
        return tl.where(x > 0, tl.zeros_like(x), x)
    else:
        return x != x


@triton.jit
def _every_other(a, first: tl.constexpr):
    return tl.where(tl.arange(0, a.shape[-1]) % 2 == first, a, tl.zeros_like(a))
"""


def parsed(text):
    return ast.parse(text, mode="eval").body


class OtherOrder(ast.NodeTransformer):
    """Sums add their positive and their negative terms apart, which cancel worst. Products add even and odd apart."""

    def visit_Call(self, node):
        self.generic_visit(node)
        name = ast.unparse(node.func)
        if name not in ("tl.sum", "tl.cumsum", "tl.dot") or not node.args:
            return node
        first, *rest = map(ast.unparse, node.args)
        named = [ast.unparse(keyword) for keyword in node.keywords]
        if name != "tl.dot":
            parts = (f"{name}({', '.join([f'{part}({first})', *rest, *named])})" for part in ("_positive", "_rest"))
            return parsed(" + ".join(parts))
        if len(rest) > 2 or not rest:
            return node
        odd = f"tl.dot({', '.join([f'_every_other({first}, 1)', *rest, *named])})"
        others = [keyword for keyword in named if not keyword.startswith("acc=")]
        return parsed(f"tl.dot({', '.join([f'_every_other({first}, 0)', rest[0], odd, *others])})")


class OtherLoops(ast.NodeTransformer):
    """A loop that only adds to totals runs backwards. Any other counts its trips, and works its index out."""

    def visit_For(self, node):
        self.generic_visit(node)
        if not isinstance(node.iter, ast.Call) or ast.unparse(node.iter.func) not in ("range", "tl.range"):
            return node
        bounds = [f"({ast.unparse(argument)})" for argument in node.iter.args]
        start, end, step = ["0", *bounds, "1"] if len(bounds) == 1 else [*bounds, "1"][:3]
        if (
            ast.unparse(node.target) == "_"
            or "-" in step
            or len(bounds) > 3
            or any(keyword.arg == "step" for keyword in node.iter.keywords)
        ):
            return node
        trip, trips = f"_trip{node.lineno}", f"_trips{node.lineno}"
        index = f"{trips} - 1 - {trip}" if only_adds(node) else trip
        counted, loop = ast.parse(
            f"{trips} = ({end} - {start} + {step} - 1) // {step}\n"
            f"for {trip} in range({trips}):\n"
            f"    {ast.unparse(node.target)} = {start} + ({index}) * {step}"
        ).body
        loop.body += node.body
        return [counted, loop]


def only_adds(loop):
    """Whether all that its trips share is totals, which it adds to and never reads."""
    if any(isinstance(node, ast.Expr | ast.If | ast.For) for statement in loop.body for node in ast.walk(statement)):
        return False
    totals, made, read = set(), set(), set()
    for statement in loop.body:
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        read |= {node.id for node in names if isinstance(node.ctx, ast.Load)} - made
        stored = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        if isinstance(statement, ast.AugAssign) and not stored <= made:
            if not isinstance(statement.op, ast.Add):
                return False
            totals |= stored
        else:
            made |= stored
    return bool(totals) and read.isdisjoint(totals | made) and totals.isdisjoint(made)


REWRITES = {"another order": OtherOrder, "other loops": OtherLoops}


def rewritten(source, rewrite):
    tree = ast.parse(source)
    before, after = ast.unparse(tree), ast.unparse(rewrite().visit(tree))
    return f"{after}\n\n{HELPERS}".encode() if after != before else None


def fingerprint(grader, source, op):
    with grader.recording_of_harvested(source, op, 60) as recording:
        return recording.executable(recording.launch(op.spec.launches[0])).module.fingerprint


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ops", nargs="+")
    parser.add_argument("--count", type=int, default=30, help="of ops, with the libraries taking turns")
    parser.add_argument("--device", type=Device, default=Device.CPU)
    parser.add_argument("--trusted", action="store_true")
    options = parser.parse_args()
    ops, turns = find_ops(options.ops), Counter()
    ops = [op for op in ops if any(rewritten(op.source, rewrite) for rewrite in REWRITES.values())]
    ops = [op for op in ops if "_kernel_rank_" not in op.name]  # FlagGems generates those, all with one loop
    random.Random(0).shuffle(ops)
    ranks = {op: (turns.update([op.family]), turns[op.family])[1] for op in ops}
    outcomes, done, ratios = Counter(), set(), []
    with Grader(Settings(options.device, trusted=options.trusted)) as grader:
        for op in sorted(ops, key=ranks.get):
            if len(done) == options.count:
                break
            for name, rewrite in REWRITES.items():
                if source := rewritten(op.source, rewrite):
                    verdict = grader.grade(Candidate(source, op, Task.DEBUG)).verdict
                    outcome = "right" if verdict.correct else verdict.reason or verdict.verdict
                    if verdict.correct and fingerprint(grader, source, op) == fingerprint(
                        grader, op.source.encode(), op
                    ):
                        continue
                    done |= {op.name} if outcome != "compile_error" else set()
                    outcomes[name, str(outcome)] += 1
                    ratios += [verdict.speed.ratio] if verdict.speed else []
                    if not verdict.correct or verdict.speed:
                        print(f"{op.name}, {name}: {outcome}: {verdict.message[:250]}; {(verdict.case or '')[:20]}")
    print(f"{len(done)} ops:", dict(outcomes))
    if ratios:
        print(f"{len(ratios)} were timed, at a median of {statistics.median(ratios):.2f}× the original's time")


if __name__ == "__main__":
    main()
