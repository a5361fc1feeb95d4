"""Lets a model attempt exercises through an OpenAI-compatible server, with the grader's feedback between turns."""

import enum
import hashlib
import os
import re
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import msgspec

from triton_mutate.base.errors import UsageError
from triton_mutate.base.outputs import begins_with, check_output
from triton_mutate.base.storage import Journal
from triton_mutate.grader.batch.kept import judge_digest
from triton_mutate.grader.batch.pool import Graders
from triton_mutate.grader.formats.completions import text_of
from triton_mutate.grader.formats.known_ops import op_of
from triton_mutate.grader.formats.manifest import Entry
from triton_mutate.grader.formats.replies import Exercises
from triton_mutate.grader.verdict import Outcome, Reason, Verdict
from triton_mutate.mutator.datasets import prompts
from triton_mutate.mutator.datasets.formats import category
from triton_mutate.seeds import Op

VERSION = 2
KEY_VARIABLE = "OPENAI_API_KEY"
_GIVE_UP_AFTER = 5  # failures of the server in a row
_TOO_LONG = re.compile(
    r"context|too (long|large|many tokens)|max\w*[ _](model[ _])?len|exceed.*tokens|tokens.*(exceed|must be)",
    re.IGNORECASE,
)
_is_episodes = begins_with(r'\{\s*"version":\s*\d+,\s*"task_id":\s*"[^"]*",\s*"messages":')


class Limit(enum.StrEnum):
    LENGTH = "length"  # the last reply was cut off
    CONTEXT = "context"  # the next turn did not fit


class Attempt(msgspec.Struct, frozen=True):
    reply: str
    verdict: Outcome
    reason: Reason | None
    message: str
    cut_off: bool = False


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
    stopped_by: Limit | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    asked: str | None = None  # a digest of the server, the model, its settings and the prompt; version 1 has none
    judge: str | None = None  # and one of the grader and the op


class Episode(msgspec.Struct, frozen=True, kw_only=True):
    """A SparkProof-style row: the question and the last answer. Every attempt is in its metadata."""

    version: int = VERSION
    task_id: str
    messages: list[prompts.Message]
    metadata: Metadata


class Interrupted(Exception):
    """The server or the grader failed. That says nothing of the model, so the exercise is tried again next time."""


class _ContextFull(Interrupted):
    pass


@dataclass(frozen=True)
class Model:
    base_url: str
    name: str
    max_tokens: int | None = None
    temperature: float | None = None

    @property
    def server(self) -> str:
        """Without any password or query, which may hold a key."""
        parts = urllib.parse.urlsplit(self.base_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{parts.path.rstrip('/')}"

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
        self._limit_name = "max_tokens"
        self.others = 0  # episodes in the file that this run cannot use

    def episodes(self, entries: list[Entry], out: Path, at_once: int) -> Iterator[Episode | Interrupted]:
        """Those that `out` already holds for this model and these settings, then the others, which are added to it.

        If only the grader has changed since, the stored replies are graded again, and not asked for again.
        """
        check_output(out, "a file of episodes", _is_episodes)
        journal, left = Journal(out, Episode, VERSION, migrate=lambda row: row), []
        stored = {_subject(episode): episode for episode in journal}
        for entry in entries:
            episode = stored.pop((entry.id, self._asked(entry)), None)
            if episode and episode.metadata.judge == judge_digest(self._pool, self._op(entry)):
                yield episode
            else:
                left.append((entry, episode.metadata if episode else None))
        wanted = {entry.id for entry in entries}
        self.others = sum(episode.task_id in wanted for episode in stored.values())
        in_a_row = 0
        with ThreadPool(at_once) as threads:  # its threads do not hold up the exit while a server is silent
            for ended in threads.imap_unordered(self._attempt_or_problem, left):
                in_a_row = in_a_row + 1 if isinstance(ended, Interrupted) else 0
                if isinstance(ended, Episode):
                    journal.append(ended)
                yield ended
                if in_a_row == _GIVE_UP_AFTER:
                    break
        if any(earlier for _, earlier in left):
            journal.keep_last(_subject)

    def _attempt_or_problem(self, work: tuple[Entry, Metadata | None]) -> Episode | Interrupted:
        try:
            return self._attempt(*work)
        except Interrupted as problem:
            return problem

    def _op(self, entry: Entry) -> Op:
        return op_of(entry, self._exercises.folder)

    def _asked(self, entry: Entry) -> str:
        model, prompt = self._model, prompts.conversation(entry, self._op(entry))
        request = model.server, model.name, model.max_tokens, model.temperature, self._repairs, prompt
        return hashlib.sha256(ascii(request).encode()).hexdigest()[:16]

    def _attempt(self, entry: Entry, earlier: Metadata | None) -> Episode:
        opening = prompts.conversation(entry, self._op(entry))
        messages, sources, stopped_by = list(opening), set(), None
        attempts: list[Attempt] = []
        for turn in range(1 + self._repairs):
            try:
                if earlier and turn < len(earlier.attempts):
                    reply, cut_off, served = (
                        earlier.attempts[turn].reply,
                        earlier.attempts[turn].cut_off,
                        earlier.gateway_model,
                    )
                else:
                    reply, cut_off, served = self._ask(messages)
            except _ContextFull:
                if not attempts:
                    raise
                stopped_by = Limit.CONTEXT
                break
            candidate = self._exercises.candidate(entry.id, reply)
            verdict = self._pool.submit(candidate).result().verdict
            if verdict.verdict is Outcome.ERROR:
                raise Interrupted(verdict.message)
            is_solved = verdict.verdict is Outcome.PASS or (
                verdict.verdict is Outcome.UNVERIFIED and verdict.correct and not verdict.untouched
            )
            if cut_off and not is_solved:
                stopped_by = Limit.LENGTH
                verdict = Verdict(
                    entry.op, entry.task, Outcome.UNVERIFIED, "the reply was cut off at the limit of its length"
                )
            attempts.append(Attempt(reply, verdict.verdict, verdict.reason, verdict.message, cut_off))
            if is_solved or cut_off:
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
            stopped_by=stopped_by,
            max_tokens=self._model.max_tokens,
            temperature=self._model.temperature,
            asked=self._asked(entry),
            judge=judge_digest(self._pool, self._op(entry)),
        )
        return Episode(task_id=entry.id, messages=[*opening, {"role": "assistant", "content": reply}], metadata=details)

    def _ask(self, messages: list[prompts.Message]) -> tuple[str, bool, str]:
        """The reply, whether it was cut off, and the model as the server names it."""
        options = {self._limit_name: self._model.max_tokens, "temperature": self._model.temperature}
        given = {name: value for name, value in options.items() if value is not None}
        try:
            response = self._client.chat.completions.create(model=self._model.name, messages=messages, **given)
            choice = response.choices[0]
            reply = _without_key(text_of(choice.message.content or ""))
            return reply, choice.finish_reason == "length", response.model or self._model.name
        except Exception as error:
            is_refusal = getattr(error, "status_code", None) in (400, 413, 422)
            said = _without_key(f"the server failed: {type(error).__name__}: {error}")[:500]
            if is_refusal and _TOO_LONG.search(str(error)):
                raise _ContextFull(said) from None
            if is_refusal and "max_tokens" in given and "max_completion_tokens" in str(error):
                self._limit_name = "max_completion_tokens"  # the only name that reasoning models take
                return self._ask(messages)
            raise Interrupted(said) from None


def _subject(episode: Episode) -> tuple[str, str]:
    details = episode.metadata
    return episode.task_id, details.asked or f"{details.model} {details.repairs_allowed}"


def _without_key(text: str) -> str:
    key = os.environ.get(KEY_VARIABLE, "")
    return (text.replace(key, "[key]") if len(key) >= 8 else text).encode(errors="replace").decode()
