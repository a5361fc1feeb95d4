"""Lets a model attempt exercises through an OpenAI-compatible server, with the grader's feedback between turns."""

import os
import urllib.parse
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from triton_mutate.base.errors import UsageError
from triton_mutate.base.storage import Journal
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.formats.replies import Exercises
from triton_mutate.grader.verdict import Outcome, Reason
from triton_mutate.mutator.datasets import prompts
from triton_mutate.mutator.datasets.formats import category

VERSION = 1
KEY_VARIABLE = "OPENAI_API_KEY"
_GIVE_UP_AFTER = 5  # failures of the server in a row


class Attempt(msgspec.Struct, frozen=True):
    reply: str
    verdict: Outcome
    reason: Reason | None
    message: str


class Metadata(msgspec.Struct, frozen=True, kw_only=True):
    provider: str = "openai-compatible"
    model: str
    gateway: str  # the server's host
    gateway_model: str  # as the server names it
    task_id: str
    category: str
    validation_score: float
    op: str
    fault: str
    difficulty: str
    verdict: Outcome
    repairs_allowed: int
    attempts: list[Attempt]


class Episode(msgspec.Struct, frozen=True, kw_only=True):
    """A SparkProof-style row: the question and the last answer. Every attempt is in its metadata."""

    version: int = VERSION
    task_id: str
    messages: list[prompts.Message]
    metadata: Metadata


class Interrupted(Exception):
    """The server or the grader failed. That says nothing of the model, so the exercise is tried again next time."""


@dataclass(frozen=True)
class Model:
    base_url: str
    name: str
    max_tokens: int | None = None
    temperature: float | None = None

    def connect(self) -> Any:
        try:
            import openai
        except ImportError:
            raise UsageError("this needs the openai client; install triton-mutate with its `solve` extra") from None
        if urllib.parse.urlsplit(self.base_url).scheme not in ("http", "https"):
            raise UsageError("--base-url must start with http:// or https://")
        return openai.OpenAI(base_url=self.base_url, api_key=os.environ.get(KEY_VARIABLE) or "none")


class Solver:
    def __init__(self, model: Model, exercises: Exercises, pool: Graders, repairs: int) -> None:
        self._model, self._exercises, self._pool, self._repairs = model, exercises, pool, repairs
        self._client = model.connect()

    def episodes(self, entries: list[Entry], out: Path, at_once: int) -> Iterator[Episode | Interrupted]:
        """Those that `out` already holds for this model, then the others as they end, which are added to it."""
        journal, left = Journal(out, Episode, VERSION), {entry.id: entry for entry in entries}
        for episode in journal:
            settings = episode.metadata.model, episode.metadata.repairs_allowed
            if settings == (self._model.name, self._repairs) and episode.task_id in left:
                del left[episode.task_id]
                yield episode
        out.touch()
        threads, in_a_row = ThreadPoolExecutor(at_once), 0
        try:
            for future in as_completed([threads.submit(self._attempt, entry) for entry in left.values()]):
                try:
                    journal.append(future.result())
                    in_a_row = 0
                    yield future.result()
                except Interrupted as problem:
                    yield problem
                    if (in_a_row := in_a_row + 1) == _GIVE_UP_AFTER:
                        return
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            self._client.close()

    def _attempt(self, entry: Entry) -> Episode:
        opening = prompts.conversation(entry, op_of(entry, self._exercises.folder))
        messages, attempts, sources = list(opening), [], set()
        for _ in range(1 + self._repairs):
            reply, served = self._ask(messages)
            candidate = self._exercises.candidate(entry.id, reply)
            verdict = self._pool.submit(candidate).result().verdict
            if verdict.verdict is Outcome.ERROR:
                raise Interrupted(verdict.message)
            attempts.append(Attempt(reply, verdict.verdict, verdict.reason, verdict.message))
            if verdict.verdict is Outcome.PASS or (verdict.verdict is Outcome.UNVERIFIED and verdict.correct):
                break
            messages += [
                {"role": "assistant", "content": reply},
                prompts.feedback(verdict, candidate.source in sources),
            ]
            sources.add(candidate.source)
        details = Metadata(
            model=self._model.name,
            gateway=urllib.parse.urlsplit(self._model.base_url).hostname or "",
            gateway_model=served,
            task_id=entry.sparkproof_id,
            category=category(entry),
            validation_score=float(verdict.verdict is Outcome.PASS),
            op=entry.op,
            fault=entry.fault,
            difficulty=entry.difficulty,
            verdict=verdict.verdict,
            repairs_allowed=self._repairs,
            attempts=attempts,
        )
        return Episode(task_id=entry.id, messages=[*opening, {"role": "assistant", "content": reply}], metadata=details)

    def _ask(self, messages: list[prompts.Message]) -> tuple[str, str]:
        options = {"max_tokens": self._model.max_tokens, "temperature": self._model.temperature}
        try:
            given = {name: value for name, value in options.items() if value is not None}
            response = self._client.chat.completions.create(model=self._model.name, messages=messages, **given)
            return _without_key(response.choices[0].message.content or ""), response.model or self._model.name
        except Exception as error:
            raise Interrupted(_without_key(f"the server failed: {type(error).__name__}: {error}")[:500]) from None


def _without_key(text: str) -> str:
    key = os.environ.get(KEY_VARIABLE, "")
    return (text.replace(key, "[key]") if len(key) >= 8 else text).encode(errors="replace").decode()
