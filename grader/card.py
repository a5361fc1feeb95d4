"""A card's constants: what its data sheet says, and what was fitted to timings."""

from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec
import platformdirs
from msgspec import Meta

from triton_mutate.base.errors import UsageError
from triton_mutate.base.storage import read_document
from triton_mutate.capture.target import TARGETS, Target

VERSION = 1
SHIPPED = Path(__file__).with_name("estimate") / "h100.json"
_MOST_BYTES = 2**16
Positive = Annotated[float, Meta(ge=1e-9, le=1e9)]

# Dense fp16 flops with fp32 totals, and fp64 lanes, for each multiprocessor and cycle.
_RATES = {80: (2048, 32), 86: (512, 2), 89: (512, 2), 90: (4096, 64), 100: (8192, 64), 120: (512, 2)}


class DataSheet(msgspec.Struct, frozen=True):
    multiprocessors: Positive
    threads: Positive  # that a multiprocessor holds
    shared_memory: Positive  # its bytes
    l2_bytes: Positive
    cycles_per_us: Positive
    dram_bytes_per_us: Positive
    tensor_flops: Positive  # for each multiprocessor and cycle
    double_lanes: Positive

    @classmethod
    def of(cls, target: Target) -> "DataSheet":
        known = max((capability for capability in _RATES if capability <= target.capability), default=min(_RATES))
        return cls(
            target.multiprocessors,
            target.threads_per_multiprocessor,
            target.shared_memory + 1024,
            target.l2_mib * 2**20,
            target.clock_mhz,
            2 * target.memory_clock_mhz * target.memory_bus_bits / 8,
            *_RATES[known],
        )


class Constants(msgspec.Struct, frozen=True):
    """`estimate/model.py` shows what each one does. These values are where a fit starts from."""

    launch_us: Positive = 2.0
    read_efficiency: Positive = 0.9  # shares of the data sheet's rates
    write_efficiency: Positive = 0.9
    tensor_efficiency: Positive = 0.9
    l2_share: Positive = 0.6  # of its size, that data stays in
    scattered_cost: Positive = 0.2  # on top of a dense byte's
    old_flop_cost: Positive = 0.6  # and of a `wgmma` flop's
    l2_bytes: Positive = 64.0  # for each multiprocessor and cycle, when all are busy
    port_bytes: Positive = 64.0  # and for one alone
    second_pass_distance: Positive = 0.7  # the share of the running programs' data that comes between two passes
    store_cost: Positive = 1.5  # against a load
    # Cycles of a multiprocessor.
    instruction: Positive = 0.25
    integer: Positive = 0.5
    special: Positive = 2.0
    shared: Positive = 1.0
    shared_atomic: Positive = 8.0
    request: Positive = 1.0
    line: Positive = 1.0
    spill: Positive = 2.0
    loaded_line: Positive = 1.0  # asking L2 for a cache line, besides its sectors
    stored_line: Positive = 2.0
    partial_store: Positive = 1.0
    atomic_sector: Positive = 4.0
    tma_copy: Positive = 30.0
    program_start: Positive = 150.0
    torch_element: Positive = 0.5
    # Cycles that a warp waits.
    program_wait: Positive = 500.0
    warp_start: Positive = 10.0
    warp_instruction: Positive = 1.5
    stall: Positive = 1.0
    branch: Positive = 15.0
    dram_wait: Positive = 700.0
    l2_wait: Positive = 350.0
    l1_wait: Positive = 40.0
    straggler_wait: Positive = 50.0  # more, each time that the cache lines which it waits for double
    pipelined_wait: Positive = 700.0
    spill_wait: Positive = 40.0
    missed_spill_wait: Positive = 200.0
    barrier: Positive = 25.0
    fence: Positive = 1000.0
    queued_atomic: Positive = 1.0
    lock_turn: Positive = 4000.0
    # How sharply the slowest of several limits decides, less 1.
    sharpness: Positive = 3.0
    pipe_sharpness: Positive = 2.0
    serial_share: Positive = 0.8  # of a program's work, that does not overlap its own waits
    exposed_share: Positive = 0.5  # of a trip's work, that comes before the next loads can start
    ramp: Positive = 0.5  # of a program's time, that is added for the first to start and the last to end


class Spread(msgspec.Struct, frozen=True):
    """How far the log of a ratio may be out: at least, and for each limit when it alone decides one side."""

    least: Positive = 0.04
    distance: Positive = 0.1  # for each factor of e between the two sides
    dram: Positive = 0.1
    l2: Positive = 0.3
    compute: Positive = 0.3
    tensor: Positive = 0.3
    latency: Positive = 0.3
    spills: Positive = 0.5
    starts: Positive = 0.1
    atomics: Positive = 0.5
    launch: Positive = 0.3
    shared_error: Positive = 0.4  # the share of those that stays when both sides have the same limit


class Card(msgspec.Struct, frozen=True):
    version: int
    device: Annotated[str, Meta(max_length=200)]
    target: Annotated[str, Meta(max_length=20)]
    sheet: DataSheet
    constants: Constants
    spread: Spread
    triton: Annotated[str, Meta(max_length=50)] = ""  # that it was calibrated with
    kernels: int = 0  # and on how many; none if it is not calibrated


def read_card(path: Path) -> Card:
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise UsageError(f"{path} is no file of at most {_MOST_BYTES >> 10} KiB that `mutate calibrate` wrote")
    card = read_document(path, Card, VERSION)
    assert card
    return card


def own_card_file(target: str) -> Path:
    return platformdirs.user_data_path("triton-mutate") / "cards" / f"{target}.json"


def own_cards() -> list[Card]:
    """Those that were calibrated on this machine."""
    return [read_card(path) for path in sorted(own_card_file("").parent.glob("sm_*.json"))]


@cache
def shipped_card() -> Card:
    return read_card(SHIPPED)


def target_of(card: Card) -> Target:
    """What to compile for, to estimate with these constants."""
    if card.target not in TARGETS:
        raise UsageError(f"the constants are for {card.target}, which is none of the targets {', '.join(TARGETS)}")
    return TARGETS[card.target]


def card_for(target: Target, chosen: Card | None = None) -> Card:
    """The chosen one, or this machine's, or the H100's, whose constants go with the data sheet of any other target."""
    if chosen and chosen.target != target.name:
        raise UsageError(f"the card's constants are for {chosen.target}, and the target is {target.name}")
    for card in (chosen, *own_cards(), shipped_card()):
        if card and card.target == target.name:
            return card
    sheet = DataSheet.of(TARGETS.get(target.name, target))
    device = TARGETS.get(target.name, target).device
    return Card(VERSION, device, target.name, sheet, shipped_card().constants, shipped_card().spread)
