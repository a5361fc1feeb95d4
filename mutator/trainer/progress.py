"""`progress.json`: a learner's way through a folder of exercises."""

import contextlib
import enum
import hashlib
import io
import tokenize
from collections.abc import Iterator
from pathlib import Path

import msgspec
from filelock import FileLock

from triton_mutate.base.storage import read_document, write_document

FILE_NAME = "progress.json"
VERSION = 1


class State(enum.StrEnum):
    OPEN = "open"
    PASSED = "passed"
    SKIPPED = "skipped"


class Lesson(msgspec.Struct, frozen=True):
    topic: str
    id: str


class Attempt(msgspec.Struct, frozen=True):
    digest: str  # of its code, without comments and spacing
    reason: str
    message: str
    source: str


class Work(msgspec.Struct):
    state: State = State.OPEN
    hints: int = 0
    failed: list[Attempt] = []
    estimated: bool = False  # it has passed on an estimate of its speed, and on no verdict


class Progress(msgspec.Struct):
    version: int = VERSION
    course: list[Lesson] = []
    current: str | None = None
    work: dict[str, Work] = {}
    topics_read: list[str] = []  # whose lessons have been seen
    hinted: dict[str, list[int]] = {}  # for an exercise with two faults: which of them each hint was about

    def on(self, exercise: str) -> Work:
        return self.work.setdefault(exercise, Work())


def read_progress(folder: Path) -> Progress:
    return read_document(folder / FILE_NAME, Progress, VERSION) or Progress()


@contextlib.contextmanager
def changing_progress(folder: Path) -> Iterator[Progress]:
    """Read, change and save it, while no other command can."""
    with FileLock(folder / ".lock"):
        progress = read_progress(folder)
        yield progress
        write_document(folder / FILE_NAME, progress)


def take_hint(folder: Path, exercise: str, hints: list[str]) -> list[str]:
    """One more than last time, with the earlier ones."""
    with changing_progress(folder) as progress:
        work = progress.on(exercise)
        work.hints = min(work.hints + 1, len(hints))
    return hints[: work.hints]


def code_digest(source: bytes) -> str:
    try:
        tokens = tokenize.tokenize(io.BytesIO(source).readline)
        ignored = (tokenize.COMMENT, tokenize.NL, tokenize.ENCODING)
        source = ascii([token.string.strip() or token.type for token in tokens if token.type not in ignored]).encode()
    except (SyntaxError, ValueError, tokenize.TokenError):
        pass
    return hashlib.sha256(source).hexdigest()[:16]
