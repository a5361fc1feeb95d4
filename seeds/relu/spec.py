from triton_mutate.seeds import Expected, Spec
from triton_mutate.seeds.families import VECTOR_RULES, Vectors

vectors = Vectors("x")

SPEC = Spec(
    launcher="launch_relu",
    family="elementwise",
    contract=f"""Replace the negative elements of a vector by zero.

`launch_relu(x)` returns `max(x, 0)` in a new tensor of the same dtype.
`x` is {VECTOR_RULES}.""",
    reference=lambda x: Expected(x.clip(min=0)),
    cases=vectors.cases,
    timing=vectors.timing,
    limits=vectors.limits,
    sweep=vectors.sweep,
    torch_equivalent=lambda torch, x: torch.relu(x),
)
