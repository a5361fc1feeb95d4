"""The `ground_truth` column of a dataset: all that a reward function needs, so that it needs no manifest."""

from pathlib import Path
from typing import Any

import msgspec

from triton_mutate.base.storage import decode
from triton_mutate.grader.formats.candidate import Candidate
from triton_mutate.grader.formats.known_ops import known_op
from triton_mutate.grader.formats.replies import find_code
from triton_mutate.grader.verdict import Task

VERSION = 1


class GroundTruth(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    op: str  # a built-in op's name, or the absolute path of a folder
    task: Task
    digest: str  # of the untouched exercise's traces

    @classmethod
    def parse(cls, text: str) -> "GroundTruth":
        return decode(text, cls, VERSION, "a row's ground_truth")

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    def candidate(self, completion: Any) -> Candidate:
        op = known_op(Path(self.op) if self.op.startswith("/") else self.op, "a row of the dataset")
        return Candidate(find_code(completion, op.spec.launcher), op, self.task, self.digest)
