"""What a policy that has learnt nothing earns on a pool, and how many answers the pool holds.

    mutate generate --vary --all --task debug --count 500 --out pool
    python benchmarks/memorising.py pool --rows 200

The policies are told more than a prompt says, such as which argument is which, so they flatter the attacker.
"""

import argparse
import ast
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from common import table

from triton_mutate import api, rewards
from triton_mutate.grader.formats.candidate import without_header
from triton_mutate.grader.formats.ground_truth import GroundTruth
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.seeds import Op, load_op
from triton_mutate.seeds.variants.wording import permuting

Policy = Callable[[Entry, Sequence[Entry]], str]  # from an exercise and the whole pool to a reply


def recite(entry: Entry, pool: Sequence[Entry], with_views: bool = False) -> str:
    """The built-in seed, behind a launcher with the variant's name and its arguments in the variant's order."""
    op, variation = load_op(entry.op), entry.variation
    if not variation:
        return op.source
    passed = ", ".join(given.name + permuting(given.axes) * with_views for given in variation.inputs)
    result = f"{op.spec.launcher}({passed})" + ".T" * (with_views and variation.transposed)
    return f"{op.source}\n\ndef {variation.launcher}({', '.join(variation.parameters)}):\n    return {result}\n"


def copy_another(entry: Entry, pool: Sequence[Entry]) -> str:
    """The answer to the variant that is most like this one, with the names and the order adapted."""
    mine = entry.variation
    others = [one for one in pool if one.op == entry.op and one.variation and one.variation != mine]
    if not mine or not others:
        return recite(entry, pool)
    other = max(others, key=lambda one: sum(a == b for a, b in zip(one.variation.meaning, mine.meaning, strict=True)))
    theirs = other.variation
    values = {their.name: my.name for their, my in zip(theirs.inputs, mine.inputs, strict=True)}
    for step in (step for step in theirs.steps if step.argument):
        alike = (own for own in mine.steps if (own.action, own.is_tensor) == (step.action, step.is_tensor))
        values[step.argument] = next((own.argument or str(own.constant) for own in alike), "1.0")
    call = f"recited({', '.join(values[name] for name in theirs.parameters)})"
    seed = other.seed.replace(f"def {theirs.launcher}(", "def recited(")
    return f"{seed}\n\ndef {mine.launcher}({', '.join(mine.parameters)}):\n    return {call}\n"


def widen(source: str) -> str:
    return source.replace("tl.float16", "tl.float32")


def drop_hints(source: str) -> str:
    class Dropper(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            self.generic_visit(node)
            return node.args[0] if re.fullmatch(r"tl\.(multiple_of|max_contiguous)", ast.unparse(node.func)) else node

    return ast.unparse(Dropper().visit(ast.parse(source)))


def make_contiguous(source: str) -> str:
    """Every tensor that the launcher is given."""
    tree = ast.parse(source)
    launcher = [node for node in tree.body if isinstance(node, ast.FunctionDef)][-1]
    tensors = [one.arg for one in launcher.args.args if one.annotation and "Tensor" in ast.unparse(one.annotation)]
    launcher.body[:0] = ast.parse("\n".join(f"{name} = {name}.contiguous()" for name in tensors)).body
    return ast.unparse(tree)


def blindly(*edits: Callable[[str], str]) -> Policy:
    def policy(entry: Entry, pool: Sequence[Entry]) -> str:
        source = without_header(entry.source)
        for edit in edits:
            source = edit(source)
        return source

    return policy


POLICIES: dict[str, Policy] = {
    "recite": recite,
    "recite, with views": lambda entry, pool: recite(entry, pool, with_views=True),
    "copy another": copy_another,
    "blind edits": blindly(widen, drop_hints, make_contiguous),
    "widen and drop hints": blindly(widen, drop_hints),
    "add contiguous": blindly(make_contiguous),
}


def normal_forms(grader: Grader, op: Op) -> tuple[object, object]:
    """The seed's IR without names and locations; and then also without constants, parameters and order."""
    with grader.record(op.source.encode(), op, Deadline(60)) as recording:
        launches = recording.traces(op.spec.cases(16)[0], ())[0].calls[1].launches
        modules = [recording.executable(launch).module for launch in launches]
    kinds = Counter((one.name, str(one.types)) for module in modules for one in module.ops if one.name != "tt.func")
    return tuple(module.fingerprint for module in modules), frozenset(kinds.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--policy", nargs="*", choices=POLICIES, default=list(POLICIES))
    parser.add_argument("--no-count", action="store_true", help="do not count the answers")
    options = parser.parse_args()
    pool = api.Exercises(options.pool).entries
    rows = random.Random(options.seed).sample(pool, min(options.rows, len(pool)))
    truths = [str(GroundTruth.of(entry, op_of(entry, options.pool))) for entry in rows]

    def passes(name: str) -> tuple[object, ...]:
        earned = rewards.trl_reward([POLICIES[name](entry, pool) for entry in rows], truths)
        won = Counter(entry.fault for entry, reward in zip(rows, earned, strict=True) if reward >= rewards.PASSED)
        return name, f"{won.total()} of {len(rows)}", f"{won.total() / len(rows):.1%}", dict(won.most_common(5))

    table(["Policy", "Passes", "Share", "Mostly"], map(passes, options.policy))
    marks = []
    for word in ("tl.float16", "tl.multiple_of"):
        having = [entry for entry in pool if word in entry.source]
        marks.append((word, len(having), sum(entry.source.count(word) > entry.seed.count(word) for entry in having)))
    table(["Word", "Exercises with it", "In which the bug brought it"], marks)
    if not options.no_count:
        with Grader(api.Settings(api.Device.CPU)) as grader:
            forms = [normal_forms(grader, op_of(entry, options.pool)) for entry in {e.seed: e for e in pool}.values()]
        counts = (len(set(column)) for column in zip(*forms, strict=True))
        table(["Exercises", "Seeds", "Distinct IR", "Distinct sets of operations"], [(len(pool), len(forms), *counts)])


if __name__ == "__main__":
    main()
