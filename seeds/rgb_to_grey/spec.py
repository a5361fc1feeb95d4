import numpy as np

from triton_mutate.seeds import (
    DENSE,
    EPSILON,
    Arguments,
    Domain,
    Expected,
    Layout,
    Normal,
    PartialReference,
    Spec,
    Tensor,
    Values,
    case_builder,
)
from triton_mutate.seeds.families import FLOATS, LAYOUTS, VALUES, plane_cases, row_sweep

WEIGHTS = np.array([0.299, 0.587, 0.114])
CHANNELS_LAST = Layout(order=(-2, -1, -3))
WITH_ALPHA = Layout(order=(-2, -1, -3), pad=1)


@case_builder
def case(
    height: int, width: int, dtype: str = "float32", layout: Layout = DENSE, values: Values = Normal()
) -> Arguments:
    return {"image": Tensor((3, height, width), dtype, layout, values)}


def reference(image: np.ndarray) -> Expected:
    return Expected(np.tensordot(WEIGHTS, image, 1), 4 * EPSILON * np.tensordot(WEIGHTS, abs(image), 1))


SPEC = Spec(
    launcher="launch_rgb_to_grey",
    family="tiles",
    contract="""Turn a colour image grey.

`launch_rgb_to_grey(image)` returns `0.299 R + 0.587 G + 0.114 B` as a new (height, width) tensor of the image's dtype,
as accurate as computing in fp32. `image` is (3, height, width), with sides from 1 to 32,768, any strides and offsets
below 2^31; finite fp32, fp16 or bf16.""",
    reference=reference,
    cases=lambda tile: [*plane_cases(case, tile), case(13, 22, layout=CHANNELS_LAST)],
    timing=[case(2160, 3840), case(4096, 4096, dtype="float16"), case(1080, 1920, dtype="bfloat16")],
    limits=[case(32768, 16384), case(16384, 32768)],
    sweep=row_sweep(case),
    domain=Domain(
        case, [32768, 32768], {"dtype": FLOATS, "layout": (*LAYOUTS, CHANNELS_LAST, WITH_ALPHA), "values": VALUES}
    ),
    partial_reference=PartialReference(lambda image: image.shape[1:], lambda index, image: reference(image[:, *index])),
    torch_equivalent=lambda torch, image: 0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2],
)
