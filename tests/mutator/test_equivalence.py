"""The proofs that a mutant is the same for every input, and the edits that must have none."""

import pytest

from triton_mutate.mutator.examples import complete
from triton_mutate.mutator.syntax.equivalence import Prover
from triton_mutate.mutator.syntax.text import Edit

KERNEL = complete("""
    row = tl.program_id(0).to(tl.int64)
    if PACKED:
        start, end = tl.load(starts + row).to(tl.int64), tl.load(starts + row + 1).to(tl.int64)
        length = end - start
    else:
        start, end = row * m, row * m + m
        length = m
    cols = tl.arange(0, BLOCK)
    mask = cols < n
    total = tl.zeros([BLOCK], dtype=tl.float32)
    peak = 0.0
    for step in range(length):
        x = tl.load(x_ptr + (start + step) * n + cols, mask=mask, other=0.5).to(tl.float32)
        y = tl.load(y_ptr + cols, mask=mask, other=0.25).to(tl.float32)
        z = tl.load(z_ptr + cols, mask=cols < step, other=0.75)
        total += x + z * 1
        peak += tl.sum(y * y)
        total += x
        tl.store(z_ptr + n + cols, total, mask=cols < step)
    rows = tl.arange(0, TILE)
    tile = tl.load(t_ptr + rows[:, None] * n + cols[None, :], mask=mask[None, :], other=2.0)
    edge = tl.load(e_ptr + rows[:, None] * n + cols[None, :], mask=rows[:, None] < m, other=3.0)
    w = tl.load(w_ptr + cols, mask=mask, other=4.0)
    tl.store(out_ptr + cols, tl.where(mask, w * peak, 0) + tl.sum(tile * w[None, :] + edge, axis=0), mask=mask)
    a = tl.load(a_ptr + cols, mask=mask, other=0.0).to(tl.float32)
    b = tl.load(b_ptr + cols, mask=mask, other=0).to(tl.float32)
    c = tl.load(c_ptr + cols, mask=mask, other=0.00).to(tl.float32)
    d = tl.load(d_ptr + cols, mask=cols < m, other=0.000).to(tl.float32)
    tl.store(out_ptr, tl.sum(a * b) + tl.sum(tl.log(c) * b) + tl.sum(d * b))
    low = tl.load(low_ptr + cols, mask=mask, other=-float("inf")).to(tl.float32)
    whole = tl.load(whole_ptr + cols, mask=mask, other=-9).to(tl.float32)
    if NEGATED:
        low = -low
    tl.store(out_ptr + cols, tl.exp(low - tl.max(low, axis=0)) + tl.exp(whole - tl.max(whole, axis=0)))
    if PACKED:
        first = tl.load(firsts).to(tl.int64)
        width = tl.load(widths).to(tl.int64)
    else:
        first = tl.load(others).to(tl.int64)
        width = m
    tl.store(out_ptr + (first + width) * n, 0)
    unused = tl.helper(n + 1)
""")


@pytest.mark.parametrize(
    ("old", "new", "is_equivalent"),
    [
        ("row * m + m", "row * m - n", True),  # never read
        ("row + 1).to(tl.int64)", "row + 1)", True),  # the other operand widens it
        ("other=2.0", "other=1.0", True),  # its columns are not stored
        ("other=4.0", "other=1.0", True),
        ("tl.where(mask, w * peak, 0)", "w * peak", True),
        ("other=0.0)", "other=1.0)", True),  # the other factor is zero there
        ('"inf")).to(tl.float32)', '"inf"))', True),  # `tl.max` widens floats
        ("firsts).to(tl.int64)", "firsts)", True),  # in its own specialisation, the other operand widens it
        ("others).to(tl.int64)", "others)", False),
        ("other=-9).to(tl.float32)", "other=-9)", False),  # it may be an integer
        ("other=0.00)", "other=1.0)", False),  # infinity times zero
        ("other=0.000)", "other=1.0)", False),  # the other factor has another mask
        ("other=0)", "other=1)", False),
        ("starts + row).to(tl.int64)", "starts + row)", False),  # it is used by itself
        ("start, end = row * m", "start, end = row * n", False),  # in the branch that the tests may not compile
        ("other=0.5).to(tl.float32)", "other=0.5)", False),
        ("other=0.5", "other=1.0", False),  # stored under another mask
        ("other=0.25", "other=1.0", False),  # reduced
        ("other=0.25).to(tl.float32)", "other=0.25)", False),
        ("other=0.75", "other=1.0", False),  # a later trip stores more lanes
        ("other=3.0", "other=1.0", False),  # its rows are added up
        ("w_ptr + cols, mask=mask, other=4.0", "w_ptr + cols", False),  # it reads more
        ("peak = 0.0", "peak = 1.0", False),
        ("range(length)", "range(length - 1)", False),
        ("tl.helper(n + 1)", "tl.helper(n)", False),  # which may store
    ],
)
def test_proofs(old, new, is_equivalent):
    start = KERNEL.index(old)
    assert Prover(KERNEL).proves_equivalent([Edit(start, start + len(old), new)]) == is_equivalent


TUNED = complete("""
    @triton.autotune(CONFIGS, key=["NB", "NT"])
    @triton.jit
    def kernel(x_ptr, NB: tl.constexpr, NT: tl.constexpr):
        tl.store(x_ptr, NT)

    def launch(x, n, m):
        buckets, tiles, programs = triton.cdiv(n, 2048), triton.cdiv(n, 64), triton.cdiv(n, 32)
        kernel[(programs,)](x, NB=buckets, NT=tiles)
        kernel[(1,)](x, NB=programs, NT=tiles)
""")


@pytest.mark.parametrize(
    ("size", "new", "is_equivalent"),
    [(2048, "n // 2048", True), (2048, "n // m", False), (64, "n // 64", False), (32, "n // 32", False)],
)
def test_a_count_that_is_only_a_tuning_key_does_not_matter(size, new, is_equivalent):
    start = TUNED.index(old := f"triton.cdiv(n, {size})")
    assert Prover(TUNED).proves_equivalent([Edit(start, start + len(old), new)]) == is_equivalent
