"""Constants, and elementwise arithmetic on integers and floats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from triton_mutate.base.errors import Unsupported
from triton_mutate.ir.dtypes import bits, is_narrow, widen
from triton_mutate.ir.module import Operation
from triton_mutate.simulator import floats, integers
from triton_mutate.simulator.floats import FLOAT32, flushed, fused_multiply_add
from triton_mutate.simulator.frame import BUILDERS, Frame, Run, implements
from triton_mutate.simulator.values import Pointers, Value

Function = Callable[..., np.ndarray]


def unsigned(function: Function) -> Function:
    """The IR's integers have no sign. They are held as signed, and read as unsigned by the ops that say so."""

    def run(*operands: np.ndarray) -> np.ndarray:
        result = function(*map(bits, operands))
        return result.astype(operands[0].dtype) if result.dtype.kind == "u" else result

    return run


def special(name: str) -> Function:
    def run(*operands: np.ndarray) -> np.ndarray:
        import scipy.special  # slow to import, and few kernels need it

        return getattr(scipy.special, name)(*operands)

    return run


def _remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Unlike C's `fmod`, this is wrong once the quotient has more digits than a float holds."""
    return np.where(np.isinf(b), a, fused_multiply_add(-np.trunc(a / b), b, a))


def _flushing(function: Function) -> Function:
    return lambda x: function(flushed(x) if x.dtype == FLOAT32 else x)


def _exp2(x: np.ndarray) -> np.ndarray:
    result = np.exp2(x)
    if x.dtype == FLOAT32:
        result *= result >= floats.SMALLEST_NORMAL
    return result


INTEGER: dict[str, Function] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": integers.divide,
    "arith.divui": unsigned(integers.divide),
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "arith.remsi": integers.remainder,
    "arith.remui": unsigned(integers.remainder),
    "arith.minsi": np.minimum,
    "arith.maxsi": np.maximum,
    "arith.minui": unsigned(np.minimum),
    "arith.maxui": unsigned(np.maximum),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "arith.shrui": unsigned(np.right_shift),
    "math.absi": np.abs,
    "tt.mulhiui": unsigned(integers.multiply_high),
}
FLOAT: dict[str, Function] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": floats.divide,
    "tt.approx_divf": floats.divide_fast,
    "arith.remf": _remainder,
    "arith.negf": np.negative,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "tt.precise_divf": np.divide,
    "tt.precise_sqrt": np.sqrt,
    "math.absf": np.abs,
    "math.rsqrt": _flushing(lambda x: 1 / np.sqrt(x)),
    "math.exp2": _exp2,
    "math.erf": _flushing(special("erf")),
    "math.fma": fused_multiply_add,
    **{f"math.{name}": getattr(np, name) for name in "exp log log2 sin cos tanh".split()},
    **{f"math.{name}": _flushing(getattr(np, name)) for name in ("sqrt", "floor", "ceil")},
}


def _integer(op: Operation) -> Run:
    function = INTEGER[op.name]
    if op.types[-1].element == "i1" and op.name not in ("arith.andi", "arith.ori", "arith.xori"):
        return lambda frame, *operands: (function(*(-bit.astype(np.int8) for bit in operands)) & 1).astype(bool)
    return lambda frame, *operands: function(*operands)


def rounded(function: Function, dtype: np.dtype) -> Run:
    """Run a function of floats, and round its result to `dtype`."""
    if is_narrow(dtype):
        return lambda frame, *operands: function(*map(widen, operands)).astype(dtype)
    return lambda frame, *operands: function(*operands).astype(dtype, copy=False)


BUILDERS.update(dict.fromkeys(INTEGER, _integer))
BUILDERS.update(dict.fromkeys(FLOAT, lambda op: rounded(FLOAT[op.name], op.types[-1].dtype)))


@implements("arith.addf", "arith.subf")
def _add(op: Operation) -> Run:
    """If it is fused with a multiplication, it gets that one's operands after its own."""
    apart = rounded(FLOAT[op.name], op.types[-1].dtype)
    if not op.fused:
        return apart
    product_first, subtracts = op.operands[0] == op.fused.results[0], op.name == "arith.subf"

    def run(frame: Frame, left: np.ndarray, right: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not frame.launch.options.hardware.fp_fusion:
            return apart(frame, left, right)
        if product_first:
            return fused_multiply_add(a, b, -right if subtracts else right)
        return fused_multiply_add(a, -b if subtracts else b, left)

    return run


@implements("tt.clampf")
def _clamp(op: Operation) -> Run:
    lowest, highest = (np.minimum, np.maximum) if op.attributes.get("propagateNan") == "all" else (np.fmin, np.fmax)
    from_below = rounded(lambda x, low, high: lowest(highest(x, low), high), op.types[-1].dtype)
    from_above = rounded(lambda x, low, high: highest(lowest(x, high), low), op.types[-1].dtype)

    def run(frame: Frame, x: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        # From sm_90 on, one instruction clamps to ±high, and it takes NaN to the top.
        at_once = frame.launch.options.hardware.capability >= 90 and (low == -high).all()
        return (from_above if at_once else from_below)(frame, x, low, high)

    return run


@implements("arith.cmpi")
def _compare_integers(op: Operation) -> Run:
    predicate = op.keywords[0]
    compare = floats.COMPARISONS[predicate[-2:]]
    if predicate[0] == "u":
        compare = unsigned(compare)
    elif predicate[0] == "s" and op.types[0].element == "i1":  # where true is -1
        return lambda frame, a, b: compare(b, a)
    return lambda frame, a, b: compare(a, b)


@implements("arith.cmpf")
def _compare_floats(op: Operation) -> Run:
    predicate = op.keywords[0]
    return lambda frame, a, b: floats.compare(predicate, a, b)


@implements("arith.select")
def _select(op: Operation) -> Run:
    def choose(condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim)), a, b)

    def run(frame: Frame, condition: np.ndarray, a: Value, b: Value) -> Value:
        if condition.size == 1:
            return a if condition.item() else b
        if isinstance(a, Pointers):
            return Pointers.at(choose(condition, a.addresses(), b.addresses()), a.shape)
        return choose(condition, a, b)

    return run


@implements("arith.constant")
def _constant(op: Operation) -> Run:
    kind, value = op.types[-1], op.attributes["value"]
    if value is None:
        raise Unsupported(f"the simulator lacks constants of {kind.dtype} whose lanes differ")
    value = value.reshape((1,) * (len(kind.shape) + 1))
    return lambda frame: value


@implements("ub.poison")
def _poison(op: Operation) -> Run:
    kind = op.types[-1]
    zero: Any = np.zeros((1,) * (len(kind.shape) + 1), np.int64 if kind.pointer else kind.dtype)
    return lambda frame: Pointers.at(zero, kind.shape) if kind.pointer else zero
