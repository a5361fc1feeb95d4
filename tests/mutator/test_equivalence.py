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
