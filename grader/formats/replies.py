"""Finds the code in a model's reply, and reads files of replies."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from markdown_it import MarkdownIt

from triton_mutate.base import limits
from triton_mutate.base.errors import UsageError
from triton_mutate.grader.formats.candidate import Candidate, defined_names, of_exercise
from triton_mutate.grader.formats.manifest import Entry, read_manifest

_MARKDOWN = MarkdownIt("zero").enable(["fence", "list", "blockquote"])
_IMPORTS_TRITON = re.compile(r"^(import|from) triton\b", re.MULTILINE)


def find_code(completion: Any, launcher: str) -> bytes:
    """Of the fenced blocks after any `</think>`, the last that defines the launcher and imports Triton.

    Failing that, the last that defines the launcher; with no such block, all the text. A completion is a string or a
    list of chat messages, of which the assistant's last one counts.
    """
    answer = _text_of(completion).rpartition("</think>")[2].partition("<think>")[0][-limits.REPLY_CHARACTERS :]
    blocks = [token.content for token in _MARKDOWN.parse(answer) if token.type == "fence"]
    whole = [block for block in reversed(blocks) if launcher in defined_names(block)]
    return max(whole, key=lambda block: bool(_IMPORTS_TRITON.search(block)), default=answer).encode(errors="replace")


def _text_of(completion: Any) -> str:
    if isinstance(completion, str):
        return completion
    if not isinstance(completion, list) or not all(isinstance(message, dict) for message in completion):
        raise ValueError("`completion` must be a string or a list of messages")
    content = next(
        (each.get("content") for each in reversed(completion) if each.get("role", "assistant") == "assistant"), ""
    )
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return str(content or "")


class Exercises:
    """A folder of exercises, by any of the ids that exports give them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries = list(read_manifest(folder).values())
        if not self.entries:
            raise UsageError(
                f"{folder} holds no exercises; `mutate generate` makes some, and --exercises names their folder"
            )
        self._by_id = {name.lower(): entry for entry in self.entries for name in (entry.id, entry.sparkproof_id)}

    def __getitem__(self, task_id: str) -> Entry:
        if entry := self._by_id.get(task_id.strip().lower()):
            return entry
        raise UsageError(f"{self.folder} has no exercise {task_id[:100]!r}")

    def candidate(self, task_id: str, completion: Any) -> Candidate:
        """The op and the task are the exercise's, whatever the reply says."""
        exercise = of_exercise(b"", self[task_id], self.folder)
        return exercise.answered(find_code(completion, exercise.op.spec.launcher))


class _Reply(msgspec.Struct):
    task_id: str
    completion: Any


def read_replies(path: Path, exercises: Exercises) -> Iterator[tuple[int, str | None, Candidate | str]]:
    """Each row's line number and task, with its candidate or what is wrong with it."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.ROW_CHARACTERS), ""), 1):
            task_id = None
            found: Candidate | str
            try:
                if len(line) == limits.ROW_CHARACTERS and not line.endswith("\n"):
                    while (rest := file.readline(limits.ROW_CHARACTERS)) and not rest.endswith("\n"):
                        pass
                    raise ValueError(f"it is longer than {limits.ROW_CHARACTERS:,} characters")
                if not line.strip():
                    continue
                reply = msgspec.convert(json.loads(line), _Reply)
                task_id = reply.task_id.encode(errors="replace").decode()
                found = exercises.candidate(task_id, reply.completion)
            except json.JSONDecodeError as error:
                found = f"{path}, line {number}: it is not one JSON object ({error.msg}, at column {error.colno})"
            except (ValueError, RecursionError, UsageError) as error:
                found = f"{path}, line {number}: {error}"
            yield number, task_id, found
