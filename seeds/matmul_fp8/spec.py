from typing import Any

import numpy as np

from triton_mutate.seeds import (
    BROADCAST,
    DENSE,
    MAX_OFFSET,
    SLICED,
    STEPPED,
    TRANSPOSED,
    Arguments,
    Case,
    Domain,
    Expected,
    Layout,
    Normal,
    PartialReference,
    Sparse,
    Spec,
    Tensor,
    Values,
    case_builder,
    summation_slack,
)
from triton_mutate.seeds.families import LAYOUTS, MATMUL_RULES, VALUES, matmul_sweep

BLOCK = 128
KEPT = 2.0**-13  # Hopper cuts each product of fp8 off at this share of the sum so far


@case_builder
def case(
    m: int,
    n: int,
    k: int,
    a: Layout = DENSE,
    b: Layout = TRANSPOSED,
    a_scales: Layout = DENSE,
    b_scales: Layout = DENSE,
    values: Values = Normal(),
    scales: Values = Normal(),
    sparse: bool = False,
) -> Arguments:
    blocks = -(-k // BLOCK)
    return {
        "a": Tensor((m, k), "float8_e4m3fn", a, Sparse() if sparse else values),
        "b": Tensor((k, n), "float8_e4m3fn", b, values),
        "a_scales": Tensor((m, blocks), "float32", a_scales, scales),
        "b_scales": Tensor((blocks, -(-n // BLOCK)), "float32", b_scales, scales),
    }


def cases(tile: int) -> list[Case]:
    tile = min(tile, 128)
    return [
        case(19, 37, BLOCK + 11),
        case(1, 1, 1),
        case(48, 80, 112, b=DENSE),
        case(21, 2 * BLOCK + 9, 2 * BLOCK + 7, a=STEPPED, b=SLICED, a_scales=TRANSPOSED, b_scales=STEPPED),
        case(5, BLOCK + 3, BLOCK + 3, a=TRANSPOSED, b=BROADCAST, a_scales=SLICED, b_scales=TRANSPOSED),
        case(2 * tile + 5, BLOCK + 9, 21),
        case(tile, BLOCK, BLOCK),
        case(9 * tile + 3, 19, 5),
        case(19, 21, 300, values=Normal(0, 150), scales=Normal(0, 1e-3)),
        case(19, 21, 300, values=Normal(0, 150), scales=Normal(0, 1e4)),
        case(9, 21, 300, scales=Normal(0, 1e-6)),
        case(24, 40, 4099, values=Normal(3, 1), scales=Normal(1, 0.1)),
    ]


def product(a: np.ndarray, b: np.ndarray, a_scales: np.ndarray, b_scales: np.ndarray) -> Expected:
    """`b_scales` has one for each column. A cut is towards zero, so its errors cancel only as far as the signs do."""
    blocks = a_scales.shape[1]
    a, b = (np.pad(one, ((0, 0), (0, -one.shape[1] % BLOCK))).reshape(len(one), blocks, -1) for one in (a, b.T))
    a, b = a.transpose(1, 0, 2), b.transpose(1, 2, 0)
    scales, sums = a_scales.T[:, :, None] * b_scales[:, None], a @ b
    unit = KEPT * abs(scales) * (abs(sums) + 1.5 * np.sqrt(a**2 @ b**2))
    a_signs, b_signs = np.sign(a), np.sign(b)
    drift = abs((unit * np.sign(scales) * (a_signs @ b_signs)).sum(0))
    noise = np.sqrt((unit**2 * (abs(a_signs) @ abs(b_signs))).sum(0))
    slack = 0.75 * drift + 1.25 * noise + summation_slack((abs(scales) * (abs(a) @ abs(b))).sum(0), blocks * BLOCK)
    return Expected((scales * sums).sum(0), slack, "bfloat16")


def reference(a: np.ndarray, b: np.ndarray, a_scales: np.ndarray, b_scales: np.ndarray) -> Expected:
    return product(a, b, a_scales, b_scales[:, np.arange(b.shape[1]) // BLOCK])


def line(index: tuple[Any, ...], a: Any, b: Any, a_scales: Any, b_scales: Any) -> Expected:
    row, columns = index
    return product(a[[row]], b[:, columns], a_scales[[row]], b_scales[:, columns // BLOCK])[0]


SPEC = Spec(
    launcher="launch_matmul_fp8",
    family="matmul",
    contract=f"""Multiply two fp8 matrices that have a scale for each block.

`launch_matmul_fp8(a, b, a_scales, b_scales)` returns a new bf16 matrix, whose element (m, n) is the sum over k of
`a[m, k] * a_scales[m, k // 128] * b[k, n] * b_scales[k // 128, n // 128]`. Up to 128 products may be added as
inexactly as an H100's tensor cores add fp8; the rest is as accurate as fp32.
{MATMUL_RULES} Both are finite
`float8_e4m3fn`. The scales are finite fp32, of shapes (M, cdiv(K, 128)) and (cdiv(K, 128), cdiv(N, 128)), with any
strides.""",
    reference=reference,
    cases=cases,
    # Three layers of DeepSeek-V3.
    timing=[
        case(*sizes, a_scales=TRANSPOSED, b_scales=TRANSPOSED)
        for sizes in [(4096, 7168, 2048), (4096, 4096, 7168), (512, 24576, 1536)]
    ],
    limits=[case(2**18, 4096, 32), case(4096, 2**18, 32), case(16, 16, 2**18)],
    sweep=matmul_sweep(case),
    domain=Domain(
        case,
        [MAX_OFFSET] * 3,
        {**dict.fromkeys(("a", "b", "a_scales", "b_scales"), LAYOUTS), "values": VALUES[:4], "scales": VALUES[:5]},
        magnitude=1e12,
        stretch=[2**18, 2**18, 2**14],
        allows=lambda m, n, k: m * n < MAX_OFFSET,
        extra_work=lambda m, n, k: m * n + max(m, 64) * max(n, 64) * k // 16,
    ),
    partial_reference=PartialReference(lambda a, b, *scales: (a.shape[0], b.shape[1]), line),
    sharp={"sparse": True},
    least_capability=89,
    torch_equivalent=lambda torch, a, b, a_scales, b_scales: torch._scaled_mm(
        a, b, a_scales, b_scales, out_dtype=torch.bfloat16
    ),
)
