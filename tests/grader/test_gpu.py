"""What needs a GPU: the simulator against the hardware, and verdicts with a replay. No test here asserts a time."""

import native
import numpy as np
import pytest
from support import REPAIRS, ROOT, edited, rows, run, source_of, through_shared_memory

from triton_mutate.grader.checks.problem import Problem
from triton_mutate.grader.checks.simulation import Simulation
from triton_mutate.grader.grade import Grader
from triton_mutate.grader.sandbox.deadline import Deadline
from triton_mutate.grader.settings import Device, Settings
from triton_mutate.search import variety
from triton_mutate.seeds import load_op, op_names
from triton_mutate.simulator.views import array_of

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", op_names())
def test_the_simulator_and_the_gpu_agree_on_every_case(name):
    op, deadline = load_op(name), Deadline(600)
    module = native.load(op.source)
    with Grader(Settings(Device.CPU)) as grader, grader.record(op.source.encode(), op, deadline) as recording:
        launches = [launch for case in op.spec.timing for trace in recording.traces(case) for launch in trace.launches]
        tile = max(recording.executable(launch).module.longest_side for launch in launches)
        listed = op.spec.cases(tile)
        for case in (*listed, *variety.rare_values(op.spec.domain, listed)):
            problem = Problem(op.spec, case, np.random.default_rng(0))
            for _, trace in zip(native.each_config(module), recording.traces(case), strict=True):
                call = trace.calls[1]
                memory = Simulation(recording, deadline).replay(call, problem.inputs)
                real = native.outputs(getattr(module, op.spec.launcher)(*native.arguments(case, problem)))
                for view, output, reference in zip(call.outputs, real, problem.references, strict=True):
                    simulated, output = array_of(memory[view.buffer], view), native.to_numpy(output)
                    reference.check(f"on {case}, the GPU's output", output)
                    differs = simulated != output  # both may have overflowed
                    distance = abs(np.where(differs, simulated, 0).astype(np.float64) - np.where(differs, output, 0))
                    assert (distance <= reference.allowed).all(), str(case)


def test_every_repair_is_right_on_the_gpu_too():
    verdicts = rows(run("grade", "--json", "--timeout", 300, *REPAIRS))
    assert len(verdicts) == len(REPAIRS)
    assert [row for row in verdicts if not row["speed"] or row["reason"] not in (None, "too_slow")] == []


def test_exercises_fail_as_predicted(tmp_path):
    faults = ["strip_boundary_mask", "downgrade_accumulator_precision", "strip_autotune_and_stages"]
    exercises = rows(run("mutate", "generate", "--op", "matmul_2d", "--fault", *faults, "--out", tmp_path, "--json"))
    verdicts = rows(run("grade", "--json", *(exercise["path"] for exercise in exercises)))
    found = {(exercise["fault"], row["reason"]) for exercise, row in zip(exercises, verdicts, strict=True)}
    assert found == set(zip(faults, ["out_of_bounds", "imprecise", "too_slow"], strict=True))


def test_faults_that_show_only_at_the_timing_shapes_do_not_stop_later_verdicts(tmp_path):
    far = "(pid // 3000)"  # zero on every case that is simulated whole
    sources = [
        edited("relu", "tl.maximum(x, 0.0)", f"tl.maximum(x, 0.0) + {far}"),
        edited("relu", "* stride_x,", f"* stride_x + {far} % 2 * (pid < tl.num_programs(0) - 1).to(tl.int64) * 2**38,"),
        edited("relu"),
    ]
    for number, source in enumerate(sources):
        (tmp_path / f"{number}.py").write_text(source)
    verdicts = rows(run("grade", "--json", *sorted(tmp_path.iterdir())))
    assert [row["reason"] for row in verdicts[:2]] == ["wrong_values", "out_of_bounds"]
    assert verdicts[2]["speed"]["ratio"] > 0


def test_ports_to_gluon(tmp_path):
    sources = {
        "add": source_of("vector_add/in_gluon"),
        "softmax": source_of("softmax_row/in_gluon"),
        "slow": edited("vector_add/in_gluon", "1024", "128", "16 // x.element_size()", "1"),
        "plain": source_of("vector_add"),
        "shared": through_shared_memory(),
        "shared_unmasked": through_shared_memory("x_ptr + i * sx, i < n", "x_ptr + i * sx"),
        "shared_wrong": through_shared_memory("(layout) +", "(layout) -"),
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    verdicts = rows(run("grade", "--json", "--task", "port", "-j", 2, *(tmp_path / f"{name}.py" for name in sources)))
    print(
        *(f"{name}: {row['verdict']}, {row['message']}" for name, row in zip(sources, verdicts, strict=True)), sep="\n"
    )
    found = {name: "right" if row["correct"] else row["reason"] for name, row in zip(sources, verdicts, strict=True)}
    wrong = {"plain": "not_triton", "shared_unmasked": "out_of_bounds", "shared_wrong": "wrong_values"}
    assert found == dict.fromkeys(sources, "right") | wrong
    assert verdicts[2]["reason"] == "too_slow"


def test_a_users_shapes_are_timed(tmp_path):
    (tmp_path / "shapes.csv").write_text("M,N,K,tB\n64,96,32,T\n33,17,1000,N\n")
    (row,) = rows(run("grade", "--json", ROOT / "seeds/matmul_2d/kernel.py", "--shapes", tmp_path / "shapes.csv"))
    assert [shape["case"][:20] for shape in row["speed"]["shapes"]] == ["a=bfloat16[64, 32], ", "a=bfloat16[33, 1000]"]
