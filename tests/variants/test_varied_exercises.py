"""`mutate generate --vary`, and the verdicts and rewards of what it makes."""

import contextlib
import itertools
import random

import memorising
import pytest
from support import generate, rows, run, source_of

from triton_mutate import api, rewards
from triton_mutate.grader.formats.ground_truth import GroundTruth
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.manifest import read_manifest
from triton_mutate.mutator.variants.drawing import adapted, variants_of
from triton_mutate.mutator.variants.program import Inapplicable
from triton_mutate.seeds import load_op, op_names

CPU = api.Settings(api.Device.CPU)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("varied")
    generate(folder, "--vary", "--op", "relu", "rgb_to_grey", "--count", 4, "--task", "debug", "-j", 1)
    return folder, list(read_manifest(folder).values())


@pytest.mark.slow
def test_only_an_exercises_own_answer_earns_a_reward(pool):
    folder, entries = pool
    assert len({entry.seed for entry in entries}) == len(entries) == 4
    truths = [str(GroundTruth.of(entry, op_of(entry, folder))) for entry in entries]
    assert rewards.trl_reward([entry.seed for entry in entries], truths) == [1.0] * 4
    for policy in (memorising.recite, memorising.copy_another, lambda entry, pool: entry.source):
        assert rewards.trl_reward([policy(entry, entries) for entry in entries], truths) == [0.0] * 4


@pytest.mark.slow
def test_a_file_is_graded_by_its_variant_in_its_folder_and_away_from_it(pool, tmp_path):
    folder, (entry, *_) = pool
    (tmp_path / "mine.py").write_text(entry.solution)
    found = rows(run("grade", folder / entry.id, tmp_path / "mine.py", "--device", "cpu", "--json"))
    assert [(row["verdict"], row["reason"], row["note"]) for row in found] == [
        ("fail", entry.evidence.reason, None),
        ("pass", None, None),
    ]
    assert op_of(entry, folder).spec.contract in (folder / entry.id / "README.md").read_text()


@pytest.mark.slow
def test_right_repairs_in_other_styles_pass_on_variants():
    candidates = []
    for name in ("relu/clamped_indices", "softmax_row/online", "transpose/by_division", "softplus/log1p"):
        op, rng = load_op(name.partition("/")[0]), random.Random(name)
        for variant in itertools.islice(variants_of(op, rng), 40):
            with contextlib.suppress(Inapplicable):
                code = adapted(source_of(name), op, variant.variation, rng, restyled=False)
                candidates.append(api.Candidate(code.encode(), variant, api.Task.DEBUG))
                break
    verdicts = api.grade_all(candidates, CPU)
    assert [verdict.verdict for verdict in verdicts] == ["pass"] * 4, verdicts


@pytest.mark.campaign
@pytest.mark.parametrize("options", [("--task", "write"), ("--task", "port"), ("--task", "recompile"), ("--bugs", 2)])
def test_other_tasks_are_varied_too(tmp_path, options):
    generate(tmp_path, "--vary", "--op", "vector_add", "--count", 2, "-j", 1, *options)
    entries = read_manifest(tmp_path).values()
    assert len({entry.variation for entry in entries} - {None}) == 2
    assert {len(entry.changes) for entry in entries} == {{"write": 0, "port": 0, "recompile": 1, 2: 2}[options[1]]}


@pytest.mark.campaign
@pytest.mark.parametrize("name", op_names())
def test_every_op_has_variants_whose_seeds_are_right(name):
    variants = itertools.islice(variants_of(load_op(name), random.Random(0)), 2)
    verdicts = api.grade_all([api.Candidate(one.source.encode(), one, api.Task.DEBUG) for one in variants], CPU)
    assert [verdict.verdict for verdict in verdicts] == ["pass", "pass"], verdicts


def test_per_variant_needs_vary():
    assert "goes with --vary" in run("mutate", "generate", "--op", "relu", "--per-variant", 2).stderr


@pytest.mark.gpu
def test_a_variants_seed_is_right_on_a_gpu_and_is_timed_against_itself(tmp_path):
    ops = "relu", "softmax_row", "rgb_to_grey", "argmax_row", "matmul_2d", "layer_norm"
    generate(tmp_path, "--vary", "--op", *ops, "--count", 12, "--task", "debug")
    for entry in read_manifest(tmp_path).values():
        (tmp_path / entry.id / "fix.py").write_text(entry.solution)
    found = rows(run("grade", tmp_path, "--device", "cuda", "--json"))
    assert [(row["verdict"], bool(row["speed"])) for row in found] == [("pass", True)] * 12, found
