"""No false fails: every seed passes, and so does every repair written in another style."""

import pytest
from support import REPAIRS, grade_all, source_of

from triton_mutate.seeds import load_op, op_names

pytestmark = pytest.mark.slow

NAMES = [*op_names(), *(f"{path.parent.name}/{path.stem}" for path in REPAIRS)]


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return grade_all(tmp_path_factory.mktemp("correct"), {name: source_of(name) for name in NAMES})


@pytest.mark.parametrize("name", NAMES)
def test_passes(verdicts, name):
    row = verdicts[name]
    assert (row["verdict"], row["op"], row["speed"]) == ("pass", name.partition("/")[0], None), row


def test_every_op_has_a_repair_in_another_style():
    assert {path.parent.name for path in REPAIRS} == set(op_names())


@pytest.mark.parametrize(
    "target", ["sm_86", *(pytest.param(name, marks=pytest.mark.campaign) for name in ("sm_80", "sm_100", "sm_120"))]
)
def test_seeds_with_large_tiles_fit_other_gpus(tmp_path, target):
    sources = {name: source_of(name) for name in op_names() if "tl.dot" in source_of(name)}
    sources = {name: source for name, source in sources.items() if load_op(name).spec.runs_on(target)}
    assert [row for row in grade_all(tmp_path, sources, "--target", target).values() if row["verdict"] != "pass"] == []
