"""Times launches under whatever runs this script, and prints the seconds as JSON."""

import json
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

from common import ROOT

# An op or a repair, and the sizes and options of its case. The grader's own cases are all far smaller.
LAUNCHES: list[tuple[str, tuple[int, ...], dict[str, Any]]] = [
    ("vector_add", (100,), {}),
    ("softmax_row", (1, 50), {}),
    ("matmul_2d", (16, 16, 16), {}),
    ("vector_add", (2**24,), {}),
    ("elementwise_mul", (1_000_003,), {"dtype": "float16"}),
    ("relu", (1_000_003,), {}),
    ("row_sum", (1823, 781), {}),
    ("softmax_row", (1823, 781), {}),
    ("softmax_row", (64, 32768), {}),
    ("matmul_2d", (1024, 1024, 1024), {}),
    ("matmul_2d/one_config", (500, 700, 300), {}),
    ("flash_attention", (1, 2, 1024), {"group": 2, "dim": 64, "ragged": False}),
    ("histogram/scattered_atomics", (2**20,), {"bins": 256}),
    ("layer_norm_backward", (512, 1000), {}),
    ("transpose", (1000, 1500), {}),
]


def time_each(device: str) -> Iterator[float | None]:
    import native

    from triton_mutate.seeds import load_op

    for name, sizes, options in LAUNCHES:
        op = load_op(name.partition("/")[0])
        module = native.load((ROOT / f"tests/repairs/{name}.py").read_text() if "/" in name else op.source)
        next(native.each_config(module))
        like = op.spec.cases(16)[0]
        launcher, arguments = (
            getattr(module, op.spec.launcher),
            native.arguments(type(like)(like.build, sizes, tuple(options.items())), None, device),
        )
        times: list[float] = []
        try:
            while len(times) < 2 or (sum(times) < 1.5 and len(times) < 200):
                started = time.perf_counter()
                launcher(*arguments)
                times.append(time.perf_counter() - started)
                if times[0] > 10:  # warming up makes no difference to it
                    times *= 2
            yield statistics.median(times[1:])
        except Exception:
            yield None


if __name__ == "__main__":
    print(json.dumps(list(time_each(sys.argv[1] if sys.argv[1:] else "cuda"))))
