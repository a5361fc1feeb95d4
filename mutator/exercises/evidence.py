"""`timings.json`: GPU measurements that ship with a seed, so that a machine with no GPU can offer speed exercises."""

import hashlib
from collections.abc import Iterable

import msgspec

from triton_mutate.grader.manifest import write_atomically
from triton_mutate.grader.verdict import Speed, UsageError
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
    path = op.folder / FILE_NAME
    if not path.exists():
        return None
    try:
        stored = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_File)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    if stored.version != VERSION:
        raise UsageError(f"{path} has format version {stored.version}; upgrade triton-mutate to read it")
    key = _key(op, code)
    return next(
        (each for each in stored.timings if (each.seed_sha256, each.mutant_sha256, each.shapes_sha256) == key), None
    )


def write_timings(op: Op, timings: Iterable[Timing]) -> None:
    content = msgspec.json.format(msgspec.json.encode(_File(VERSION, list(timings))))
    write_atomically(op.folder / FILE_NAME, content + b"\n")


def _key(op: Op, code: str) -> tuple[str, str, str]:
    seed, mutant, shapes = (
        hashlib.sha256(text.encode()).hexdigest() for text in (op.source, code, "\n".join(map(str, op.spec.timing)))
    )
    return seed, mutant, shapes
