"""The `ground_truth` column of a dataset: all that a reward function needs, so that it needs no manifest."""

from pathlib import Path
from typing import Any, Self

import msgspec

from triton_mutate.base.storage import decode
from triton_mutate.grader.formats.candidate import Candidate, newer_op_note
from triton_mutate.grader.formats.completions import find_code
from triton_mutate.grader.formats.known_ops import known_op
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.formats.variants import variant_of
from triton_mutate.grader.verdict import Task
from triton_mutate.seeds import Op
from triton_mutate.seeds.variants.variation import Variation

VERSION = 3


class GroundTruth(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    op: str  # a built-in op's name, or the absolute path of a folder
    op_digest: str | None  # of the op that the exercise was proven against
    task: Task
    source: str | None  # the untouched exercise; version 1 did not keep it
    variation: Variation | None = None
    seed: str = ""  # of a variant, to judge speed and recompiles against

    @classmethod
    def of(cls, entry: Entry, op: Op) -> Self:
        return cls(
            op=op.locator,
            op_digest=entry.op_digest,
            task=entry.task,
            source=entry.source,
            variation=entry.variation,
            seed=entry.seed if entry.variation else "",
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        return decode(text, cls, VERSION, "a row's ground_truth", lambda row: {"op_digest": None, "source": None} | row)

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    def candidate(self, completion: Any) -> Candidate:
        op = known_op(Path(self.op) if self.op.startswith("/") else self.op, "a row of the dataset")
        op = variant_of(op, self.variation, self.seed)
        handed_out = (self.source.encode(),) if self.source else ()
        code = find_code(completion, op.spec.launcher)
        return Candidate(code, op, self.task, handed_out, newer_op_note(op, self.op_digest))
