"""One exercise as one row, in each format that trainers load."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from triton_mutate.grader.formats.candidate import solution_of
from triton_mutate.grader.formats.ground_truth import GroundTruth
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.verdict import Task
from triton_mutate.mutator.datasets import prompts
from triton_mutate.mutator.exercises.readme import symptom
from triton_mutate.seeds import Op

Row = dict[str, Any]
REWARDED = ("trl", "verl")  # the formats that hold no answer, since a reward function grades the replies


@dataclass(frozen=True)
class Example:
    entry: Entry
    op: Op
    split: str
    sibling: Entry | None  # another exercise of the op, with another fault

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
        return prompts.answer(self.entry, self.op, self.solution)


def category(entry: Entry) -> str:
    return "debugging" if entry.task is Task.DEBUG else "optimization"


def _sparkproof(example: Example) -> Row:
    entry = example.entry
    return {
        "task_id": entry.sparkproof_id,
        "prompt": prompts.question(entry, example.op),
        "system": prompts.SYSTEM,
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
    """The rejected reply reads like the chosen one, but has another diagnosis and code that is proven to fail."""
    rejected = prompts.answer(example.sibling or example.entry, example.op, example.entry.source)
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
