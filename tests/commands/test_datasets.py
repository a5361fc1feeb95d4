"""`mutate export` and `mutate solve`."""

import functools
import itertools
import json
import re
import shutil
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pyarrow.parquet
import pytest
from support import ROOT, chat_reply, chat_server, generate, read_jsonl, rows, run, solve, wait_for

from triton_mutate import api
from triton_mutate.grader.formats.candidate import without_header
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.mutator.faults import all_faults
from triton_mutate.seeds import load_op

pytestmark = pytest.mark.slow

FORMATS = {
    "sparkproof": {
        "prompt",
        "source",
        "origin",
        "split",
        "category",
        "ground_truth_code",
        "broken_code",
        "captured_error",
    },
    "sft": {"messages"},
    "dpo": {"prompt", "chosen", "rejected"},
    "trl": {"prompt", "ground_truth"},
    "verl": {"prompt", "data_source", "reward_model", "extra_info"},
}
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")
    generate(folder, "--op", "relu", "vector_add", "row_sum", "softmax_row", "--count", 10)
    generate(folder, "--op", "softplus", "--count", 2, "--vary", "--per-variant", 2, "--task", "debug")
    return folder


def export(folder, name, out, *options):
    result = run("mutate", "export", "--format", name, "--exercises", folder, "--out", out, *options)
    assert result.returncode == 0, result.stderr
    return pyarrow.parquet.read_table(out).to_pylist() if out.suffix == ".parquet" else [*map(json.loads, out.open())]


@functools.cache
def exported(folder, name):
    return export(folder, name, folder / f"{name}.jsonl", "-j", 1)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format(folder, tmp_path, name):
    found = exported(folder, name)
    if name not in ("sft", "dpo"):  # which take a while
        assert found == export(folder, name, tmp_path / "data.parquet")
    exercises, families = api.Exercises(folder), {}
    assert len(found) == 12
    for row in found:
        entry = exercises[row["task_id"]]
        assert row.keys() >= FORMATS[name]
        assert families.setdefault(load_op(entry.op).family, row["split"]) == row["split"]
        prompt = json.dumps(row.get("prompt") or row["messages"][:2])
        assert json.dumps(without_header(entry.source))[1:-1] in prompt
        assert "triton-mutate:" not in prompt
        assert not any(fault.name in prompt or fault.cause in prompt for fault in all_faults().values())
    assert set(families.values()) == {"train", "dev", "test"}
    record = json.loads((folder / f"{name}.jsonl.record.json").read_text())
    assert record.keys() >= {"version", "exported_with", "machine", "timed_on", "seed_sha256", "exercise_sha256"}
    assert record["distinct_answers"] == 5


def test_chosen_answers_explain_and_pass_and_rejected_ones_fail(folder, tmp_path):
    exercises = api.Exercises(folder)
    pairs = [row for row in exported(folder, "dpo") if row["task"] == "debug"]
    assert all("Following it back" in row["chosen"][0]["content"] for row in pairs if "mask" in row["fault"])
    for row, side in itertools.product(pairs, ("chosen", "rejected")):
        prompted, reply = without_header(exercises[row["task_id"]].source), row[side][0]["content"]
        diff, code = re.findall(r"```\w+\n(.*?)```", reply, re.DOTALL)
        (tmp_path / "fix.py").write_text(prompted)
        subprocess.run(["git", "apply", "-p0"], input=diff, text=True, cwd=tmp_path, check=True)
        assert (tmp_path / "fix.py").read_text() == code != prompted
    for side, outcome in (("chosen", "pass"), ("rejected", "fail")):
        verdicts = api.grade_all(
            [exercises.candidate(row["task_id"], row[side]) for row in pairs], api.Settings(api.Device.CPU)
        )
        assert {verdict.verdict for verdict in verdicts} == {outcome}


def test_a_prompts_symptom_is_that_of_the_code_as_it_stands_there(folder):
    exercises = api.Exercises(folder)
    found = [row for row in exported(folder, "trl") if row["task"] == "debug"]
    asked = [row["prompt"][1]["content"] for row in found]
    candidates = [exercises.candidate(row["task_id"], text) for row, text in zip(found, asked, strict=True)]
    for text, verdict in zip(asked, api.grade_all(candidates, api.Settings(api.Device.CPU)), strict=True):
        assert verdict.message in text
        assert not verdict.line or f"line     {verdict.line}\n" in text


def test_an_export_replaces_only_an_earlier_one(folder, tmp_path):
    out = tmp_path / "data.jsonl"
    export(folder, "trl", out)
    assert {row["split"] for row in export(folder, "trl", out, "--split", "dev")} == {"dev"}
    out.write_text("mine")
    assert run("mutate", "export", "--format", "sft", "--exercises", folder, "--out", out).returncode == 2
    assert out.read_text() == "mine"


def test_a_familys_split_is_the_same_in_any_pool_and_an_empty_split_is_named(folder, tmp_path):
    (tmp_path / "small").mkdir()
    lines = (folder / "manifest.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "small/manifest.jsonl").write_text("".join(line for line in lines if '"op":"softmax_row"' not in line))
    arguments = "mutate", "export", "--format", "trl", "--exercises", "small", "--out", "small/all.jsonl"
    assert "The test split is empty" in run(*arguments, cwd=tmp_path).stderr
    small, grown = (
        {(row["op"], row["split"]) for row in found}
        for found in (read_jsonl(tmp_path / "small/all.jsonl"), export(folder, "trl", tmp_path / "all.jsonl"))
    )
    assert small < grown
    assert "the test split is empty" in run(*arguments, "--split", "test", cwd=tmp_path).stderr


def test_rows_that_need_a_gpu_are_pointed_out_and_can_be_left_out(tmp_path):
    pool = ROOT / "tests/stored/first_release/pool"
    arguments = "mutate", "export", "--format", "verl", "--exercises", pool, "--out", tmp_path / "rows.jsonl"
    assert "1 rows are speed tasks" in run(*arguments).stderr
    assert "speed tasks" not in run(*arguments, "--task", "debug", "recompile").stderr
    assert {row["extra_info"]["task"] for row in read_jsonl(tmp_path / "rows.jsonl")} == {"debug", "recompile"}


def entry_of(folder, request):
    asked = request["messages"][1]["content"]
    return next(entry for entry in read_manifest(folder).values() if without_header(entry.source) in asked)


@pytest.fixture
def server(folder):
    """A model that hands the code back at first, and repairs only `relu` once it has had feedback."""

    def answer(request):
        if not request["path"].startswith("/v1/chat"):
            return 401, {"error": request["key"]}
        entry = entry_of(folder, request)
        return f"```\n{entry.solution if entry.op == 'relu' and len(request['messages']) > 2 else entry.source}```"

    with chat_server(answer) as started:
        yield started


def test_solve(folder, server, tmp_path):
    (url, requests), out = server, tmp_path / "episodes.jsonl"
    found = rows(solve(folder, url, out, "--json"))
    assert {
        (row["op"] == "relu", row["verdict"], row["attempts"]) for row in found if row["verdict"] != "unverified"
    } == {(True, "pass", 2), (False, "fail", 3)}
    last = max((request["messages"] for request in requests), key=len)
    assert [message["role"] for message in last] == ["system", "user", "assistant", "user", "assistant", "user"]
    assert "fail (" in last[3]["content"]
    assert "same as an earlier attempt" in last[5]["content"]
    assert {request["key"] for request in requests} == {"Bearer sk-not-a-real-key"}
    episode = json.loads(out.read_text().partition("\n")[0])
    assert [message["role"] for message in episode["messages"]] == ["system", "user", "assistant"]
    assert episode["metadata"].keys() >= {"provider", "model", "gateway", "task_id", "category", "validation_score"}

    requests.clear()
    table = solve(folder, url, out).stdout
    assert (requests, len(out.read_text().splitlines())) == ([], 12)
    assert all(part in table for part in ("Fault", "Op", "Difficulty", "100%", "strip_boundary_mask"))
    refused = solve(folder, f"{url}/wrong", out, model="other")
    assert (refused.returncode, len(out.read_text().splitlines())) == (4, 12)
    assert "sk-not" not in refused.stderr + out.read_text()


def test_solve_asks_again_with_other_settings_but_only_grades_again_with_another_grader(folder, tmp_path):
    out = tmp_path / "episodes.jsonl"
    with chat_server(lambda request: "No idea.") as (url, requests), chat_server(lambda request: "") as (other, more):
        for server, options, asked, episodes in [
            (url, [], 1, 1),
            (url, ["--max-tokens", 9], 2, 2),
            (url, ["--temperature", 0], 3, 3),
            (other, [], 4, 4),
            (url, ["--timeout", 50], 4, 4),
        ]:
            assert len(rows(solve(folder, server, out, "--count", 1, "--repairs", 0, "--json", *options))) == 1
            assert (len(requests + more), len(read_jsonl(out))) == (asked, episodes)


def test_solve_does_not_blame_the_model_for_a_limit_and_drops_no_exercise(folder, tmp_path):
    def answer(request):
        if "max_tokens" in request:
            return 400, {"error": {"message": "Unsupported parameter: use 'max_completion_tokens' instead."}}
        if len(request["messages"]) > 2:
            return 400, {"error": {"message": "This model's maximum context length is 900 tokens."}}
        return (200, chat_reply("Let me thi", "length")) if entry_of(folder, request).op == "relu" else "No idea."

    with chat_server(answer) as (url, _):
        result = solve(folder, url, tmp_path / "episodes.jsonl", "--max-tokens", 3, "--json")
    assert (result.returncode, len(rows(result)), "replies were cut off" in result.stderr) == (0, 12, True)
    found = {(row["op"] == "relu", row["verdict"], row["stopped_by"]) for row in rows(result)}
    assert found == {(True, "unverified", "length"), (False, "fail", "context")}


def test_solve_has_no_default_address():
    assert "Missing option '--base-url'" in run("mutate", "solve", "--model", "any").stderr


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Built-in ops, plain and varied; harvested ones; and one from a torch function, with a seed and without."""
    folder, project = tmp_path_factory.mktemp("mixed"), ROOT / "tests/harvest/project"
    options = "--script", project / "run.py", "--out", folder / "ops", "-j", 1
    assert run("mutate", "harvest", project / "kernels.py", *options).returncode == 0
    for name in ("gelu", "seeded_gelu"):
        shutil.copytree(ROOT / "docs/examples/gelu", folder / name)
    shutil.copy(ROOT / "tests/seeds/project/gelu/textbook.py", folder / "seeded_gelu/kernel.py")
    generate(folder / "pool", "--op", "relu", "--count", 2, "--task", "debug")
    generate(folder / "pool", "--op", "softplus", folder / "seeded_gelu", "--count", 4, "--task", "debug", "--vary")
    generate(folder / "pool", "--op", folder / "ops", "--count", 2)
    generate(folder / "pool", "--op", folder / "gelu", "--task", "write")
    return folder / "pool"


@pytest.mark.trainers
def test_real_trainers_take_the_exports(mixed, tmp_path):
    import datasets
    import transformers
    import trl

    from triton_mutate.rewards import trl_reward

    loaded = {}
    for name in FORMATS:
        for kind, suffix in (("json", "jsonl"), ("parquet", "parquet")):
            export(mixed, name, out := tmp_path / f"{name}.{suffix}")
            loaded[name] = datasets.load_dataset(kind, data_files=str(out), split="train", cache_dir=tmp_path / "cache")
            assert len(loaded[name]) == (9 if name in ("trl", "verl") else 8)  # the op with no seed has no answer
    truths = {row["task_id"]: row["ground_truth"] for row in loaded["trl"]}
    for side, reward in (("chosen", 1), ("rejected", 0)):
        replies, ids = list(loaded["dpo"][side]), loaded["dpo"]["task_id"]
        assert trl_reward(replies, [truths[name] for name in ids]) == [reward] * 8
    (unseeded,) = truths.keys() - set(ids)
    assert trl_reward([(ROOT / "tests/seeds/project/gelu/textbook.py").read_text()], [truths[unseeded]]) == [1]
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(
        tmp_path / "tiny"
    )
    tokenizer.save_pretrained(tmp_path / "tiny")
    common = {
        "max_steps": 1,
        "per_device_train_batch_size": 2,
        "use_cpu": True,
        "bf16": False,
        "report_to": "none",
        "logging_steps": 1,
    }
    trainers = [
        (trl.SFTTrainer, trl.SFTConfig(tmp_path, **common), "sft", {}),
        (trl.DPOTrainer, trl.DPOConfig(tmp_path, max_length=4096, **common), "dpo", {}),
        (
            trl.GRPOTrainer,
            trl.GRPOConfig(tmp_path, num_generations=2, max_completion_length=8, **common),
            "trl",
            {"reward_funcs": trl_reward},
        ),
    ]
    for kind, config, name, more in trainers:
        trainer = kind(str(tmp_path / "tiny"), args=config, train_dataset=loaded[name], **more)
        assert trainer.train().global_step == 1
    assert trainer.state.log_history[0]["rewards/trl_reward/mean"] == 0


@pytest.mark.trainers
def test_solve_against_a_real_server(mixed, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        SMALL_MODEL,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]

    def is_up():
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/health")
        except OSError:
            assert process.poll() is None

    with subprocess.Popen(serve) as process:
        try:
            wait_for(is_up)
            options = "--count", 2, "--repairs", 1, "--max-tokens", 24, "--concurrency", 1, "--json"
            result = solve(
                mixed, f"http://127.0.0.1:{port}/v1", tmp_path / "episodes.jsonl", *options, model=SMALL_MODEL
            )
        finally:
            process.kill()
    assert [(row["verdict"], row["attempts"]) for row in rows(result)] == [("unverified", 1)] * 2, result.stderr
