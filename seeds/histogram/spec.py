import numpy as np

from triton_mutate.seeds import (
    BROADCAST,
    DENSE,
    SLICED,
    STEPPED,
    Arguments,
    Case,
    Domain,
    Expected,
    Integers,
    Layout,
    Spec,
    Tensor,
    Values,
    case_builder,
)
from triton_mutate.seeds.families import SWEEP, VECTOR_LAYOUTS


def bins_plus_high_bits(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.integers(0, 8, shape) + rng.choice([-1, 0, 1], shape) * 2 ** rng.integers(8, 31, shape)


@case_builder
def case(n: int, bins: int = 50, layout: Layout = DENSE, values: Values | None = None) -> Arguments:
    return {"x": Tensor((n,), "int32", layout, values or Integers(0, bins)), "n_bins": bins}


def cases(tile: int) -> list[Case]:
    return [
        case(137, bins=10),
        case(1, bins=1),
        case(3 * tile + 5),
        case(2 * tile, bins=64, values=Integers(-2, 67)),
        case(tile + 48, values=Integers(-70, 140)),
        case(tile + 1, layout=STEPPED),
        case(131, layout=SLICED),
        case(131, layout=BROADCAST),
        case(37, bins=200),
        case(4001, bins=1000),
        case(max(9 * tile, 70_000) + 3, bins=256, values=Integers(7, 8)),
    ]


SPEC = Spec(
    launcher="launch_histogram",
    family="scatter",
    contract="""Count the occurrences of each value in a vector.

`launch_histogram(x, n_bins)` returns an int32 vector whose element `b` counts the elements of `x` that equal `b`.
`1 <= n_bins <= 1024`, and values outside `0 <= x < n_bins` are ignored.
`x` is 1-D int32, of any length from 1 and any stride, with offsets up to 2^30.""",
    reference=lambda x, n_bins: Expected(np.bincount(x[(x >= 0) & (x < n_bins)], minlength=n_bins)),
    cases=cases,
    timing=[case(2**22, bins=256), case(2**24, bins=64), case(2**24, bins=256)],
    limits=[case(2**30 - 77)],
    sweep=[case(100 * n) for n in SWEEP],
    domain=Domain(
        case,
        [2**30],
        {
            "bins": range(1, 1025),
            "layout": VECTOR_LAYOUTS,
            "values": (None, Integers(-70, 1100), Integers(-(2**31), 2**31), Integers(0, 1), bins_plus_high_bits),
        },
        max_offset=2**30,
    ),
    past_fp32=[case(2**25 + 1, bins=2, layout=BROADCAST, values=Integers(1, 2))],
    torch_equivalent=lambda torch, x, n_bins: torch.histc(x, n_bins, 0, n_bins),
)
