import numpy as np

from triton_mutate.seeds import DENSE, EPSILON, STEPPED, Expected, Spec, Tensor, case_builder


@case_builder
def case(n, dtype="float32", layout=DENSE):
    return {"x": Tensor((n,), dtype, layout), "slope": 0.1}


def reference(x, slope):
    out = np.where(x > 0, x, x * slope)
    return Expected(out, slack=EPSILON * abs(out))


SPEC = Spec(
    launcher="launch_leaky_relu",
    contract="""Scale the negative elements of a vector.

`launch_leaky_relu(x, slope)` returns a new tensor of `x`'s dtype, with `x` where it is positive and `x * slope`
elsewhere. `x` is 1-D, of any length from 1 and any stride; finite fp32 or fp16.""",
    reference=reference,
    cases=lambda tile: [case(37), case(1), case(3 * tile + 5, dtype="float16"), case(tile + 1, layout=STEPPED)],
    timing=[case(2**24)],
)
