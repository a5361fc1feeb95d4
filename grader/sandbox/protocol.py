"""The messages between the grader and its sandboxed workers, and how they travel."""

import enum
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec

from triton_mutate.base.views import Count, Record, View
from triton_mutate.capture.target import Target
from triton_mutate.capture.trace import Configs, Kernel, Launch, Line, Options, Text, Trace, bounded
from triton_mutate.grader.verdict import Reason
from triton_mutate.ir.marks import Marking

HEADER = struct.Struct("<I")  # the length of the message that follows
CANDIDATE_FILE = "candidate.py"  # what a candidate's source is called in the sandbox, whatever its real name


class Role(enum.Enum):
    RECORDER = enum.auto()
    COMPILER = enum.auto()


class Hello(Record, frozen=True):
    """The fork server's first message."""

    broken: str | None = None  # why torch and Triton cannot be used
    no_sandbox: str | None = None


class Fork(Record, frozen=True):
    """Asks the fork server for a worker. Its two pipes come with this, and the worker replies through those."""

    worker: int
    role: Role
    sandboxed: bool


class Reap(Record, frozen=True):
    """Asks the fork server to kill a worker, unless it is dead."""

    worker: int
    report: bool  # reply with its exit status


class Load(Record, frozen=True):
    """The recorder's first message. It has no reply of its own."""

    source: bytes
    launcher: str
    target: Target
    marking: Marking = Marking.NONE  # with any other, what the launcher prints is sent too
    is_kernel: bool = False  # `launcher` names a kernel, whose launches are fixed. Another `Load` may then follow


class OverLimit(Record, frozen=True):
    """A compilation that needs more of some resource than the target has."""

    kernel: Kernel
    resource: str
    needed: int
    available: int


class Invoke(Record, frozen=True):
    """Asks for one `Trace` per autotune config, or for the one with `choices`, and then `Done`."""

    arguments: tuple[View | bool | int | float, ...]
    over_limit: tuple[OverLimit, ...] = ()
    choices: tuple[Count, ...] | None = None
    launch: bytes | None = None  # a fixed launch, as JSON. The reply is then one `Launch`, and `Done`


class Done(Record, frozen=True):
    pass


class Printed(Record, frozen=True):
    """What the launcher printed in its first call. It comes before `Done` or a `Refusal`."""

    text: Text


class Refusal(Record, frozen=True):
    """Takes the place of any other reply. With no reason, the gap is ours and not the candidate's."""

    reason: Reason | None
    message: Text
    line: Line = None
    configs: Configs = ()

    @classmethod
    def of(cls, reason: Reason | None, message: str, line: int | None = None, configs: Configs = ()) -> "Refusal":
        return cls(reason, bounded(message), line, configs)


class Verify(Record, frozen=True):
    """Asks the compiler to parse, verify and print some IR."""

    ir: str
    target: Target


class Verified(Record, frozen=True):
    ir: str


class Depth(enum.Enum):
    """How far to compile."""

    RESOURCES = enum.auto()  # until memory is allocated, which is quick
    BINARY = enum.auto()
    LISTINGS = enum.auto()  # all the way, and keep the text of each stage


class Build(Record, frozen=True):
    ir: str
    options: Options
    divisible: tuple[int, ...]
    target: Target
    depth: Depth


class Built(Record, frozen=True):
    shared_memory: int
    tensor_memory: int
    metadata: str  # Triton's own, as JSON
    cubin: bytes
    listings: dict[str, str]


class Disassemble(Record, frozen=True):
    cubin: bytes


class Disassembly(Record, frozen=True):
    sass: str
    usage: str  # as cuobjdump gives it


RecorderReply = Trace | Launch | Printed | Done | Refusal
CompilerReply = Verified | Built | Disassembly | Refusal


def encode(message: Record) -> bytes:
    body = msgspec.msgpack.encode(message)
    return HEADER.pack(len(body)) + body


def read_messages(stream: BinaryIO, kind: Any) -> Iterator[Any]:
    """A worker's side: the grader's messages, until it hangs up."""
    decoder = msgspec.msgpack.Decoder(kind)
    while header := stream.read(HEADER.size):
        yield decoder.decode(stream.read(*HEADER.unpack(header)))
