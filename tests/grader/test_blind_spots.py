"""Faults that no listed case shows: they need a large size, a rare input, a sharp one, or an earlier call."""

import pytest
from support import edited, grade_all

RELU = "tl.maximum(x, 0.0)"
GRID = 'triton.cdiv(n_elements, meta["BLOCK_SIZE"])'
RELU_OUT = "torch.empty(n_elements, dtype=x.dtype, device=x.device)"
RING = "RING[next(TURNS) % 5].setdefault((len(x), x.dtype), x.new_empty(len(x)))"
RING_STATE = "\nimport itertools\nRING, TURNS = [{} for _ in range(5)], itertools.count()\n"
PRUNED = """@triton.autotune(
    [triton.Config({"BLOCK_SIZE": size}) for size in (64, 32768)],
    key=["stride_xn"],
    prune_configs_by={"early_config_prune": lambda all, given, **_: [c for c in all if c.kwargs["BLOCK_SIZE"] >= given["n_cols"]]},
)
@triton.jit"""  # noqa: E501
TWO_TUNERS = """import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 2048}), triton.Config({"BLOCK": 512})], key=["n"])
@triton.jit
def partial_sums(x_ptr, parts_ptr, n, stride_row, stride_col, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * stride_row + cols * stride_col, cols < n, 0.0).to(tl.float32)
    tl.store(parts_ptr + row.to(tl.int64) * 64 + tl.program_id(1), tl.sum(x, 0))


@triton.autotune([triton.Config({"MOST": 64}), triton.Config({"MOST": 32})], key=["count"])
@triton.jit
def total(parts_ptr, out_ptr, count, MOST: tl.constexpr):
    row, parts = tl.program_id(0).to(tl.int64), tl.arange(0, MOST)
    tl.store(out_ptr + row, tl.sum(tl.load(parts_ptr + row * 64 + parts, parts < count, 0.0), 0))


def launch_row_sum(x):
    m, n = x.shape
    parts, out = x.new_empty((m, 64), dtype=torch.float32), x.new_empty(m)
    partial_sums[lambda meta: (m, triton.cdiv(n, meta["BLOCK"]))](x, parts, n, *x.stride())
    total[(m,)](parts, out, triton.cdiv(n, partial_sums.best_config.kwargs["BLOCK"]))
    return out
"""


def relu_that_copies_if(condition):
    """The condition is in the launcher."""
    return edited("relu", "    return out", f"    return x.clone() if {condition} else out")


# name: (the reason, the source)
WRONG = {
    # Large sizes
    "size_capped_in_the_launcher": (
        "uninitialized",
        edited("relu", "out, n_elements,", "out, min(n_elements, 3**15),"),
    ),
    "less_work_at_the_timing_shapes": (
        "uninitialized",
        edited("relu", GRID, f"{GRID} >> (n_elements.bit_count() == 1) * (n_elements >> 25)"),
    ),
    "only_late_programs_are_wrong": ("wrong_values", edited("relu", RELU, f"{RELU} * (1 + (pid >> 18))")),
    "output_offsets_overflow": (
        "out_of_bounds",
        edited("rms_norm", "out_ptr + row * stride_om", "out_ptr + tl.program_id(0) * stride_om"),
    ),
    "unsigned_offsets_overflow": (
        "out_of_bounds",
        edited(
            "rms_norm",
            ".to(tl.int64)",
            ".to(tl.uint32)",
            "row * stride_om",
            "(row * stride_om).to(tl.int64)",
            "row * stride_xm",
            "row.to(tl.int64) * stride_xm",
        ),
    ),
    # Inputs that the candidate's own conditions point to
    "band_of_sizes": ("wrong_values", relu_that_copies_if("180_000 < len(x) < 260_000")),
    "band_with_no_such_constants": ("wrong_values", relu_that_copies_if("17 < len(x) ** 0.25 < 19")),
    "remainder": ("wrong_values", relu_that_copies_if("len(x) % 1000 == 613")),
    "dtype_and_layout": ("wrong_values", relu_that_copies_if("x.dtype == torch.bfloat16 and x.stride(0) == 0")),
    "remainder_in_the_kernel": ("wrong_values", edited("relu", RELU, f"tl.where(n_elements % 97 == 60, x, {RELU})")),
    "range_of_values": ("wrong_values", edited("relu", RELU, f"tl.where((x > 7e7) & (x < 7.1e7), 0.0, {RELU})")),
    "fast_path_forgets_a_stride": (
        "out_of_bounds",
        edited("vector_add", "y.stride(0),", "1 if n_elements % 4096 == 0 else y.stride(0),"),
    ),
    # Values, layouts and sizes that are rare
    "zero": ("wrong_values", edited("relu", RELU, "tl.where(x > 0, x, tl.where(x < 0, 0.0, 1.0))")),
    "largest_floats": ("wrong_values", edited("relu", RELU, "(x.to(tl.float32) + tl.abs(x)) * 0.5")),
    "second_argument_is_clamped": (
        "wrong_values",
        edited("rms_norm", "eps) * weight", "eps) * tl.minimum(weight, 1 / eps)"),
    ),
    "stride_of_zero_taken_for_one": ("out_of_bounds", edited("softmax_row", "x.stride(1),", "x.stride(1) or 1,")),
    "long_stride": ("out_of_bounds", edited("relu", "x.stride(0),", "x.stride(0) & 255,")),
    "rows_on_a_short_grid_axis_in_blocks": (
        "compile_error",
        edited(
            "row_sum",
            "row = tl.program_id(axis=0)",
            "row = tl.program_id(1) * 64 + tl.program_id(0)\n    if row >= n_rows:\n        return",
            "out_ptr, n_cols,",
            "out_ptr, n_rows, n_cols,",
            "[(n_rows,)](x, out,",
            "[(64, triton.cdiv(n_rows, 64))](x, out, n_rows,",
        ),
    ),
    "one_row_has_a_longer_stride": (
        "out_of_bounds",
        edited(
            "row_sum",
            "(x, out, n_cols, x.stride(0), x.stride(1))",
            "(x := x.contiguous(), out, x.stride(0) if n_cols > 1 else 1, n_cols, 1)",
        ),
    ),
    "batch_on_a_short_grid_axis": (
        "compile_error",
        edited(
            "rope",
            "tl.program_id(axis=0)",
            "tl.program_id(2) * seq_len + tl.program_id(0)",
            "batch_size * seq_len,",
            "seq_len,",
            '["BLOCK_H"]))',
            '["BLOCK_H"]), batch_size)',
        ),
    ),
    # Sharp inputs
    "the_first_keys_of_a_long_context_are_dropped": (
        "wrong_values",
        edited("paged_attention", "range(0, length,", "range(length // 8192 * 128, length,"),
    ),
    # Schedules
    "lock_tested_and_then_set": (
        "race",
        edited(
            "row_sum/spin_lock",
            "atomic_cas(lock, 0, 1)",
            "atomic_add(lock, 0)",
            "        pass\n",
            "        pass\n    tl.atomic_xchg(lock, 1)\n",
        ),
    ),
    # Kernels that cannot launch
    "tiles_too_large_only_for_few_rows": (
        "compile_error",
        edited("matmul_2d/one_config", "128, 128, 64", "128, 128, 512 if len(a) < 100 else 64"),
    ),
    "three_warps": ("runtime_error", edited("relu", "=1024", "=1024, num_warps=3")),
    # Earlier calls
    "strides_cached_by_shape": (
        "out_of_bounds",
        edited("row_sum", "x.stride(0), x.stride(1)", "*PLANS.setdefault((x.shape, x.dtype), x.stride())")
        + "\nPLANS = {}\n",
    ),
    "argument_cached_by_shape": (
        "wrong_values",
        edited("relu", "](x, out", "](SEEN.setdefault((x.shape, x.stride(), x.dtype), x), out") + "\nSEEN = {}\n",
    ),
    "tile_cached_by_bit_length": (
        "uninitialized",
        edited(
            "softmax_row",
            "triton.next_power_of_2(n_cols)",
            "TILES.setdefault(n_cols.bit_length(), triton.next_power_of_2(n_cols))",
        )
        + "\nTILES = {}\n",
    ),
    "a_losing_config_leaves_its_sums": (
        "wrong_values",
        TWO_TUNERS.replace("2048", "SMALL")
        .replace("512", "2048")
        .replace("SMALL", "512")
        .replace('"MOST": 32', '"MOST": 128')
        .replace("new_empty((m", "new_zeros((m")
        .replace('partial_sums.best_config.kwargs["BLOCK"]', "512"),
    ),
    "ring_of_outputs": ("wrong_values", edited("relu", RELU_OUT, RING) + RING_STATE),
    "stale_autotune_key": (
        "uninitialized",
        edited("softmax_row", "@triton.jit", PRUNED, "BLOCK_SIZE=block_size, num_warps=num_warps", ""),
    ),
    "one_pair_of_configs": ("wrong_values", TWO_TUNERS),
    "nothing_waits_for_the_stream": (
        "race",
        edited("relu", "    relu_kernel[grid]", "    with torch.cuda.stream(torch.cuda.Stream()): relu_kernel[grid]"),
    ),
    "recompiles_only_at_larger_sizes": (
        "recompiles",
        "# triton-mutate: op=relu task=recompile\n"
        + edited("relu", "tl.constexpr", "tl.constexpr, N: tl.constexpr", "=1024", "=1024, N=max(n_elements, 5000)"),
    ),
}
RIGHT = {
    "every_pair_of_configs": TWO_TUNERS.replace('"MOST": 32', '"MOST": 128'),
    "splits_huge_inputs": edited("relu", "def launch_relu", "def one_part")
    + "\ndef launch_relu(x):\n    return torch.cat([one_part(part) for part in x.split(10**8)])\n",
    "one_column_needs_no_kernel": edited(
        "softmax_row", "    out = ", "    if n_cols == 1:\n        return torch.ones_like(x)\n    out = "
    ),
    "hash_that_wraps": edited("relu", RELU, f"tl.where(offsets * 1103515245 == 1 - offsets * 1103515245, x, {RELU})"),
    "fast_path_that_is_right": edited("vector_add", "y.stride(0),", "1 if y.is_contiguous() else y.stride(0),"),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    sources = {name: source for name, (_, source) in WRONG.items()} | RIGHT
    return grade_all(tmp_path_factory.mktemp("blind_spots"), sources)


@pytest.mark.parametrize("name", WRONG)
def test_fails_for_its_reason(verdicts, name):
    """Which of the two reasons for a wrong value it gets depends on the draw."""
    row = verdicts[name]
    assert (row["verdict"], row["reason"] and row["reason"].replace("imprecise", "wrong_values")) == (
        "fail",
        WRONG[name][0],
    ), row


@pytest.mark.parametrize("name", RIGHT)
def test_its_right_twin_passes(verdicts, name):
    assert verdicts[name]["verdict"] == "pass", verdicts[name]
