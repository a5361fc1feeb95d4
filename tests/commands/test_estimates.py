"""Speed with no GPU, through `grade`, `mutate run` and the rewards."""

import json
import os
from dataclasses import replace

import msgspec
import pytest
from support import edited, grade_all, line_of, run

from triton_mutate import api, rewards
from triton_mutate.grader.card import shipped_card

pytestmark = pytest.mark.slow

SECOND_CONFIG = '        triton.Config({"BLOCK_SIZE": 4096}, num_warps=8),\n'
SOURCES = {
    "renamed": edited("relu", "offsets", "places", "relu_kernel", "mine") + "# tidied\n",
    "one more config": edited("row_sum", SECOND_CONFIG, SECOND_CONFIG + SECOND_CONFIG.replace("4096", "2048")),
    "one config less": edited("row_sum", SECOND_CONFIG, ""),
    "other warps": edited("relu", "BLOCK_SIZE=1024", "BLOCK_SIZE=1024, num_warps=8"),
    "slow when large": edited("relu", "BLOCK_SIZE=1024", "BLOCK_SIZE=1024 if n_elements < 2**25 else 32"),
    "untouched": edited("relu", "BLOCK_SIZE=1024", "BLOCK_SIZE=64").replace("\n", "\r\n").encode("utf-8-sig"),
    "filled": edited("relu", "torch.empty(", "torch.ones("),
    "scattered": edited(
        "relu", "pid * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)", "tl.arange(0, BLOCK_SIZE) * tl.num_programs(0) + pid"
    ),
    "wrong": edited("relu", ", mask=mask)\n\n", ")\n\n"),
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return grade_all(tmp_path_factory.mktemp("speed"), SOURCES, "--task", "optimize", "-j", "1")


def test_only_the_seeds_own_work_passes_and_only_a_stored_timing_fails(found):
    assert {name: row["verdict"] for name, row in found.items() if row["verdict"] != "unverified"} == {
        "renamed": "pass",
        "one more config": "pass",
        "untouched": "fail",
        "wrong": "fail",
    }
    assert (found["untouched"]["reason"], found["untouched"]["untouched"]) == ("too_slow", True)
    assert not any(row["speed"] for row in found.values())
    assert {name for name, row in found.items() if not row["estimate"]} == {"renamed", "one more config", "wrong"}


@pytest.mark.parametrize(("name", "measured"), [("untouched", 4.61), ("filled", 1.40), ("scattered", 11.4)])
def test_the_range_holds_what_an_h100_measures(found, name, measured):
    estimate = found[name]["estimate"]
    assert estimate["low"] < measured < estimate["high"] and estimate["ratio"] == pytest.approx(measured, rel=0.1)
    assert (estimate["target"], estimate["calibrated"]) == ("sm_90", True)


@pytest.mark.parametrize(
    ("name", "hazard", "text"),
    [
        ("filled", "needless_fill", "torch.ones"),
        ("scattered", "uncoalesced", "tl.load"),
        ("slow when large", "too_many_programs", "relu_kernel[grid]"),
    ],
)
def test_the_first_reason_names_the_line(found, name, hazard, text):
    reason = found[name]["estimate"]["reasons"][0]
    assert (reason["hazard"], reason["line"]) == (hazard, line_of(SOURCES[name], text))


def test_a_harmless_change_is_near_the_seed_with_no_reason(found):
    estimate = found["other warps"]["estimate"]
    assert estimate["low"] < 1 < estimate["high"] < 1.3
    assert not estimate["reasons"]


def test_other_cards(tmp_path):
    (tmp_path / "fix.py").write_text(SOURCES["filled"])
    card = shipped_card()
    sheet = msgspec.structs.replace(card.sheet, dram_bytes_per_us=card.sheet.dram_bytes_per_us / 2)
    mine = msgspec.json.format(msgspec.json.encode(msgspec.structs.replace(card, device="[b]Mine", sheet=sheet)))
    (tmp_path / "card.json").write_bytes(mine.decode().replace("\n", "\r\n").encode("utf-8-sig"))

    def grade(*options):
        return run("grade", "fix.py", "--device", "cpu", "--estimate", *options, cwd=tmp_path)

    shown = " ".join(grade("--target", "sm_89").stdout.split())
    assert shown.startswith("PASS") and "RTX 4090. That card is not calibrated" in shown
    estimate = json.loads(grade("--card", "card.json", "--json").stdout)["estimate"]
    assert estimate["device"] == "[b]Mine" and 160 < estimate["shapes"][-1]["seed_us"] < 210  # 93 on an H100
    row = json.loads(grade("--target", "gfx942", "--json").stdout)
    assert (row["verdict"], row["estimate"]) == ("pass", None) and "only NVIDIA's" in row["message"]
    (tmp_path / "card.json").write_bytes(mine.replace(b'"launch_us": ', b'"launch_us": -'))
    for name, complaint in (("card.json", "launch_us"), ("fix.py", "Expected `object`"), ("none.json", "is no file")):
        refused = grade("--card", name)
        assert refused.returncode == 2 and complaint in refused.stderr


def test_calibrating_needs_a_gpu(tmp_path):
    result = run("mutate", "calibrate", "--out", tmp_path / "card.json", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 2 and "needs an NVIDIA GPU" in result.stderr
    assert not (tmp_path / "card.json").exists()


def test_a_scripts_launches_are_estimated_and_its_results_stay(tmp_path):
    source = edited("relu", "tl.store(out_ptr + offsets,", "tl.atomic_add(out_ptr + offsets % 8,", "empty(", "zeros(")
    calls = 'for _ in range(2):\n    assert launch_relu(torch.ones(2**18, device="cuda")).sum() == 2**18\n'
    (tmp_path / "script.py").write_text(f"{source}\n\n{calls}")
    result = run("mutate", "run", "--estimate", "script.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert (
        f"script.py:{line_of(source, 'relu_kernel[grid]')}: `relu_kernel` on the grid (256, 1, 1), 2 times"
        in result.stderr
    )
    assert f"script.py:{line_of(source, 'tl.atomic_add')}: atomics contend" in result.stderr


def test_rewards_score_the_slow_end_of_the_range_only_if_asked(found, monkeypatch):
    near = msgspec.convert(found["other warps"], api.Verdict)
    faster = replace(near, estimate=replace(near.estimate, ratio=0.4, high=0.475))
    assert [rewards.score(verdict, estimates=True) for verdict in (near, faster)] == [0.5, 1.5]
    assert rewards.score(faster) == 0.5
    for value, is_estimated in (("", False), ("1", True)):
        monkeypatch.setenv("TRITON_MUTATE_ESTIMATES", value)
        assert (rewards._settings().estimate is not False) == is_estimated
