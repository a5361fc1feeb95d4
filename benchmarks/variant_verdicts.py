"""Whether a variant's grader agrees with its op's, on other answers than its seed.

    python benchmarks/variant_verdicts.py --op relu softmax_row --variants 2

Each answer is adapted to a variant by the passes that change the contract. The right ones are those in tests/repairs/.
The wrong ones are the op's mutants that its first cases miss, and any in files named `OP__*.py` that `--more` gives.
A disagreement is written out to be read: the passes may have broken a right answer, or mended a wrong one.
"""

import argparse
import contextlib
import itertools
import random
from collections import Counter
from pathlib import Path

from common import ROOT, table

from triton_mutate import api
from triton_mutate.grader.formats.candidate import header
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.grader.grade import Grader
from triton_mutate.mutator.variants.drawing import adapted, variants_of
from triton_mutate.mutator.variants.program import Inapplicable
from triton_mutate.seeds import Op, load_op, op_names


def answers(op: Op, pool: Path | None, more: Path | None) -> dict[str, tuple[str, str]]:
    """By name, each with the verdict that it has under the op itself."""
    found = {path.stem: (path.read_text(), "pass") for path in sorted((ROOT / "tests/repairs" / op.name).glob("*.py"))}
    for entry in read_manifest(pool).values() if pool else ():
        if entry.op == op.name and entry.task is api.Task.DEBUG and entry.evidence.cases_passed >= 3:
            found[f"{entry.fault}-{entry.id}"] = entry.source, "fail"
    for path in sorted(more.glob(f"{op.name}__*.py")) if more else ():
        if (text := path.read_text()).startswith("# expect: fail") and "task=recompile" not in text:
            found[path.stem] = text, "fail"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", nargs="+", default=op_names())
    parser.add_argument("--variants", type=int, default=1, help="for each answer")
    parser.add_argument("--pool", type=Path, help="the ops' plain exercises")
    parser.add_argument("--more", type=Path, help="a folder of wrong answers that begin with `# expect: fail`")
    parser.add_argument("--out", type=Path, default=Path("disagreements"))
    parser.add_argument("--seed", type=int, default=0)
    options, counts = parser.parse_args(), Counter[tuple[str, str]]()
    with Grader(api.Settings(api.Device.CPU)) as grader:
        for op in map(load_op, options.op):
            rng = random.Random(f"{options.seed} {op.name}")
            variants = variants_of(op, rng)
            for name, (source, expected) in answers(op, options.pool, options.more).items():
                made = []
                for variant in itertools.islice(variants, 8 * options.variants):
                    with contextlib.suppress(Inapplicable):
                        made.append((variant, adapted(source, op, variant.variation, rng, restyled=False)))
                for number, (variant, code) in enumerate(made[: options.variants]):
                    verdict = grader.grade(api.Candidate(code.encode(), variant, api.Task.DEBUG)).verdict
                    counts[expected, verdict.verdict] += 1
                    if verdict.verdict != expected:
                        options.out.mkdir(exist_ok=True)
                        path = options.out / f"{op.name}-{name}-{number}.py"
                        path.write_text(header(variant, api.Task.DEBUG) + code)
                        print(f"{path}: {verdict.verdict}, {verdict.message}; on {verdict.case}", flush=True)
    table(["Under the op", "Under a variant", "Answers"], [(*key, count) for key, count in sorted(counts.items())])


if __name__ == "__main__":
    main()
