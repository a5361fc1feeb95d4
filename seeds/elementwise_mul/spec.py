from triton_mutate.seeds import Expected, Spec
from triton_mutate.seeds.families import VECTOR_RULES, Vectors

vectors = Vectors("x", "y")

SPEC = Spec(
    launcher="launch_mul",
    family="elementwise",
    contract=f"""Multiply two vectors, element by element.

`launch_mul(x, y)` returns `x * y` in a new tensor of their dtype.
`x` and `y` have one length and dtype. Each is {VECTOR_RULES}.""",
    reference=lambda x, y: Expected(x * y),
    cases=vectors.cases,
    timing=vectors.timing,
    limits=vectors.limits,
    sweep=vectors.sweep,
    torch_equivalent=lambda torch, x, y: x * y,
)
