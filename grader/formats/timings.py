"""`timings.json`: GPU measurements that ship with a seed, so that a machine with no GPU can offer speed exercises."""

import hashlib
from collections.abc import Iterable

import msgspec

from triton_mutate.base.storage import read_document, write_document
from triton_mutate.grader.verdict import Speed
from triton_mutate.seeds import Op

FILE_NAME = "timings.json"
VERSION = 1


class Timing(msgspec.Struct, frozen=True):
    fault: str
    seed_sha256: str
    mutant_sha256: str
    shapes_sha256: str
    ratio: float  # the mutant's time / the seed's
    device: str
    triton: str

    @classmethod
    def of(cls, op: Op, fault: str, code: str, speed: Speed) -> "Timing":
        return cls(fault, *_key(op, code), round(speed.ratio, 2), speed.device, speed.triton)


class _File(msgspec.Struct):
    version: int
    timings: list[Timing] = []


def find_timing(op: Op, code: str) -> Timing | None:
    """The measurement of exactly this mutant against exactly this seed, on the op's present timing shapes."""
    key = _key(op, code)
    found = (
        timing for timing in read_timings(op) if (timing.seed_sha256, timing.mutant_sha256, timing.shapes_sha256) == key
    )
    return next(found, None)


def read_timings(op: Op) -> list[Timing]:
    return (read_document(op.folder / FILE_NAME, _File, VERSION) or _File(VERSION)).timings


def write_timings(op: Op, timings: Iterable[Timing]) -> None:
    write_document(op.folder / FILE_NAME, _File(VERSION, list(timings)))


def _key(op: Op, code: str) -> tuple[str, str, str]:
    seed, mutant, shapes = (
        hashlib.sha256(text.encode()).hexdigest() for text in (op.source, code, "\n".join(map(str, op.spec.timing)))
    )
    return seed, mutant, shapes
