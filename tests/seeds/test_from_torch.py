"""What is worked out from a torch function: its tolerance, its sizes and its values; and the commands on such an op."""

import json
import shutil

import numpy as np
import pytest
import scipy.special
import torch
from functions import FUNCTIONS
from support import ROOT, generate, read_jsonl, run
from torch import randn

from triton_mutate.grader.checks.comparison import Reference
from triton_mutate.grader.verdict import Failure
from triton_mutate.seeds import Expected, Spec, Uniform
from triton_mutate.seeds.pytorch import from_torch
from triton_mutate.seeds.pytorch.tracking import bounded_outputs, outputs_of


def spec_of(name, **options):
    function, example = FUNCTIONS[name]
    return from_torch(function, lambda: example(torch.float32), **options)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_tolerance_holds_torch_in_fp32_and_little_more(name):
    function, example = FUNCTIONS[name]
    torch.manual_seed(0)
    arguments = example(torch.float32)
    for (dtype, exact), got in zip(bounded_outputs(function, arguments), outputs_of(function(*arguments)), strict=True):
        assert dtype == got.dtype
        assert ((got.double() == exact.value) | ((got.double() - exact.value).abs() <= exact.error)).all()
        assert exact.error.median() <= 1e-3 * exact.value.double().nan_to_num(0, 0, 0).abs().mean()


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("rotary", ["`x` is float32 of shape (M, N, 2 * K)", "`cos` is float32 of shape (M, K)"]),
        ("convolution", ["`weight` is float32 of shape (P, N, 3, 3)"]),
        ("losses", ["`targets` is int64 of shape (M), with values from 0 to N - 1, or -100."]),
        ("masked_mean", ["`lengths` is int64 of shape (M), with values from 1 to N."]),
        ("entropy", ["`p` is float32 of shape (M, N), with values from", "`x` is float32 of shape (M, N), with any"]),
        ("recurrence", ["N is from 1 to 256"]),
    ],
)
def test_the_contract_says_what_was_worked_out(name, lines):
    spec = spec_of(name)
    assert [line for line in lines if line not in spec.contract] == []
    assert all(map(spec.domain.contains, [*spec.cases(64), *spec.limits, *spec.timing, *spec.sweep]))


def test_a_square_example_does_not_tie_its_sizes():
    def product(a, b):
        return a @ b

    assert from_torch(product, lambda: randn(2, 64, 64).unbind()).cases(16)[0].sizes == (37, 21, 13)


def test_no_case_has_thousands_of_heads_and_one_is_long():
    def attention(q, k, v):
        return (q @ k.mT).softmax(-1) @ v

    cases = from_torch(attention, lambda: randn(3, 2, 8, 96, 16).unbind(), sizes={("q", -1): [16]}).cases(128)
    assert max(case.sizes[0] * case.sizes[1] for case in cases) < 2000 < max(case.sizes[2] for case in cases)


def test_stated_sizes_and_values_are_kept():
    spec = spec_of("rotary", sizes={("x", -1): (64, 128), ("x", 1): 16}, values={"cos": Uniform(-1, 1)})
    assert "N is from 1 to 16; K is 32 or 64" in spec.contract
    drawn = [spec.domain.draw(np.random.default_rng(seed), 2**16).tensors for seed in range(12)]
    assert {(case["x"].shape[2], case["cos"].values) for case in drawn} == {(n, Uniform(-1, 1)) for n in (64, 128)}


def test_ties_and_infinities():
    def ranked(x):
        return *x.topk(2), x.argmax(), x.log()

    values, places, first, logs = (
        Reference(Expected(found.value.numpy(), found.error.numpy()), str(dtype).removeprefix("torch."))
        for dtype, found in bounded_outputs(ranked, [torch.tensor([1.0, 0.0, 1.0, -1.0])])
    )
    places.check("either order", np.array([2, 0]))
    logs.check("NaN is open", np.float32([0, -np.inf, 0, np.nan]))
    for reference, wrong in ((values, np.float32([1, 0])), (first, np.array(2)), (logs, np.float32([0, -1e30, 0, 0]))):
        with pytest.raises(Failure):
            reference.check("the output", wrong)


def in_place(x):
    return x.mul_(2)


def spectrum(x):
    return torch.fft.rfft(x).abs()


def noisy(x):
    return torch.nn.functional.dropout(x, 0.5)


def positives(x):
    return x[x > 0]


def undefined(x):
    return (-1 - x * x).sqrt()


@pytest.mark.parametrize(
    ("function", "example", "message"),
    [
        (in_place, lambda: randn(9), "changes an input"),
        (spectrum, lambda: randn(9), "no tolerance can be derived"),
        (noisy, lambda: randn(9), "no tolerance can be derived"),
        (positives, lambda: randn(9), "no size or branch may depend on their values"),
        (undefined, lambda: randn(9), "most of output 0 is NaN"),
        (undefined, randn(9), "as a function"),
        (undefined, lambda: (randn(9), 2), "example 1: too many"),
        (undefined, lambda: [None], "tensors or numbers"),
        (torch.relu, lambda: randn(9), "with `def`"),
    ],
)
def test_what_cannot_be_judged_is_refused(function, example, message):
    with pytest.raises(ValueError, match=message):
        from_torch(function, example)


def test_a_slack_that_is_left_out_is_measured():
    def gelu(x):
        return 0.5 * x * (1 + scipy.special.erf(x * 0.5**0.5))

    def judge(reference, x):
        spec = Spec("launch", "", lambda x: Expected(reference(x)), lambda tile: [], [])
        return Reference(spec.expected(None, [x.astype(np.float64)])[0], "float32")

    for count in (1, 37, 5000):
        x = np.random.default_rng(count).standard_normal(count, np.float32) * 3
        judge(gelu, x).check("the output", x / 2 + x / 2 * torch.tensor(x / 2**0.5).erf().numpy())
    with pytest.raises(Failure):
        judge(gelu, x).check("the output", torch.nn.functional.gelu(torch.tensor(x), approximate="tanh").numpy())
    assert (judge(lambda x: x * 3, x).allowed < 2.0**-22 * abs(x * 3)).all()


@pytest.mark.slow
def test_an_op_with_no_seed_gives_a_kernel_to_write(tmp_path):
    op, pool = shutil.copytree(ROOT / "docs" / "examples" / "gelu", tmp_path / "gelu"), tmp_path / "pool"
    refused = run("mutate", "generate", "--op", op, "--out", pool)
    assert (refused.returncode, "has no kernel.py" in refused.stderr) == (2, True)
    (exercise,) = generate(pool, "--op", op, "--task", "write", "-j", 1)
    assert "functional.gelu(x)" in (pool / exercise["id"] / "README.md").read_text()
    shutil.copy(ROOT / "tests" / "seeds" / "project" / "gelu" / "textbook.py", exercise["path"])
    verdict = json.loads(run("grade", exercise["path"], "--json").stdout)
    assert (verdict["verdict"], verdict["task"], "no kernel.py" in verdict["message"]) == ("pass", "write", True)
    assert (
        run("mutate", "export", "--exercises", pool, "--format", "trl", "--out", tmp_path / "rows.jsonl").returncode
        == 0
    )
    assert [row["op"] for row in read_jsonl(tmp_path / "rows.jsonl")] == ["gelu"]
