"""One exercise as one row, in each format that trainers load."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from triton_mutate.grader.formats.candidate import Candidate, solution_of, without_header
from triton_mutate.grader.formats.ground_truth import GroundTruth
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.datasets import prompts
from triton_mutate.mutator.datasets.observations import Observations
from triton_mutate.mutator.datasets.wrong_repairs import WrongRepair
from triton_mutate.mutator.exercises.readme import symptom
from triton_mutate.seeds import Op

Row = dict[str, Any]
REWARDED = ("trl", "verl")  # the formats that hold no answer, since a reward function grades the replies
EXPLAINED = ("sft", "dpo")  # those whose answers have a diagnosis


@dataclass(frozen=True)
class Example:
    entry: Entry
    op: Op
    split: str
    seen: Observations | None = None  # for the formats that explain a repair
    wrong: WrongRepair | None = None  # for those that hold one

    @property
    def labels(self) -> Row:
        entry = self.entry
        return {
            "task_id": entry.id,
            "op": entry.op,
            "task": entry.task.value,
            "fault": entry.fault,
            "difficulty": entry.difficulty.value,
            "split": self.split,
        }

    @property
    def prompt(self) -> list[prompts.Message]:
        return prompts.conversation(self.entry, self.op)

    @property
    def ground_truth(self) -> str:
        return str(GroundTruth.of(self.entry, self.op))

    @property
    def solution(self) -> str:
        return solution_of(self.entry, self.op)

    @property
    def answer(self) -> prompts.Message:
        return prompts.answer(self.entry, self.seen, without_header(self.solution))

    @property
    def exercise(self) -> Candidate:
        """As the prompt has it."""
        return Candidate(without_header(self.entry.source).encode(), self.op, self.entry.task)


def category(entry: Entry) -> str:
    return "debugging" if entry.task is Task.DEBUG else "optimization"


def _sparkproof(example: Example) -> Row:
    entry = example.entry
    return {
        "task_id": entry.sparkproof_id,
        "prompt": prompts.question(entry, example.op),
        "system": prompts.system(entry),
        "source": "mutation",
        "origin": "mutation",
        "split": example.split,
        "category": category(entry),
        "task_family": entry.op,
        "ground_truth_code": example.solution,
        "broken_code": entry.source,
        "mutation_reason": " ".join(change.sheet.summary for change in entry.changes),
        "gpu_architecture": entry.target,
        "captured_error": symptom(entry.evidence),
        "captured_failure_class": entry.evidence.reason.value,
    }


def _sft(example: Example) -> Row:
    return example.labels | {"messages": [*example.prompt, example.answer]}


def _dpo(example: Example) -> Row:
    """The rejected reply reads like the chosen one, but comes to other edits, which are proven to fail."""
    assert example.wrong
    rejected = prompts.answer(example.entry, example.seen, example.wrong.code, example.wrong.is_in_place)
    return example.labels | {"prompt": example.prompt, "chosen": [example.answer], "rejected": [rejected]}


def _trl(example: Example) -> Row:
    return example.labels | {"prompt": example.prompt, "ground_truth": example.ground_truth}


def _verl(example: Example) -> Row:
    return {
        "task_id": example.entry.id,
        "split": example.split,
        "data_source": "triton-mutate",
        "prompt": example.prompt,
        "ability": "triton",
        "reward_model": {"style": "rule", "ground_truth": example.ground_truth},
        "extra_info": example.labels,
    }


FORMATS: dict[str, Callable[[Example], Row]] = {
    "sparkproof": _sparkproof,
    "sft": _sft,
    "dpo": _dpo,
    "trl": _trl,
    "verl": _verl,
}
