"""Inline PTX, libdevice and the corners of Triton's own ops, against what an H100 gave. Most agree bit for bit."""

import functools
from pathlib import Path

import numpy as np
import pytest
from recorded import CASES, KINDS, LIBDEVICE, draw, width

pytestmark = pytest.mark.cuda
# The inputs for which the hardware's answer is an accident, and the simulator gives another.
DENORMAL = [float(np.float32(1e-40))]
ACCIDENTS = {
    **dict.fromkeys(
        ["logb(f32)", "cbrt(f32)", "rcbrt(f32)", "ldexp(f32, count)", "scalbn(f32, count)", "pow(f32, f32)"], DENORMAL
    ),
    **dict.fromkeys(["jn(order, f32)", "jn(order, f64)", "yn(order, f32)", "yn(order, f64)"], (0, 1e-40, *DENORMAL)),
    "libdevice.fast_sinf(a % 7) + libdevice.fast_cosf(a % 7) for f32 f32": np.float32([-1e19, 3e38]),
}


@functools.cache
def on_the_h100():
    with np.load(Path(__file__).with_name("h100.npz")) as file:
        return dict(zip(file["names"].tolist(), file["results"], strict=True))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, id=" ".join(name.split())[-70:], marks=[pytest.mark.slow] * (name in LIBDEVICE))
        for name in CASES
    ],
)
def test_agrees_with_the_h100(name):
    case = CASES[name]
    got, wanted = (
        raw.astype(f"i{width(case.result)}").view(KINDS[case.result][1]) for raw in (case.run(), on_the_h100()[name])
    )
    same = got.view(f"u{got.itemsize}") == wanted.view(f"u{got.itemsize}")
    if got.dtype.kind not in "iu":
        with np.errstate(all="ignore"):
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            same |= np.isnan(got) & np.isnan(wanted)
            if case.rtol or case.atol:
                same |= np.isclose(got, wanted, case.rtol, case.atol)
    inputs = [draw(kind, seed) for seed, kind in enumerate(case.sources)]
    if name in ACCIDENTS:
        same |= np.isin([values for values in inputs if values.dtype.kind == "f"], ACCIDENTS[name]).any(0)
    assert not [
        f"{[values[lane * len(values) // len(got)].item() for values in inputs]} gives {got[lane]}, not {wanted[lane]}"
        for lane in np.flatnonzero(~same)
    ], name
