"""The course: which fault in which op teaches what, and in which order."""

from collections.abc import Callable
from pathlib import Path

from triton_mutate.base.errors import UsageError
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.formats.manifest import Difficulty, Entry, read_manifest
from triton_mutate.mutator.exercises.folder import write_exercises
from triton_mutate.mutator.exercises.proof import Draft, prove
from triton_mutate.mutator.exercises.skeletons import make_skeletons
from triton_mutate.mutator.faults import find_fault
from triton_mutate.mutator.mutants import find_mutants
from triton_mutate.mutator.syntax.source import Source
from triton_mutate.mutator.trainer.progress import Lesson, changing_progress
from triton_mutate.seeds import load_op

TOPICS = {
    "masks": [
        ("vector_add", "strip_boundary_mask"),
        ("relu", "off_by_one_mask"),
        ("elementwise_mul", "ignore_computed_mask"),
        ("rgb_to_grey", "drop_mask_condition"),
    ],
    "grids": [
        ("vector_add", "unscaled_program_id"),
        ("relu", "floor_for_cdiv"),
        ("swiglu", "swap_grid_axes"),
        ("rgb_to_grey", "swap_program_axes"),
    ],
    "strides": [
        ("relu", "assume_unit_stride"),
        ("vector_add", "other_tensors_stride"),
        ("row_sum", "size_for_stride"),
        ("cumsum", "drop_contiguous"),
        ("transpose", "swap_broadcast_axes"),
        ("rope", "lose_brackets"),
    ],
    "reductions": [
        ("softmax_row", "wrong_fill_value"),
        ("softmax_row", "cap_block_size"),
        ("layer_norm", "drop_padding_guard"),
        ("argmax_row", "flip_strictness"),
        ("cumsum", "off_by_one_loop"),
    ],
    "numerics": [
        ("row_sum", "downgrade_accumulator_precision"),
        ("softmax_row", "drop_max_subtraction"),
        ("softplus", "drop_overflow_branch"),
        ("rms_norm", "move_epsilon_outside_root"),
        ("rms_norm", "drop_upcast"),
    ],
    "memory": [
        ("relu", "output_aliases_input"),
        ("cross_entropy", "return_before_store"),
        ("swiglu", "drop_int64_cast"),
        ("embedding_backward", "zeros_to_empty"),
    ],
    "races": [
        ("embedding_backward", "atomic_to_load_store"),
        ("histogram", "drop_reset_to_zero"),
        ("layer_norm_backward", "drop_lock"),
        ("layer_norm_backward", "drop_barrier"),
    ],
    "matmul": [
        ("matmul_2d", "drop_pointer_advance"),
        ("matmul_2d", "swap_sibling_tile"),
        ("matmul_2d", "downgrade_accumulator_precision"),
        ("matmul_fp32", "drop_ieee_precision"),
        ("matmul_split_k", "narrow_scratch_buffer"),
        ("matmul_tma", "exceed_shared_memory"),
    ],
    "speed": [
        ("vector_add", "constexpr_runtime_size"),
        ("histogram", "add_size_to_autotune_key"),
        ("relu", "shrink_tile"),
        ("swiglu", "needless_copy"),
        ("vector_add", "interleave_lanes"),
        ("relu", "hide_alignment"),
        ("row_sum", "starve_the_grid"),
        ("cumsum", "oversize_tile"),
        ("softmax_row", "pin_num_warps"),
        ("histogram", "count_with_atomics"),
        ("matmul_split_k", "drop_tensor_cores"),
        ("matmul_int8", "drop_pipelining"),
        ("matmul_2d", "strip_autotune_and_stages"),
    ],
    "attention": [
        ("cross_entropy", "drop_rescale"),
        ("flash_attention", "flip_strictness"),
        ("flash_attention", "wrong_reduction_axis"),
        ("paged_attention", "drop_int64_cast"),
        ("flash_attention", "drop_rescale"),
    ],
}
TO_WRITE = {  # the kernel that ends each topic
    "masks": "relu",
    "grids": "rgb_to_grey",
    "strides": "transpose",
    "reductions": "row_sum",
    "numerics": "softmax_row",
    "memory": "swiglu",
    "races": "embedding_backward",
    "matmul": "matmul_fp32",
    "speed": "layer_norm",
    "attention": "flash_attention",
}


def adopt_exercises(folder: Path) -> None:
    """Make a course of a folder's exercises, from easy to hard. Those that it has already keep their places."""
    entries = read_manifest(folder).values()
    if not entries:
        raise UsageError(f"{folder} has no exercises; `mutate generate --out` makes some")
    with changing_progress(folder) as progress:
        known = {lesson.id for lesson in progress.course}
        new = [entry for level in Difficulty for entry in entries if entry.difficulty is level]
        progress.course += [Lesson(entry.difficulty.value, entry.id) for entry in new if entry.id not in known]


def build_course(pool: Graders, folder: Path, progress: Callable[[float], None]) -> list[Lesson]:
    """Write each step's exercise: the first of its sites that is proven. A step with none is left out."""
    steps = [(topic, *step) for topic, pairs in TOPICS.items() for step in pairs]
    sources = {op: Source(load_op(op).source) for _, op, _ in steps}
    untried = {
        step: [Draft(load_op(step[1]), (mutant,)) for mutant in find_mutants(sources[step[1]], [find_fault(step[2])])]
        for step in steps
    }
    proven: dict[tuple[str, ...], Entry] = {}
    while wave := [step for step in steps if step not in proven and untried[step]]:
        for step, entry in zip(wave, prove(pool, [untried[step].pop(0) for step in wave]), strict=True):
            if entry:
                proven[step] = entry
            progress(len(proven) / len(steps))
    skeletons = dict(zip(TO_WRITE, make_skeletons(pool, [load_op(op) for op in TO_WRITE.values()]), strict=True))
    write_exercises(folder, [*proven.values(), *skeletons.values()])
    by_topic = {topic: [proven[step] for step in steps if step in proven and step[0] == topic] for topic in TOPICS}
    return [Lesson(topic, entry.id) for topic, entries in by_topic.items() for entry in (*entries, skeletons[topic])]
