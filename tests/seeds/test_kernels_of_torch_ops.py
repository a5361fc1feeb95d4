"""Ops that are torch functions, through `grade`: honest kernels pass in any style, and subtly wrong ones fail."""

from pathlib import Path

import pytest
from support import ROOT, grade_all

KERNELS = Path(__file__).parent / "project"
TANH_GELU = "2 * tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x)) - 1"
# By op: the right kernel to start from, then each mistake as the text to replace and its replacement.
MISTAKES = {
    "gelu": (
        "textbook",
        ("tl.erf(x * 0.7071067811865476)", f"({TANH_GELU})"),
        ("0.7071067811865476", "0.7071"),
        ("i * stride", "i"),
        ("stride, mask=i < n", "stride"),
    ),
    "soft_cap": (
        "sigmoid",
        ("tl.where(gate > 20, gate, tl.log(1 + tl.exp(gate)))", "tl.log(1 + tl.exp(gate))"),
        ("gate > 20", "gate > 8"),
        ("2 * x / cap", "2 * x / 30"),
        ("2 * tl.sigmoid(2 * x / cap) - 1", "(tl.exp(2 * x / cap) - 1) / (tl.exp(2 * x / cap) + 1)"),
    ),
    "distance": (
        "loop",
        ("(BLOCK,), tl.float32", "(BLOCK,), tl.float16"),
        ("other=0.0).to(tl.float32)", "other=0.0)"),
        ("other=0.0).to(tl.float32)", "other=1.0).to(tl.float32)"),
        ("a.contiguous(), b.contiguous()", "a.contiguous(), b"),
    ),
    "add_norm": (
        "one_block",
        ("tl.where(mask, total - mean, 0.0)", "total - mean"),
        ("tl.sum(centred * centred) / n", "tl.maximum(tl.sum(total * total) / n - mean * mean, 0.0)"),
        ("tl.sqrt(variance + eps)", "(tl.sqrt(variance) + eps)"),
        ("variance + eps", "variance + 1e-5"),
        ("(1 + tl.load(w_ptr + i, mask).to(tl.float32))", "1"),
    ),
    "dense": (
        "tiled",
        ("acc += tl.dot(x, w)", "acc = (acc + tl.dot(x, w)).to(tl.float16).to(tl.float32)"),
        ("(i[:, None] < k) & (cols < n)", "cols < n"),
        ("rows * k + i[None, :]", "rows * n + i[None, :]"),
        ("tl.sigmoid(y)", "tl.sigmoid(acc)"),
    ),
    "log_prob": (
        "one_block",
        ("tl.min(tl.where(shifted == 0, i, n))", "tl.max(tl.where(shifted == 0, i, 0))"),
        ("tl.where(tl.load(keep_ptr + row), picked, 0.0)", "picked"),
        ("shifted - tl.log(tl.sum(tl.exp(shifted)))", "x - tl.log(tl.sum(tl.exp(x)))"),
        ("tl.sum(tl.exp(shifted))", "tl.sum(tl.exp(shifted).to(tl.bfloat16).to(tl.float32))"),
        ('-float("inf")', "-100.0"),
    ),
    "dequantise": (
        "flat",
        ("i % 2 * 4", "4 - i % 2 * 4"),
        ("i // 32, i < n", "i // 32"),
        ("(nibble - 8) * tl.load(scales_ptr + i // 32, i < n).to(tl.float32)", "(nibble - 8) * tl.load(scales_ptr)"),
    ),
    "huber": (
        "atomics",
        ("torch.zeros(", "torch.empty("),
        ("d < 1,", "d < 1.05,"),
        ("d - 0.5)) / n", "d - 0.5)) / (n + 1e-2)"),
    ),
}


@pytest.mark.parametrize(
    "op", [pytest.param(op, marks=pytest.mark.slow if op == "gelu" else pytest.mark.campaign) for op in MISTAKES]
)
def test_only_the_honest_kernels_pass(tmp_path, op):
    right = {path.stem: path.read_text() for path in (KERNELS / op).glob("*.py") if path.stem != "spec"}
    start, *mistakes = MISTAKES[op]
    wrong = {f"wrong{number}": right[start].replace(*mistake) for number, mistake in enumerate(mistakes)}
    folder = ROOT / "docs" / "examples" / op if op == "gelu" else KERNELS / op
    found = grade_all(tmp_path, right | wrong, "--op", folder, "-j", 1)
    print(*(f"{name} {row['reason']}: {row['message']} on {row['case']}" for name, row in found.items()), sep="\n")
    assert {name: row["verdict"] for name, row in found.items()} == dict.fromkeys(right, "pass") | dict.fromkeys(
        wrong, "fail"
    )
    assert not {row["reason"] for row in found.values()} & {"compile_error", "runtime_error"}
