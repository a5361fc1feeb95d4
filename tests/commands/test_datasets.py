"""`mutate export` and `mutate solve`."""

import json
import os
import socket
import subprocess
import sys
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow.parquet
import pytest
from support import generate, rows, run, wait_for

from triton_mutate import api
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.mutator.faults import all_faults
from triton_mutate.seeds import load_op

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
    generate(folder, "--op", "relu", "vector_add", "row_sum", "softmax_row", "--count", 12)
    return folder


def export(folder, name, out, *options):
    result = run("mutate", "export", "--format", name, "--exercises", folder, "--out", out, *options)
    assert result.returncode == 0, result.stderr
    return pyarrow.parquet.read_table(out).to_pylist() if out.suffix == ".parquet" else [*map(json.loads, out.open())]


@pytest.mark.parametrize("name", FORMATS)
def test_each_format(folder, tmp_path, name):
    found = export(folder, name, tmp_path / "data.jsonl")
    assert found == export(folder, name, tmp_path / "data.parquet")
    exercises, families = api.Exercises(folder), {}
    assert len(found) == 12
    for row in found:
        entry = exercises[row["task_id"]]
        assert row.keys() >= FORMATS[name]
        assert families.setdefault(load_op(entry.op).family, row["split"]) == row["split"]
        prompt = json.dumps(row.get("prompt") or row["messages"][:2])
        assert json.dumps(entry.source)[1:-1] in prompt
        assert not any(fault.name in prompt or fault.cause in prompt for fault in all_faults().values())
    assert set(families.values()) == {"train", "dev", "test"}
    record = json.loads((tmp_path / "data.jsonl.record.json").read_text())
    assert record.keys() >= {"version", "exported_with", "machine", "timed_on", "seed_sha256", "exercise_sha256"}


def test_chosen_answers_explain_and_pass_and_rejected_ones_fail(folder, tmp_path):
    exercises = api.Exercises(folder)
    pairs = [row for row in export(folder, "dpo", tmp_path / "dpo.jsonl") if row["task"] == "debug"]
    assert all(all_faults()[row["fault"]].cause in row["chosen"][0]["content"] for row in pairs)
    for side, outcome in (("chosen", "pass"), ("rejected", "fail")):
        verdicts = api.grade_all(
            [exercises.candidate(row["task_id"], row[side]) for row in pairs], api.Settings(api.Device.CPU)
        )
        assert {verdict.verdict for verdict in verdicts} == {outcome}


def test_an_export_replaces_only_an_earlier_one(folder, tmp_path):
    out = tmp_path / "data.jsonl"
    export(folder, "sft", out)
    assert {row["split"] for row in export(folder, "sft", out, "--split", "dev")} == {"dev"}
    out.write_text("mine")
    assert run("mutate", "export", "--format", "sft", "--exercises", folder, "--out", out).returncode == 2
    assert out.read_text() == "mine"


@pytest.fixture
def server(folder):
    """A model that hands the code back at first, and repairs only `relu` once it has had feedback."""
    entries, requests = read_manifest(folder).values(), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            requests.append((self.headers["Authorization"], messages))
            entry = next(each for each in entries if each.source in messages[1]["content"])
            code = entry.solution if entry.op == "relu" and len(messages) > 2 else entry.source
            reply = {"model": "served", "choices": [{"message": {"role": "assistant", "content": f"```\n{code}```"}}]}
            is_known = self.path.startswith("/v1/")
            self.send_response(200 if is_known else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply if is_known else {"error": self.headers["Authorization"]}).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", requests
        http.shutdown()


def solve(folder, url, out, *options, model="any"):
    environment = os.environ | {"OPENAI_API_KEY": "sk-not-a-real-key", "NO_PROXY": "127.0.0.1"}
    arguments = "--base-url", url, "--model", model, "--exercises", folder, "--out", out, "--device", "cpu"
    return run("mutate", "solve", *arguments, *options, env=environment)


def test_solve(folder, server, tmp_path):
    (url, requests), out = server, tmp_path / "episodes.jsonl"
    found = rows(solve(folder, f"{url}/v1", out, "--json"))
    assert {
        (row["op"] == "relu", row["verdict"], row["attempts"]) for row in found if row["verdict"] != "unverified"
    } == {(True, "pass", 2), (False, "fail", 3)}
    last = max((messages for _, messages in requests), key=len)
    assert [each["role"] for each in last] == ["system", "user", "assistant", "user", "assistant", "user"]
    assert "fail (" in last[3]["content"]
    assert "same as an earlier attempt" in last[5]["content"]
    assert {key for key, _ in requests} == {"Bearer sk-not-a-real-key"}
    episode = json.loads(out.read_text().partition("\n")[0])
    assert [each["role"] for each in episode["messages"]] == ["system", "user", "assistant"]
    assert episode["metadata"].keys() >= {"provider", "model", "gateway", "task_id", "category", "validation_score"}

    requests.clear()
    table = solve(folder, f"{url}/v1", out).stdout
    assert (requests, len(out.read_text().splitlines())) == ([], 12)
    assert all(part in table for part in ("Fault", "Op", "Difficulty", "100%", "strip_boundary_mask"))
    refused = solve(folder, f"{url}/wrong", out, model="other")
    assert (refused.returncode, len(out.read_text().splitlines())) == (4, 12)
    assert "sk-not" not in refused.stderr + out.read_text()


def test_solve_has_no_default_address():
    assert "Missing option '--base-url'" in run("mutate", "solve", "--model", "any").stderr


@pytest.mark.trainers
def test_real_trainers_take_the_exports(folder, tmp_path):
    import datasets
    import transformers
    import trl

    from triton_mutate.rewards import trl_reward

    loaded = {}
    for name in FORMATS:
        for kind, suffix in (("json", "jsonl"), ("parquet", "parquet")):
            export(folder, name, out := tmp_path / f"{name}.{suffix}")
            loaded[name] = datasets.load_dataset(kind, data_files=str(out), split="train", cache_dir=tmp_path / "cache")
            assert len(loaded[name]) == 12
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
        (trl.DPOTrainer, trl.DPOConfig(tmp_path, max_length=2048, **common), "dpo", {}),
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
def test_solve_against_a_real_server(folder, tmp_path):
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
                folder, f"http://127.0.0.1:{port}/v1", tmp_path / "episodes.jsonl", *options, model=SMALL_MODEL
            )
        finally:
            process.kill()
    assert [(row["verdict"], row["attempts"]) for row in rows(result)] == [("fail", 2)] * 2, result.stderr
