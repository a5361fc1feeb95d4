"""A variant's reference, cases and wording follow from its variation, and its seed is tidy. Nothing is graded here."""

import ast
import itertools
import pickle
import random
import re

import msgspec
import numpy as np
import pytest
from support import REPAIRS

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.checks.lazy_memory import LazyTensor
from triton_mutate.grader.formats.candidate import header, read_candidate
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.datasets.answers import answer_digest
from triton_mutate.mutator.datasets.edits import differences
from triton_mutate.mutator.variants import printing
from triton_mutate.mutator.variants.drawing import variants_of
from triton_mutate.search.drawing import input_views
from triton_mutate.seeds import load_op
from triton_mutate.seeds.variants.traits import some_arguments
from triton_mutate.seeds.variants.variation import Action, Input, Step, Variation
from triton_mutate.seeds.variants.varied_op import varied

OPS = ["relu", "softmax_row", "argmax_row", "rgb_to_grey", "matmul_int8", "topk", "conv2d"]


@pytest.fixture(scope="module", params=OPS)
def variants(request):
    return list(itertools.islice(variants_of(load_op(request.param), random.Random(0)), 4))


class Array(np.ndarray):
    """With the two methods of torch that a contract uses."""

    def permute(self, *axes):
        return self.transpose(axes)

    def to(self, dtype):
        return self


def by_the_written_contract(variant, arguments):
    """Runs the lines of the contract that a learner reads."""
    own = variant.base.spec

    def function(**named):
        results = [
            result.value.view(Array)
            for result in own.expected(own.cases(16)[0], [v if np.isscalar(v) else np.array(v) for v in named.values()])
        ]
        return results if len(results) > 1 else results[0]

    names = {own.launcher.removeprefix("launch_"): function, "where": lambda *parts: np.where(*parts).view(Array)}
    names |= dict.fromkeys(("float32", "float16", "bfloat16", "int32", "int64"))
    names["round_to_fp16"] = lambda x: x.astype(np.float16).astype(np.float64)
    signature, body = variant.spec.contract.split("\n\n")[1:3]
    exec(f"def {signature.split('`')[1]}:\n{body}", names)
    found = names[variant.spec.launcher](*(v if np.isscalar(v) else v.view(Array) for v in arguments))
    return found if isinstance(found, tuple) else (found,)


def test_the_reference_is_what_the_contract_says_whole_and_by_lines(variants):
    for variant in variants:
        case = variant.spec.cases(16)[0]
        case = case.changed(
            {name: 0.3 for name, value in case.settings.items() if value == 0.0 and "step" in str(name)}
        )
        arguments = [*some_arguments(case).values()]
        expected = variant.spec.expected(case, arguments)
        for result, written in zip(expected, by_the_written_contract(variant, arguments), strict=True):
            np.testing.assert_allclose(result.value, np.asarray(written), rtol=1e-12, atol=1e-12)
        if parts := variant.spec.partial_reference:
            tensors = zip(case.tensors.items(), input_views(case), strict=True)
            lazy = {name: LazyTensor(tensor, view, np.random.default_rng(0)) for (name, tensor), view in tensors}
            arguments = [*(case.arguments | {name: tensor[()] for name, tensor in lazy.items()}).values()]
            expected, arguments = variant.spec.expected(case, arguments), [*(case.arguments | lazy).values()]
            shape = parts.shape(*arguments)
            index = (*(size - 1 for size in shape[:-1]), np.arange(1, shape[-1], 2))
            assert shape == expected[0].value.shape
            np.testing.assert_allclose(
                parts.line(index, *arguments).value, expected[0].value[index], rtol=1e-9, atol=1e-9
            )


def test_seeds_are_tidy_differ_and_travel_as_data(variants, tmp_path):
    assert len({answer_digest(variant.source) for variant in variants}) == len(variants)
    for variant in variants:
        assert max(map(len, variant.source.splitlines())) <= 120
        assert all(re.search(rf"\b{name}\b", variant.spec.contract) for name in variant.variation.parameters)
        assert pickle.loads(pickle.dumps(variant)).source == variant.source
        (tmp_path / "fix.py").write_text("\ufeff" + header(variant, Task.DEBUG).replace("\n", "\r\n"))
        assert read_candidate(tmp_path / "fix.py").op.spec.contract == variant.spec.contract


def test_the_op_gets_the_values_that_its_case_was_made_for():
    op = load_op("softmax_row")
    variant = varied(op, Variation(1, "f", ("z",), (Input("z", (1, 0), negated=True),)))
    for own, case in zip(op.spec.cases(16)[:20], variant.spec.cases(16), strict=False):
        if 0 not in own.tensors["x"].strides:
            np.testing.assert_array_equal(some_arguments(own)["x"], -some_arguments(case)["z"].T)


def test_a_shift_leaves_every_case_as_sharp_as_it_was():
    op = load_op("row_sum")
    variant = varied(op, Variation(1, "f", ("x", "b"), (Input("x"),), (Step(Action.SHIFT, argument="b"),)))
    unshifted = [str(case) for case in variant.spec.cases(16) if not case.arguments["b"]]
    assert unshifted == [f"{case}, b=0.0" for case in op.spec.cases(16)]
    assert not variant.spec.cases(16)[-1].changed(variant.spec.sharp).arguments["b"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 2}, "upgrade"),
        ({"launcher": "f()"}, "matching regex"),
        ({"flipped": True}, "unknown field"),
        ({"parameters": ["y"]}, "not the op's"),
        ({"inputs": [{"name": "x", "axes": [1, 0]}]}, "cannot be changed so"),
        ({"steps": [{"action": "shift", "constant": 1000}]}, "cannot take its steps"),
        ({"steps": [{"action": "scale"}]}, "cannot take its steps"),
        ({"dtype": "int32"}, "cannot have its dtype"),
    ],
)
def test_a_header_with_a_bad_variation_is_refused(tmp_path, change, complaint):
    variation = {"version": 1, "launcher": "f", "parameters": ["x"], "inputs": [{"name": "x"}]} | change
    (tmp_path / "fix.py").write_bytes(
        b"# triton-mutate: op=relu task=debug variation=" + msgspec.json.encode(variation)
    )
    with pytest.raises(UsageError, match=complaint):
        read_candidate(tmp_path / "fix.py")


def test_printing_keeps_the_code_and_its_comments():
    for source in [*(load_op(name).source for name in OPS), *(path.read_text() for path in REPAIRS[::4])]:
        printed = printing.unparse(printing.parse(source))
        assert ",](" not in printed
        assert ast.dump(ast.parse(printed)) == ast.dump(ast.parse(source))
        assert re.findall(r"^ *# .*", printed, re.MULTILINE) == re.findall(r"^ *# .*", source, re.MULTILINE)


def test_names_and_comments_make_no_new_answer():
    seed = load_op("relu").source
    assert answer_digest(seed) == answer_digest(
        seed.replace("offsets", "at").replace("BLOCK_SIZE", "B").replace("Each", "")
    )
    assert answer_digest(seed) != answer_digest(seed.replace("0.0", "0.5"))


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("y = f(p + i, m=m)", "y = f(p + i * s, m=m)", "on line 1, `i` should be `i * s`"),
        ("y = g(x < 0, x, x)", "y = g(x < 0, x * a, x)", "on line 1, `g(x < 0, x, x)` should be `g(x < 0, x * a, x)`"),
        ("y = tl.load(p)", "y = tl.load(p, mask=m)", "on line 1, the call of `tl.load` needs `mask=m`"),
        ("k(a, m, n)", "k(a, n, m)", "on line 1, the arguments `m` and `n` should change places"),
        ("r = f(0)", "r = f(0).to(t)", "on line 1, `f(0)` should be `f(0).to(t)`"),
        ("a = 1\nb = 2", "a = 1\na += 1\nb = 2", "`a += 1` is missing after line 1"),
    ],
)
def test_an_edit_is_put_in_words_that_say_where_it_is(before, after, words):
    assert [found.words for found in differences(before, after)] == [words]
