import numpy as np

from triton_mutate.seeds import (
    DENSE,
    EPSILON,
    FAR,
    STEPPED,
    Arguments,
    Case,
    Expected,
    Layout,
    Normal,
    Spec,
    Tensor,
    Values,
    case_builder,
    summation_slack,
)
from triton_mutate.seeds.families import (
    ANY_MAGNITUDE,
    FAR_ROWS,
    VECTOR_LAYOUTS,
    by_row,
    row_cases,
    row_domain,
    row_sweep,
)


@case_builder
def case(
    rows: int,
    classes: int,
    dtype: str = "float32",
    layout: Layout = DENSE,
    targets: Layout = DENSE,
    values: Values = Normal(),
    ignore_index: int = -100,
    ignored: slice = slice(1, None, 5),
) -> Arguments:
    def some_ignored(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        drawn = rng.integers(0, classes, shape)
        drawn[ignored] = ignore_index
        return drawn

    return {
        "logits": Tensor((rows, classes), dtype, layout, values),
        "targets": Tensor((rows,), "int64", targets, some_ignored),
        "ignore_index": ignore_index,
    }


def cases(tile: int) -> list[Case]:
    return [
        *row_cases(case, tile, ANY_MAGNITUDE),
        case(9, 37, targets=STEPPED, ignore_index=3),
        case(5, 37, ignored=slice(None)),
        case(4, 37, layout=FAR),
        case(3, 128_256, dtype="bfloat16", values=Normal(0, 4)),
    ]


def reference(logits: np.ndarray, targets: np.ndarray, ignore_index: int) -> Expected:
    counted = targets != ignore_index
    top = logits.max(1)
    chosen = logits[np.arange(len(logits)), targets * counted]
    loss = top - chosen + np.log(np.exp(logits - top[:, None]).sum(1))
    slack = 4 * EPSILON * (abs(top) + abs(chosen) + loss) + summation_slack(np.ones(1), logits.shape[1])
    return Expected(loss * counted, slack * counted, "float32")


SPEC = Spec(
    launcher="launch_cross_entropy",
    family="softmax",
    contract=f"""Compute the cross-entropy loss of each row of logits.

`launch_cross_entropy(logits, targets, ignore_index)` returns an fp32 vector with `log(sum(exp(row))) - row[target]` for
each row, and 0 where the target is `ignore_index`. `logits` is (rows, classes), with 1 to 2^18 classes and any strides;
finite fp32, fp16 or bf16, of any magnitude. {FAR_ROWS}
`targets` is int64, with any stride. Each is a class or `ignore_index`, which may be negative.""",
    reference=reference,
    cases=cases,
    timing=[
        case(4096, 32000, dtype="bfloat16", ignored=slice(0)),
        case(1024, 128_256, dtype="bfloat16", ignored=slice(0)),
        case(2048, 16384, ignored=slice(0)),
    ],
    limits=[case(2**20 + 3, 37), case(2**14 + 1, 2**18)],
    sweep=row_sweep(case),
    domain=row_domain(
        case,
        2**18,
        ["logits"],
        ANY_MAGNITUDE,
        targets=VECTOR_LAYOUTS,
        ignore_index=(-100, -1, 0, 1, 3, 2**20, -(2**63)),
    ),
    partial_reference=by_row(reference, sliced=(0, 1), reduces=True),
    torch_equivalent=lambda torch, logits, targets, ignore_index: torch.nn.functional.cross_entropy(
        logits, targets, ignore_index=ignore_index, reduction="none"
    ),
)
