"""No false passes: each faulty repair fails for the right reason, and a memory fault on the right line.

These need the grader's cases or its verdicts. tests/kernels has the faults that need only the simulator.
"""

import pytest
from support import edited, grade_all, line_of

ADD_STORE = "tl.store(out_ptr + offsets, x + y, mask=mask)"
ADD_OUT = "torch.empty(n_elements, dtype=x.dtype, device=x.device)"
ROW_STORE = "tl.store(out_ptr + row, tl.sum(acc, axis=0))"
TWO_LAUNCHES = """import triton
import triton.language as tl


@triton.jit
def kernel(x_ptr, out_ptr, n, stride):
    i = tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024)
    tl.extra.cuda.gdc_launch_dependents()
    x = tl.load(x_ptr + i * stride, i < n)
    tl.extra.cuda.gdc_wait()
    tl.store(out_ptr + i, tl.maximum(x, 0.0), i < n)


def launch_relu(x):
    for _ in range(2):
        given, x = x, x.new_empty(len(x))
        kernel[(triton.cdiv(len(x), 1024),)](given, x, len(x), given.stride(0), launch_pdl=True)
    return x
"""

# name: (the reason, text on the line that it should name, the source)
FAULTY = {
    "unmasked_load": ("out_of_bounds", "y = tl.load", edited("vector_add", "stride_y, mask=mask", "stride_y")),
    "one_past_the_end": ("out_of_bounds", "x = tl.load", edited("relu", "offsets < n", "offsets <= n")),
    "stride_ignored": ("out_of_bounds", "x = tl.load", edited("relu", "offsets * stride_x", "offsets")),
    "other_tensors_stride": ("out_of_bounds", "y = tl.load", edited("vector_add", "* stride_y", "* stride_x")),
    "row_stride_assumed": ("out_of_bounds", "acc += ", edited("row_sum", "row * stride_row", "row * n_cols")),
    "no_mask_along_k": (
        "out_of_bounds",
        "b = tl.load",
        edited("matmul_2d", ", mask=offs_k[:, None] < k_left, other=0.0", ""),
    ),
    "fault_in_one_branch": (
        "out_of_bounds",
        "tl.store",
        edited("vector_add/branch_on_last_tile", "start + BLOCK <= n", "start + BLOCK <= n + 1"),
    ),
    "wrong_heuristic": (
        "out_of_bounds",
        "tl.store",
        edited("elementwise_mul/heuristics_and_hints", '% args["BLOCK"]', "% 16"),
    ),
    "output_too_small": (
        "out_of_bounds",
        "tl.store",
        edited("vector_add", "torch.empty(n_elements,", "torch.empty(n_elements - 1,"),
    ),
    "last_tile_dropped": (
        "uninitialized",
        None,
        edited("relu", 'triton.cdiv(n_elements, meta["BLOCK_SIZE"])', "max(n_elements // 1024, 1)"),
    ),
    "adds_into_empty": (
        "uninitialized",
        "tl.atomic_add",
        edited("row_sum", ROW_STORE, "tl.atomic_add(out_ptr + row, tl.sum(acc))"),
    ),
    "relies_on_reset_to_zero": (
        "uninitialized",
        "tl.atomic_add",
        edited("row_sum/atomics", "torch.zeros", "torch.empty"),
    ),
    "grid_capped_with_no_loop": (
        "uninitialized",
        None,
        edited("relu", 'triton.cdiv(n_elements, meta["BLOCK_SIZE"])', "min(triton.cdiv(n_elements, 1024), 2048)"),
    ),
    "row_longer_than_block": (
        "wrong_values",
        None,
        edited("row_sum", "range(0, n_cols, B", "range(0, min(n_cols, 16384), B"),
    ),
    "store_for_atomic": ("race", "tl.store", edited("row_sum/atomics", "atomic_add", "store", ', sem="relaxed"', "")),
    "loads_before_the_launch_before_has_ended": ("race", "x = tl.load", TWO_LAUNCHES),
    "in_place": ("input_modified", "tl.store", edited("vector_add", ADD_OUT, "x")),
    "input_as_scratch": (
        "input_modified",
        "tl.store(y_ptr",
        edited("vector_add", ADD_STORE, f"{ADD_STORE}\n    tl.store(y_ptr + offsets * stride_y, x, mask=mask)"),
    ),
    "launcher_clears_input": (
        "input_modified",
        None,
        edited("relu", "    return out", "    x.zero_()\n    return out"),
    ),
    "subtracts": ("wrong_values", None, edited("vector_add", "x + y, mask", "x - y, mask")),
    "pads_with_zero": ("wrong_values", None, edited("softmax_row", '-float("inf")', "0.0")),
    "pads_with_finite": ("wrong_values", None, edited("softmax_row", '-float("inf")', "-6e4")),
    "no_max_subtraction": ("wrong_values", None, edited("softmax_row", "x - tl.max(x, axis=0)", "x")),
    "pointer_not_advanced": ("wrong_values", None, edited("matmul_2d", "        b_ptrs += BLOCK_K * stride_bk\n", "")),
    "wrong_dtype": ("wrong_values", None, edited("relu", "dtype=x.dtype", "dtype=torch.float32")),
    "wrong_shape": ("wrong_values", None, edited("row_sum", "return out", "return out[:, None]")),
    "bf16_through_fp16": (
        "wrong_values",
        None,
        edited("matmul_2d", "tl.dot(a, b)", "tl.dot(a.to(tl.float16), b.to(tl.float16))"),
    ),
    "no_reset_to_zero": ("wrong_values", None, edited("row_sum/atomics", ', reset_to_zero=["out_ptr"]', "")),
    "no_restore_value": (
        "wrong_values",
        None,
        edited("vector_add/atomic_into_clone", ', restore_value=["out_ptr"]', ""),
    ),
    "counter_not_reset": (
        "uninitialized",
        None,
        edited("row_sum/last_one_finishes", "        tl.store(count_ptr + row, 0)\n", ""),
    ),
    "one_config_is_wrong": ("wrong_values", None, edited("row_sum", "n_cols, BLOCK_SIZE):", "n_cols, 1024):")),
    "host_branch_at_large_sizes": (
        "wrong_values",
        None,
        edited(
            "vector_add",
            "BLOCK_SIZE: tl.constexpr",
            "BLOCK_SIZE: tl.constexpr, BIG: tl.constexpr",
            "x + y, mask",
            "x if BIG else x + y, mask",
            "=1024",
            "=1024, BIG=n_elements > 3_000_000",
        ),
    ),
    "kernel_branch_at_large_sizes": (
        "wrong_values",
        None,
        edited(
            "vector_add",
            "    tl.store",
            "    if tl.num_programs(0) // 2000 > 0:\n        y = x\n    tl.store",
        ),
    ),
    "select_at_large_sizes": (
        "wrong_values",
        None,
        edited("vector_add", "x + y, mask", "tl.where(offsets < 900_000, x + y, x), mask"),
    ),
    "fp16_accumulator": (
        "imprecise",
        None,
        edited("matmul_2d", "dtype=tl.float32", "dtype=tl.float16", "tl.dot(a, b)", "tl.dot(a, b).to(tl.float16)"),
    ),
    "sums_in_the_inputs_dtype": (
        "imprecise",
        None,
        edited("row_sum/small_tiles", ".to(tl.float32))", ").to(tl.float32)"),
    ),
    "fp16_atomics": ("imprecise", None, edited("matmul_2d/tf32_split_k", "N, device", "N, dtype=a.dtype, device")),
    "fp32_through_bf16": ("imprecise", None, edited("elementwise_mul", "x * y, mask", "(x * y).to(tl.bfloat16), mask")),
    "false_multiple_of": (
        "runtime_error",
        "row * stride_row",
        edited("row_sum", "row * stride_row", "tl.multiple_of(row * stride_row, 16)"),
    ),
    "false_assumption": (
        "runtime_error",
        "tl.assume",
        edited("elementwise_mul/heuristics_and_hints", "n > 0", "n > 1"),
    ),
    "launcher_raises": (
        "runtime_error",
        "assert",
        edited("relu", "    out = ", "    assert x.is_contiguous()\n    out = "),
    ),
    "output_on_the_cpu": ("runtime_error", "relu_kernel[", edited("relu", ", device=x.device", "")),
    "tile_not_a_power_of_two": ("compile_error", "tl.arange", edited("relu", "=1024", "=1000")),
    "unknown_name": ("compile_error", "tl.store", edited("relu", "tl.maximum(x,", "tl.maximum(z,")),
    "cast_of_a_stride_of_one": (
        "compile_error",
        "x = tl.load",
        edited("relu", "* stride_x", "* stride_x.to(tl.int64)"),
    ),
    "too_much_shared_memory": (
        "compile_error",
        "kernel[",
        edited("matmul_2d/one_config", "128, 128, 64", "256, 256, 128"),
    ),
    "too_many_threads": ("compile_error", "relu_kernel[", edited("relu", "=1024", "=1024, num_warps=64")),
    "rows_on_a_short_grid_axis": (
        "compile_error",
        "_kernel[",
        edited("row_sum", "axis=0)\n    row_ptr", "axis=1)\n    row_ptr", "[(n_rows,)]", "[(1, n_rows)]"),
    ),
    "endless_while": (
        "timeout",
        "while start",
        edited("vector_add/while_persistent", "start += tl.num_programs(0) * BLOCK", "start += 0"),
    ),
    "lock_never_released": ("deadlock", "while", edited("row_sum/spin_lock", "    tl.atomic_xchg(lock, 0)\n", "")),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return grade_all(tmp_path_factory.mktemp("faulty"), {name: source for name, (_, _, source) in FAULTY.items()})


@pytest.mark.parametrize("name", FAULTY)
def test_fails_for_its_reason(verdicts, name):
    (reason, text, source), row = FAULTY[name], verdicts[name]
    assert (row["verdict"], row["reason"]) == ("fail", reason), row
    assert row["line"] == (text and line_of(source, text)), row
    assert row["case"]


def test_what_the_simulator_lacks_is_unverified_by_name(tmp_path):
    assembly = 'tl.inline_asm_elementwise("shfl.sync.bfly.b32 $0, $1, 0, 31, -1;", "=r,r", [x], x.dtype, True, 1)'
    sources = {
        "shfl": edited("relu", "tl.maximum(x, 0.0)", assembly),
        "CUDA graphs": edited("relu", "    return out", "    torch.cuda.CUDAGraph()\n    return out"),
    }
    for name, row in grade_all(tmp_path, sources).items():
        assert (row["verdict"], row["reason"]) == ("unverified", None)
        assert name in row["message"]
