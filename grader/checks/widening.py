"""Rewrites a kernel's IR to compute in fp64, and to err on request about as much as its own types may.

Memory keeps its types, and so does an op that depends on bits. After every other op that rounds comes an op that adds
an error. That error follows from the value and the run's seed, as a rounding error does, so equal values stay equal.
With seed 0 there is none.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import ml_dtypes
import numpy as np

from triton_mutate.ir.dtypes import bits, is_float, is_narrow, widen
from triton_mutate.ir.memory_effects import USES
from triton_mutate.ir.module import Block, Function, Module, Operation, Type, walk
from triton_mutate.simulator.floats import FLOAT64
from triton_mutate.simulator.frame import Frame, Run, implements
from triton_mutate.simulator.kernel import Executable
from triton_mutate.simulator.values import Value

_ROUNDINGS = 8  # that an op in fp32 may be off by. A rewrite has other ops, and the GPU's `exp` and `/` are approximate
_TF32, _FP8_SUM, _TANH = 2.0**-10, 2.0**-12, 2.0**-11
_ROUNDING = re.compile(
    r"arith\.(addf|subf|mulf|divf|remf|truncf|[su]itofp)|math\.(?!abs|floor|ceil)|tt\.(approx_|precise_|extern_)"
)
_ON_BITS = frozenset("tt.bitcast arith.bitcast tt.fp_to_fp tt.elementwise_inline_asm tt.dot_scaled".split())
_EXTERN_ON_BITS = re.compile(r"_as_|nextafter|_r[zdu]$|(float|double|int|ll)2")
_JUMPS = re.compile(r"arith\.(cmpf|fpto|remf)|math\.(floor|ceil)|tt\.(fp_to_fp|bitcast|elementwise_inline)")
_EXTERN_JUMPS = re.compile(r"floor|ceil|trunc|rint|round|nearby|fmod|remainder|sign|logb|2u?(int|ll)")


def may_jump(module: Module) -> bool:
    """Whether a small error may change a result by much."""
    return any(_JUMPS.match(op.name) or _EXTERN_JUMPS.search(op.attributes.get("symbol", "")) for op in module.ops)


@lru_cache(maxsize=64)
def widened(kernel: Executable) -> Executable:
    """Its scalar arguments must go through `as_wide`."""
    module = kernel.module
    rewriter = _Rewriter(module)
    functions = {
        name: Function(function.parameters, rewriter.region(function.blocks, errs=True))
        for name, function in module.functions.items()
    }
    return Executable(Module(module.name, functions, module.is_gluon, f"{module.fingerprint} in fp64"))


def as_wide(value: Value) -> Value:
    return widen(value).astype(FLOAT64, copy=False) if _holds_floats(value) else value


def _holds_floats(value: Value) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype)


def _is_float(kind: Type) -> bool:
    return not kind.pointer and not kind.descriptor and "f" in kind.element


def _unit(kind: Type) -> float:
    """The largest relative error of one op."""
    return float(ml_dtypes.finfo(kind.dtype).eps) / 2 * (1 if is_narrow(kind.dtype) else _ROUNDINGS)


def _sum_unit(kind: Type, count: int) -> float:
    """The same for each term of a sum, and for the total, so that together they err as a serial sum does."""
    if is_narrow(kind.dtype):  # a GPU adds those in a tree
        return _unit(kind) * math.sqrt(count.bit_length())
    return _unit(kind) * max(math.sqrt(count) / _ROUNDINGS, 1)


class _Rewriter:
    def __init__(self, module: Module) -> None:
        self._count = 0
        self._computed_with = {name for op in module.ops if op.name != "tt.store" for name in op.operands}

    def region(self, blocks: Sequence[Block], errs: bool) -> list[Block]:
        return [
            Block(block.label, block.arguments, [new for op in block.ops for new in self._rewritten(op, errs)])
            for block in blocks
        ]

    def _rewritten(self, op: Operation, errs: bool) -> Iterator[Operation]:
        is_fold = op.name in ("tt.reduce", "tt.scan")
        new = replace(op, operands=list(op.operands), results=list(op.results), fused=None)
        new.regions = [self.region(region, errs and not is_fold) for region in op.regions]
        before: list[Operation] = []
        after: list[Operation] = []

        def on_operand(position: int, name: str, kind: Type, **attributes: object) -> None:
            self._count += 1
            before.append(Operation(name, [f"%!{self._count}"], [new.operands[position]], attributes, types=(kind,)))
            new.operands[position] = before[-1].results[0]

        def on_result(position: int, name: str, kind: Type, **attributes: object) -> None:
            self._count += 1
            after.insert(0, Operation(name, [new.results[position]], [f"%!{self._count}"], attributes, types=(kind,)))
            new.results[position] = after[0].operands[0]

        for position, kind, unit in _operand_errors(op) if errs else ():
            on_operand(position, "oracle.err", kind, unit=unit, is_term=True)
        for position, kind, unit, is_term in self._result_errors(op) if errs else ():
            on_result(position, "oracle.err", kind, unit=unit, is_term=is_term)
        if op.name in USES or op.name in _ON_BITS or _EXTERN_ON_BITS.search(op.attributes.get("symbol", "")):
            for position, kind in _own_types(op):
                on_operand(position, "oracle.narrow", kind)
            for position in range(len(op.results)):
                on_result(position, "oracle.widen", Type((), "f64"))
        else:
            new.types = tuple(replace(kind, element="f64") if _is_float(kind) else kind for kind in op.types)
            if op.name == "arith.constant" and op.attributes["value"] is not None:
                value = op.attributes["value"]
                new.attributes = op.attributes | {"value": as_wide(value.reshape(1)).reshape(())}
        yield from (*before, new, *after)

    def _result_errors(self, op: Operation) -> Iterator[tuple[int, Type, float, bool]]:
        if op.name in ("tt.reduce", "tt.scan"):
            yield from ((position, kind, unit, True) for position, kind, unit in _operand_errors(op))
        elif not op.types or not _is_float(kind := op.types[-1]) or len(op.results) != 1:
            return
        elif op.name == "tt.dot":
            yield 0, kind, max(unit for _, _, unit in _operand_errors(op)), True
        elif op.name == "tt.elementwise_inline_asm":
            yield 0, kind, max(_unit(kind), _TANH * ("tanh.approx" in op.strings[0])), True
        elif _ROUNDING.match(op.name) and (op.name != "arith.truncf" or op.results[0] in self._computed_with):
            yield 0, kind, _unit(kind), False


def _operand_errors(op: Operation) -> Iterator[tuple[int, Type, float]]:
    """The terms of sums, whose order is open."""
    if op.name in ("tt.reduce", "tt.scan") and any(_ROUNDING.match(inner.name) for inner in walk(op.regions[0])):
        count = op.types[0].shape[op.attributes["axis"]]
        kinds = enumerate(op.types[: len(op.operands)])
        yield from ((position, kind, _sum_unit(kind, count)) for position, kind in kinds if _is_float(kind))
    elif op.name == "tt.dot" and _is_float(op.types[-1]):
        left, precision = op.types[0], op.attributes.get("inputPrecision", "ieee")
        unit = _sum_unit(op.types[-1], left.shape[-1])
        if left.element == "f32":
            unit = max(unit, {"tf32": _TF32, "bf16x3": 2.0**-15}.get(precision, 0))
        unit = max(unit, _FP8_SUM * left.element.startswith("f8"))
        yield from ((position, op.types[-1], unit) for position in (0, 1))
    elif op.name == "tt.atomic_rmw" and "fadd" in op.keywords:
        kind = Type((), op.types[0].element)
        yield 1, kind, 2 * _unit(kind)


def _own_types(op: Operation) -> Iterator[tuple[int, Type]]:
    """The operands that may be floats, each with the type that the op takes it in."""
    if op.name in USES:
        kinds = [Type((), "i1"), *[Type((), op.types[0].element)] * len(op.operands)]
    else:
        kinds = list(op.types)
    return ((position, kind) for position, kind in enumerate(kinds[: len(op.operands)]) if _is_float(kind))


@implements("oracle.widen")
def _widen(op: Operation) -> Run:
    return lambda frame, value: as_wide(value)


@implements("oracle.narrow")
def _narrow(op: Operation) -> Run:
    dtype = op.types[0].dtype
    return lambda frame, value: value.astype(dtype) if _holds_floats(value) else value


@implements("oracle.err")
def _err(op: Operation) -> Run:
    """A result that its type holds exactly has no error, and nor has a whole number in a sum."""
    dtype, unit, is_term = op.types[0].dtype, op.attributes["unit"], op.attributes["is_term"]
    least = float(ml_dtypes.finfo(dtype).smallest_normal)
    shift, lost = 11 - round(math.log2(unit)), 2 ** (52 - ml_dtypes.finfo(dtype).nmant) - 1

    def run_on_bits(frame: Frame, x: np.ndarray) -> np.ndarray:
        """The same in half the time, for a type with the range of fp32."""
        if not (seed := frame.launch.options.seed):
            return x
        pattern = x.view(np.int64)
        error = pattern * _multiplier(seed).view(np.int64)
        error >>= shift
        error *= (pattern & lost) != 0
        error += pattern
        return error.view(np.float64)

    def run(frame: Frame, x: np.ndarray) -> np.ndarray:
        if not (seed := frame.launch.options.seed):
            return x
        pattern = bits(x)
        mixed = (pattern ^ (pattern >> np.uint64(29))) * _multiplier(seed)
        error = mixed.view(np.int64) * (unit * 2.0**-63) * np.maximum(np.abs(x), least)
        is_exact = x == np.rint(x) if is_term or dtype == FLOAT64 else x == widen(x.astype(dtype))
        return np.where(is_exact, x, x + error)

    return run_on_bits if dtype.name in ("float32", "bfloat16") and not is_term else run


@lru_cache(maxsize=64)
def _multiplier(seed: int) -> np.uint64:
    return np.random.default_rng(seed).integers(2**64, dtype=np.uint64) | np.uint64(1)
