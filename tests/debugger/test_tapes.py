"""The debugger on small kernels: each kind of statement, each op that moves lanes, and what is not finite."""

import io

import numpy as np
import pytest
import torch
import triton
from kernel_text import jit

from triton_mutate.base.errors import UsageError
from triton_mutate.live.simulation import simulate

pytestmark = [pytest.mark.simulated, pytest.mark.slow]


def debugger():
    watcher = simulate().watcher
    return watcher.debugger(list(watcher.history.launches), None, "test")


def debugged(body, x, size=None, grid=(1,), dtype=None, **names):
    out = torch.zeros(size or x.shape, dtype=dtype or x.dtype, device="cuda")
    jit("x, out", body, names)[grid](x.cuda(), out)
    return debugger()


def texts(why):
    return {line.line: "; ".join(shown.text for shown in line.values) for line in why.lines}


@triton.jit
def clipped(value, limit):
    if value > limit:
        return limit
    return value


def test_variables_by_line_program_and_trip():
    body = """pid = tl.program_id(0) + 2 * tl.program_id(1)
TWO: tl.constexpr = 2
unused = pid * TWO + 1 - 1
pair = (pid, tl.arange(0, 2).to(tl.uint32) - 1)
total, left = 0, pid
for i in range(pid):
    for j in tl.static_range(2):
        total += clipped(i, 1) + j
while left > 1:
    left -= 2
ptrs = x + pid * 4 + tl.arange(0, 4)
y = tl.load(ptrs, mask=tl.arange(0, 4) < 2, other=7) * 2
tl.store(out + pid, total + left + tl.sum(y))"""
    found = debugged(body, torch.arange(14, dtype=torch.int32), 4, (2, 2), clipped=clipped)
    end = found.at(15, (1, 1))
    values = {name: value.tolist() for name, value in end.values.items()}
    assert (values["TWO"], values["unused"], values["pair[1]"]) == (2, 6, [2**32 - 1, 0])
    assert (values["total"], values["left"], values["y"], values["ptrs"]) == (7, 1, [24, 26, 14, 14], [12, 13, 14, 15])
    assert (end.tiles["ptrs"].tensor, end.tiles["ptrs"].outside.tolist()) == ("x", [False, False, True, True])
    assert end.tiles["y"].masked.tolist() == [False, False, True, True]
    trips = [found.at(10, 3, trip) for trip in range(6)]
    assert [(state.step.trips, state.values["total"]) for state in trips[2:4]] == [((1, 0), 2), ((1, 1), 4)]
    helper = clipped.starting_line_number
    assert found.at(helper + 3, 3).values == {"value": 2, "limit": 1, "(result)": 1}
    assert {helper + 2, helper + 3, helper + 4, 8, 10, 11, 12, 14} <= texts(found.why(3)).keys()
    assert 5 not in texts(found.why(3))
    for question in ({"program": 0}, {"program": 4}, {"program": (2, 0)}, {"program": 1, "trip": 2}):
        with pytest.raises(UsageError):
            found.at(10, **question)


MOVES = [
    "tl.trans(v)",
    "tl.reshape(v, (8, 4))",
    "tl.reshape(v, (8, 4), can_reorder=True)",
    "tl.permute(tl.reshape(v, (2, 4, 4)), (2, 0, 1))",
    "tl.join(v, -v)",
    "tl.split(tl.reshape(v, (4, 4, 2)))[1]",
    "tl.gather(v, (i * 5 + 3) % 8, 1)",
    "tl.max(v, 0)",
    "tl.broadcast_to(tl.min(v, 1)[:, None], (4, 8))",
    "tl.where(i % 3 == 0, v, tl.max(v))",
]


@pytest.mark.parametrize("move", MOVES)
def test_the_input_that_is_named_is_the_one_that_was_moved_there(move):
    x = torch.randperm(32, generator=torch.Generator().manual_seed(0)).float() + 1
    body = f"""i = tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)[None, :]
v = tl.load(x + i)
w = {move}
tl.store(out + tl.reshape(tl.arange(0, w.numel), w.shape), w)"""
    found = debugged(body, x, 64)
    for element in range(0, found.at(5).values["w"].size, 3):
        why = found.why(element)
        (read,) = next(line for line in why.lines if line.line == 4).values
        assert read.value == abs(why.element["value"]), read.text


def test_a_product_draws_on_one_row_and_one_column():
    body = """i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
a = tl.load(x + i)
b = tl.load(y + i)
tl.store(out + i, tl.dot(a, b))"""
    a, b, out = (torch.rand(16, 16, device="cuda") for _ in range(3))
    a[3, 9] = b[9, 5] = 8
    jit("x, y, out", body)[(1,)](a, b, out)
    why = debugger().why((3, 5))
    assert sorted(why.inputs) == ["x[3, 0:16]", "y[0:16, 5]"]
    assert (texts(why)[4], texts(why)[5]) == ("lane [3, 9] reads x[3, 9] = 8", "lane [9, 5] reads y[9, 5] = 8")


def test_why_goes_back_across_launches_and_programs_until_torch_has_written():
    first = jit("x, mid", "p = tl.program_id(0)\ntl.store(mid + 99 - p, tl.load(x + p) + 1)")
    second = jit("mid, out", "p = tl.program_id(0)\n\n\ntl.atomic_add(out + p // 2, tl.load(mid + p) * 2)")
    x, mid, out = torch.arange(100.0).cuda(), torch.empty(100).cuda(), torch.zeros(50).cuda()
    first[(100,)](x, mid)
    mid[:10] = -1
    second[(100,)](mid, out)
    found = debugger()
    assert sorted(found.why(20).inputs) == ["mid[40:42]", "out[20]", "x[58:60]"]
    assert sorted(found.why(2).inputs) == ["mid[4:6]", "out[2]"]


@pytest.mark.parametrize(
    ("value", "dtype", "births"),
    [
        ("tl.exp(v * 30) / tl.exp(v * 30)", None, [("nan", "inf / inf", 3), ("inf", "exp(90)", 3)]),
        ("tl.log(2.5 - v)", None, [("nan", "log(-0.5)", 3)]),
        ("v * 30000", torch.float16, [("inf", "90000 does not fit in float16", 3)]),
        ("v + tl.sum(1 / (v - 2))", None, [("inf", "1 / 0", 2)]),
        ("tl.where(v > 1, v, 0 / v) * tl.load(x + i, i < 3, float('nan'))", None, [("nan", "0 / 0", 0)]),
        ("tl.load(x + i, i < 3, -float('inf')) * (v - 3)", None, [("nan", "-inf * 0", 3), ("-inf", "masked", 3)]),
    ],
)
def test_the_origin_of_what_is_not_finite(value, dtype, births):
    body = f"i = tl.arange(0, 4)\nv = tl.load(x + i)\nw = {value}\ntl.store(out + i, w)"
    origin = debugged(body, torch.arange(4.0), dtype=dtype).nan_origin()
    assert len(origin.births) == len(births)
    for birth, (kind, how, lane) in zip(origin.births, births, strict=True):
        assert (birth.value, how in birth.how, birth.lane, birth.line) == (kind, True, (lane,), 6 if dtype else 5), (
            birth
        )
    assert origin.describe(names_files=True) == simulate().watcher.nan_note()


def test_a_nan_that_reaches_no_output_has_no_origin():
    body = "i = tl.arange(0, 4)\nv = tl.load(x + i)\ntl.store(out + i, tl.where(v > 0, v / v, 0))"
    assert debugged(body, torch.arange(4.0)).nan_origin() is None
    assert simulate().watcher.nan_note() is None


def test_prints_are_arrays_and_are_cut(capsys):
    body = 'i = tl.arange(0, 2048)\nprint("all", i)\nprint(x + tl.arange(0, 2), i.shape)'
    jit("x", body)[(40,)](torch.zeros(2).cuda())
    printed = capsys.readouterr()
    assert "pid (0, 0, 0) all: [   0    1    2 ... 2045 2046 2047]\n(int32[2048], cut short)" in printed.out
    assert "pid (31, 0, 0) x + tl.arange(0, 2): x + [0 1] i.shape: (2048,)" in printed.out
    assert printed.out.count("and 8 more from line") == 2
    assert printed.err.count("a GPU cannot compile a `print` with no label") == 1


def test_a_breakpoint_stops_in_each_program_until_go(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("q\nc\nq.sum() * SCALE\nptrs\ngo\n"))
    breakpoints = simulate().watcher.breakpoints
    monkeypatch.setattr(breakpoints, "terminals", [])
    monkeypatch.setattr(breakpoints, "is_on", True)
    body = "ptrs = x + tl.program_id(0) * 2 + tl.arange(0, 2)\nq = tl.load(ptrs)\nbreakpoint()\ntl.store(ptrs, -q)"
    jit("x, SCALE: tl.constexpr", body)[(4,)](x := torch.arange(8).cuda(), 100)
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("array([0, 1])", "500", "x + array([2, 3])"))
    assert printed.count("In program") == 2
    assert np.array_equal(x.cpu(), -np.arange(8))
