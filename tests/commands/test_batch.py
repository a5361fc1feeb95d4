"""Grading at scale: files of replies, resuming, lost workers, the Python API, rewards and Ray."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import ROOT, children, command, descendants, generate, is_running, read_jsonl, rows, run, wait_for

from triton_mutate import api, rewards
from triton_mutate.grader.batch import ray_pool
from triton_mutate.grader.formats.ground_truth import GroundTruth
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.grader.grade import Grader
from triton_mutate.seeds import load_op

pytestmark = pytest.mark.slow

CPU = api.Settings(api.Device.CPU)


@pytest.fixture(scope="module")
def exercises(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch") / "mutants"
    generate(folder, "--op", "relu", "--fault", "strip_boundary_mask", "shrink_tile", "--count", 2)
    return folder, *sorted(read_manifest(folder).values(), key=lambda entry: entry.task)


def block(code):
    return f"```python\n{code}```"


def write_replies(path, pairs):
    path.write_text("".join(json.dumps({"task_id": task, "completion": reply}) + "\n" for task, reply in pairs))
    return path


GOOD, OTHER = "import triton\ndef launch_relu(x): ...\n", "import triton\ndef launch_relu(y): ...\n"


@pytest.mark.parametrize(
    "reply",
    [
        GOOD,
        f"Here:\n{block(GOOD)}\nUse it so:\n```\nlaunch_relu(x)\n```",
        f"<think>{block(OTHER)}</think>{block(GOOD)}",
        f"{block(OTHER)}\nNo, rather:\n~~~py\n{GOOD}~~~",
        f"{block(GOOD)}\nWhat changed:\n```python\ndef launch_relu(z): ...\n```",
        f"<answer>\n```python\n{GOOD}",
        "1. Fix it:\n\n   ```python\n" + "".join(f"   {line}\n" for line in GOOD.splitlines()) + "   ```",
        block(GOOD).replace("\n", "\r\n"),
        [{"role": "assistant", "content": block(OTHER)}, {"role": "assistant", "content": block(GOOD)}],
        [{"role": "assistant", "content": [{"type": "text", "text": block(GOOD)}]}],
        [{"type": "thinking", "thinking": block(OTHER)}, {"type": "text", "text": block(GOOD)}],
        [{"role": "user", "parts": [{"text": block(OTHER)}]}, {"role": "model", "parts": [{"text": block(GOOD)}]}],
        [
            {"type": "reasoning"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": GOOD}]},
        ],
        {"role": "Assistant", "content": block(GOOD)},
        {"choices": [{"text": block(GOOD)}]},
        *(
            block(GOOD) + end
            for end in ("<|im_end|>", "</s>", " <|eot_id|>\n", "<end_of_turn>\n<eos>", "<pad>" * 10**5)
        ),
        block(GOOD) + "<｜end▁of▁sentence｜>",
        f"<answer>{block(GOOD)}</answer> That is all.",
        f"So: <answer> {block(GOOD)}\n</answer><|im_end|>",
        f"The mask is gone. <answer>{GOOD}</answer>",
        GOOD + "<|endoftext|>",
        f"Here is the fix: {block(GOOD)}",
        f"<code>{GOOD}</code> It has a mask now.",
    ],
)
def test_the_rule_that_finds_the_code(reply):
    assert api.find_code(reply, "launch_relu") == GOOD.encode()


def test_replies_get_verdicts_and_malformed_rows_their_own_errors(exercises, tmp_path):
    folder, debug, speed = exercises
    replies = [
        (debug.id, block(debug.solution), "pass"),
        (debug.sparkproof_id, block(debug.source), "fail"),
        (speed.id, block(speed.source.replace("task=optimize", "task=debug")), "fail"),
        (debug.id, "I give up \ud800.", "fail"),
        (debug.id, f"<think>{block(debug.solution)}", "fail"),
        ("relu-nothing", "", "error"),
        (debug.id, 7, "error"),
    ]
    text = write_replies(tmp_path / "r.jsonl", [reply[:2] for reply in replies]).read_text()
    text += '\n{"task_id": 1\n[]\n' + "[" * 100_000 + "\n" + text.partition("\n")[0]
    (tmp_path / "my réplies.JSONL").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    result = run("grade", tmp_path / "my réplies.JSONL", "--json", "--device", "cpu", cwd=folder.parent)
    found = {row["row"]: row for row in rows(result)}
    expected = dict(enumerate([reply[2] for reply in replies], 1)) | {9: "error", 10: "error", 11: "error", 12: "pass"}
    assert ({number: row["verdict"] for number, row in found.items()}, result.returncode) == (expected, 2)
    assert all(f"line {number}:" in row["message"] for number, row in found.items() if row["verdict"] == "error")
    assert found[1]["task_id"] == debug.id


def test_replies_in_other_shapes_pass_and_unknown_shapes_are_malformed(exercises, tmp_path):
    folder, debug, _ = exercises
    text, asked = block(debug.solution), block(debug.source)
    body = {"choices": [{"message": {"role": "assistant", "content": text}}]}
    known = [
        {"completion": [{"type": "text", "text": text}]},
        {"completion": [{"from": "gpt", "value": text}, {"from": "human", "value": asked}]},
        {"conversations": [{"from": "human", "value": asked}, {"from": "gpt", "value": text}]},
        {"completion": [{"generated_text": [{"role": "user", "content": asked}, {"role": "model", "content": text}]}]},
        {"generated_text": text + "<|im_end|>"},
        {"completion": f"<answer>{text}</answer>"},
    ]
    unknown = [None, [], [text], [{"answer": text}], [{"role": "bot", "content": text}], [{"type": "image"}]]
    unknown += [{"choices": body["choices"] * 2}, [{"role": "assistant", "reply": text}]]
    lines = [{"task_id": debug.id, **row} for row in known]
    lines += [
        {"id": "batch_req_1", "custom_id": debug.id, "response": {"status_code": 200, "body": body}, "error": None}
    ]
    lines += [{"task_id": debug.id, "completion": reply, "text": asked} for reply in unknown]
    lines += [{"custom_id": debug.id, "response": None, "error": {"code": "batch_expired"}}]
    (tmp_path / "r.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    found = sorted(grade_replies(folder, tmp_path / "r.jsonl"), key=lambda row: row["row"])
    assert [row["verdict"] for row in found] == ["pass"] * 7 + ["error"] * 9
    assert "batch_expired" in found[-1]["message"]


def grade_replies(folder, *arguments, **options):
    return rows(run("grade", *arguments, "--exercises", folder, "--json", "--device", "cpu", "-j", 1, **options))


def test_op_and_task_apply_to_replies(exercises, tmp_path):
    folder, _, speed = exercises
    replies = write_replies(tmp_path / "r.jsonl", [(speed.id, speed.solution)])
    assert [(row["task"], row["verdict"]) for row in grade_replies(folder, replies, "--task", "debug")] == [
        ("debug", "pass")
    ]
    assert "is for relu, not softplus" in grade_replies(folder, replies, "--op", "softplus")[0]["message"]


def test_each_file_of_replies_has_one_current_verdict_for_each_reply(exercises, tmp_path):
    folder, debug, _ = exercises
    right, wrong, malformed = (debug.id, debug.solution), (debug.id, debug.source), (debug.id, 7)

    def kept(name):
        return sorted((row["row"], row["verdict"]) for row in read_jsonl(tmp_path / f"{name}.verdicts.jsonl"))

    write_replies(tmp_path / "b.jsonl", [wrong])
    for replies, paths, expected in [
        ([right, malformed, right], ["a.jsonl", "b.jsonl"], ["pass", "error", "pass"]),
        ([wrong, malformed], [tmp_path / "a.jsonl"], ["fail", "error"]),
        ([right, malformed], ["a.jsonl", tmp_path / "a.jsonl", "a.verdicts.jsonl"], ["pass", "error"]),
    ]:
        write_replies(tmp_path / "a.jsonl", replies)
        grade_replies(folder, *paths, cwd=tmp_path)
        assert (kept("a"), kept("b")) == (list(enumerate(expected, 1)), [(1, "fail")])


def test_a_killed_run_resumes_and_a_lost_worker_touches_no_verdict(exercises, tmp_path):
    folder, debug, _ = exercises
    replies = write_replies(
        tmp_path / "r.jsonl", [(debug.id, f"{[debug.solution, debug.source][n % 2]}# {n}") for n in range(60)]
    )
    kept, arguments = (
        tmp_path / "r.verdicts.jsonl",
        [replies, "--exercises", folder, "--json", "--device", "cpu", "-j", 2],
    )
    with subprocess.Popen(command("grade", *arguments), stdout=subprocess.PIPE) as process:
        for count, victim in ((5, 0), (15, -1)):
            wait_for(lambda count=count: kept.exists() and kept.read_text().count("\n") >= count)
            workers = [pid for pid in children(process.pid) if is_running(pid)]
            os.kill(workers[victim], signal.SIGKILL)
        wait_for(lambda: kept.read_text().count("\n") >= 30)
        family = descendants(process.pid)
        process.kill()
    wait_for(lambda: not any(map(is_running, family)))
    before = kept.read_text()
    kept.write_text(before + '{"version":1,"key":"cut off in the mid')
    printed = rows(run("grade", *arguments))
    assert kept.read_text().startswith(before)
    for found in (printed, map(json.loads, kept.read_text().splitlines())):
        assert sorted((row["row"], row["verdict"]) for row in found) == [
            (n + 1, ["pass", "fail"][n % 2]) for n in range(60)
        ]


def test_a_full_disk_loses_nothing(exercises, tmp_path):
    """A limit on the size of files stands in for it."""
    folder, debug, _ = exercises
    manifest = tmp_path / "manifest.jsonl"
    manifest.write_bytes(before := (folder / "manifest.jsonl").read_bytes())
    code = """
import resource, sys
from pathlib import Path
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.mutator.exercises.folder import write_exercises
entries = list(read_manifest(Path(sys.argv[1])).values())
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_exercises(Path(sys.argv[1]), entries)
"""
    result = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert "File too large" in result.stderr
    assert manifest.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir() if path.name != ".lock") == ["manifest.jsonl"]
    assert debug.id in read_manifest(tmp_path)


def test_the_python_api(exercises):
    folder, debug, speed = exercises
    assert api.grade(debug.solution, "relu", settings=CPU).verdict is api.Outcome.PASS
    assert api.grade_file(folder / debug.id / "fix.py", settings=CPU).reason is api.Reason.OUT_OF_BOUNDS
    (verdict,) = api.grade_all([api.Exercises(folder).candidate(speed.id, block(speed.solution))], CPU)
    assert (verdict.verdict, verdict.correct) == ("pass", True)
    with pytest.raises(api.UsageError, match="unknown op"):
        api.grade("", "nothing")


def test_rewards_from_exported_rows_and_many_threads(exercises, tmp_path):
    folder, debug, speed = exercises
    run("mutate", "export", "--format", "trl", "--exercises", folder, "--out", tmp_path / "trl.jsonl")
    truth = {
        row["task_id"]: row["ground_truth"]
        for row in map(json.loads, (tmp_path / "trl.jsonl").read_text().splitlines())
    }
    unverifiable = debug.solution.replace("    return out", "    torch.cuda.CUDAGraph()\n    return out")
    cases = [
        (debug, debug.solution),
        (debug, debug.source),
        (debug, "no code"),
        (speed, speed.source),
        (debug, unverifiable),
    ]
    completions = [[{"role": "assistant", "content": block(code)}] for _, code in cases]
    scores = rewards.trl_reward(
        prompts=None, completions=completions, ground_truth=[truth[entry.id] for entry, _ in cases]
    )
    assert scores == [1.0, 0.0, 0.0, 0.0, 0.0]

    def verl(case):
        return rewards.compute_score(
            data_source="x", solution_str=block(case[1]), ground_truth=truth[case[0].id], extra_info={}
        )

    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(verl, cases * 3))
    assert [row["score"] for row in found] == [1.0, 0.0, 0.0, 0.0, 0.0] * 3
    assert {tuple(row) for row in found} == {("score", "passed", "correct", "judged")}


def test_a_slow_exercise_earns_nothing_in_disguise_but_a_change_that_is_right_earns_half(exercises):
    _, _, speed = exercises
    disguised = speed.source.replace("relu_kernel", "fast").replace("    return out", "    pass\n    return out")
    truth = str(GroundTruth.of(speed, load_op("relu")))
    changed = speed.solution.replace("BLOCK_SIZE=1024", "BLOCK_SIZE=2048")
    assert rewards.trl_reward([disguised, changed, speed.solution], [truth] * 3) == [0.0, 0.5, 1.0]


def test_a_grader_that_cannot_work_raises_but_one_reply_cannot_stop_training(exercises, monkeypatch):
    _, debug, _ = exercises
    truth, failing = str(GroundTruth.of(debug, load_op("relu"))), {b"breaks it"}

    def grade_all(candidates, *options):
        outcomes = [api.Outcome.ERROR if one.source.lstrip() in failing else api.Outcome.PASS for one in candidates]
        return [api.Verdict("relu", None, outcome, "it broke", correct=outcome == "pass") for outcome in outcomes]

    monkeypatch.setattr(api, "grade_all", grade_all)
    with pytest.warns(UserWarning, match="it broke"):
        assert rewards.compute_score("", "breaks it", truth) == {"score": 0, "passed": 0, "correct": 0, "judged": 0}
    failing.add(load_op("relu").source.encode())
    with pytest.raises(api.InternalError, match="it broke"):
        rewards.trl_reward(["breaks it"], [truth])


def test_the_reward_processes_of_a_trainer_share_the_cores(exercises, monkeypatch):
    _, debug, _ = exercises
    truth, widths = str(GroundTruth.of(debug, load_op("relu"))), []
    monkeypatch.setattr("triton_mutate.grader.batch.pool.usable_cores", lambda: 64)
    monkeypatch.setattr(api, "_pools", {})
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert rewards.compute_score("", debug.solution, truth)["score"] == 1
    rewards.trl_reward([], [])
    monkeypatch.setenv("TRITON_MUTATE_JOBS", "3")
    rewards.trl_reward([], [])
    for pool in api._pools.values():
        widths.append(pool.width)
        pool.close()
    assert widths == [8, 16, 3]


def test_a_ray_worker_that_is_given_another_gpu_lets_go_of_the_first(monkeypatch):
    monkeypatch.setattr(ray_pool, "Pool", lambda *args, **options: Mock())
    monkeypatch.setattr(ray_pool, "_pools", {})
    pools = []
    for gpu in "001":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpu)
        pools.append(ray_pool._pool(api.Settings(api.Device.CUDA)))
    assert pools[0] is pools[1] is not pools[2]
    assert (pools[0].close.called, pools[2].close.called) == (True, False)


def test_a_dataset_cannot_have_code_run_outside_the_sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "op").mkdir()
    (tmp_path / "op" / "kernel.py").touch()
    (tmp_path / "op" / "spec.py").write_text("open('ran', 'w')")
    for op, complaint in ((str(tmp_path / "op"), "If you trust its spec.py"), ("op", "unknown op")):
        with pytest.raises(api.UsageError, match=complaint):
            rewards.trl_reward([""], [json.dumps({"version": 1, "op": op, "task": "debug", "digest": ""})])
    assert not (tmp_path / "ran").exists()


def test_workers_that_die_while_idle_are_no_candidates_fault():
    op, before = load_op("relu"), set(children(os.getpid()))
    with Grader(CPU) as grader:
        for number in range(4):
            source = op.source.replace("relu_kernel", f"kernel_{number}")
            assert grader.grade(api.candidate(source, "relu")).verdict.verdict == "pass"
            (fork_server,) = set(children(os.getpid())) - before
            for pid in descendants(fork_server):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                wait_for(lambda pid=pid: not is_running(pid))


def test_the_reward_scale():
    def verdict(outcome, ratio=None, correct=True):
        return api.Verdict(
            "relu",
            api.Task.DEBUG,
            api.Outcome(outcome),
            "",
            speed=ratio and api.Speed(ratio, "", "", ()),
            correct=correct,
        )

    ladder = [
        verdict("fail", correct=False),
        verdict("fail", 3.0),
        verdict("pass", 1.2),
        verdict("pass", 0.99),
        verdict("pass", 0.1),
    ]
    assert [rewards.score(rung) for rung in ladder] == [0.0, 0.5, 1.0, 1.0, 1.5]
    assert [rewards.score(verdict(outcome, correct=False)) for outcome in ("unverified", "error")] == [0.0, 0.0]


@pytest.mark.campaign
def test_a_two_node_ray_cluster_gives_the_local_verdicts_although_a_node_is_stopped(exercises, tmp_path):
    # Ray looks for its own address and for a cloud's metadata service, so it gets a network with nothing else on it.
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")
    folder, debug, _ = exercises
    replies = write_replies(
        tmp_path / "r.jsonl", [(debug.id, f"{[debug.solution, debug.source][n % 2]}# {n}") for n in range(80)]
    )
    script = [*isolated, sys.executable, Path(__file__).with_name("on_ray.py"), replies, folder]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    result = subprocess.run(script, capture_output=True, text=True, timeout=300, env=environment)
    assert result.returncode == 0, result.stderr
    local = rows(
        run("grade", replies, "--exercises", folder, "--json", "--device", "cpu", "--out", tmp_path / "local.jsonl")
    )
    assert sorted(rows(result), key=lambda row: row["row"]) == sorted(local, key=lambda row: row["row"])
    generate(tmp_path / "local", "--op", "relu")
    assert read_manifest(tmp_path / "ray") == read_manifest(tmp_path / "local") != {}
