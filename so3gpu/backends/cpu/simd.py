"""Explicit vector code for Numba.

Numba's own vectoriser cannot keep a tile of accumulators in registers, so the innermost loops are
Python functions that *emit* LLVM vector instructions through the classes here. LLVM lowers them
for whichever processor it runs on.

A *point* is a vector of real parts followed by a vector of imaginary parts. Its lanes are
neighbouring rings, which never interact between the Wigner sums, so nothing needs shuffling.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

_WIDE = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
VECTOR = 64 if _WIDE else 32
"""Bytes in a vector."""
POINT = 2 * VECTOR
REGISTERS = 32 if _WIDE else 16

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _binary(on_floats: str, on_integers: str, flipped: bool = False) -> Callable[..., Any]:
    def operator(self: Value, other: Any) -> Any:
        if isinstance(other, Complex):
            return NotImplemented
        a, b = (self.like(other), self.ir) if flipped else (self.ir, self.like(other))
        if self.is_float:
            return Value(self.builder, getattr(self.builder, on_floats)(a, b, flags=("contract",)))
        return Value(self.builder, getattr(self.builder, on_integers)(a, b))

    return operator


def _comparison(symbol: str) -> Callable[..., Any]:
    def operator(self: Value, other: Any) -> Value:
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return Value(self.builder, compare(symbol, self.ir, self.like(other)))

    return operator


class Value:
    """An integer, or a vector of integers or floats, in the code being emitted.

    Adding 0 and multiplying by 0 or +-1 emit nothing, so formulas can be written in full.
    """

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.ir = builder, value
        self.element = getattr(value.type, "element", value.type)
        self.is_float = not isinstance(self.element, ir.IntType)

    def like(self, other: Any) -> Any:
        """``other`` as an LLVM value of this type."""
        if isinstance(other, Value):
            return other.ir
        number = float(other) if self.is_float else int(other)
        count = getattr(self.ir.type, "count", None)
        return ir.Constant(self.ir.type, [number] * count if count else number)

    def __add__(self, other: Any) -> Any:
        return self if _is(other, 0) else _binary("fadd", "add")(self, other)

    def __sub__(self, other: Any) -> Any:
        return self if _is(other, 0) else _binary("fsub", "sub")(self, other)

    def __rsub__(self, other: Any) -> Any:
        return -self if _is(other, 0) else _binary("fsub", "sub", flipped=True)(self, other)

    def __mul__(self, other: Any) -> Any:
        if _is(other, 0):
            return 0
        if _is(other, 1) or _is(other, -1):
            return self if other == 1 else -self
        return _binary("fmul", "mul")(self, other)

    def __neg__(self) -> Value:
        negate = self.builder.fneg if self.is_float else self.builder.neg
        return Value(self.builder, negate(self.ir))

    __radd__, __rmul__ = __add__, __mul__
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", flipped=True)
    __floordiv__, __mod__ = _binary("", "sdiv"), _binary("", "srem")
    __xor__, __and__ = _binary("", "xor"), _binary("", "and_")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "lshr")
    __lt__, __gt__, __ge__ = _comparison("<"), _comparison(">"), _comparison(">=")


def _is(value: Any, number: int) -> bool:
    return isinstance(value, int | float) and value == number


@dataclass(frozen=True)
class Complex:
    """A complex number whose parts are vectors or plain numbers."""

    real: Any
    imag: Any

    def __add__(self, other: Any) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Any) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Any) -> Complex:
        return Complex(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    __radd__ = __add__

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)


class Code:
    """Loads, stores, loops and functions for one kernel. Addresses and strides are in bytes."""

    def __init__(self, builder: Any, dtype: str) -> None:
        self.builder = builder
        self.item = np.dtype(dtype).itemsize
        self.lanes = VECTOR // self.item
        self._float = ir.FloatType() if self.item == 4 else ir.DoubleType()
        self._vector = ir.VectorType(self._float, self.lanes)
        self._suffix = f"v{self.lanes}f{8 * self.item}"

    def vector(self, value: Any) -> Any:
        """A vector as it is, or a number or a list of them as a constant vector."""
        if isinstance(value, Value):
            return value
        numbers = np.broadcast_to(value, self.lanes).astype(float).tolist()
        return Value(self.builder, ir.Constant(self._vector, numbers))

    def load(self, address: Value, mask: Value | None = None) -> Value:
        if mask is None:
            return self._load(address, self._vector)
        pointer = self._pointer(address, self._vector)
        arguments = pointer, _INT32(self.item), mask.ir, self.vector(0).ir
        return self._intrinsic(f"masked.load.{self._suffix}.p0", self._vector, *arguments)

    def store(self, address: Value, value: Any, mask: Value | None = None) -> None:
        vector, pointer = self.vector(value).ir, self._pointer(address, self._vector)
        if mask is None:
            self.builder.store(vector, pointer, align=self.item)
        else:
            arguments = vector, pointer, _INT32(self.item), mask.ir
            self._intrinsic(f"masked.store.{self._suffix}.p0", ir.VoidType(), *arguments)

    def load_pair(self, address: Value) -> Value:
        """One complex number as it lies in memory, repeated through a vector."""
        pair = self._load(address, ir.VectorType(self._float, 2))
        return self.shuffle(pair, pair, [0, 1] * (self.lanes // 2))

    def store_pair(self, address: Value, value: Value) -> None:
        pair = self.shuffle(value, value, [0, 1]).ir
        self.builder.store(pair, self._pointer(address, pair.type), align=self.item)

    def load_point(self, address: Value) -> Complex:
        return Complex(self.load(address), self.load(address + VECTOR))

    def store_point(self, address: Value, value: Complex) -> None:
        self.store(address, value.real)
        self.store(address + VECTOR, value.imag)

    def broadcast(self, address: Value) -> Value:
        """One real number from memory, in every lane."""
        return self._splat(self._load(address, self._float).ir)

    def broadcast_complex(self, address: Value) -> Complex:
        return Complex(self.broadcast(address), self.broadcast(address + self.item))

    def index(self, table: Value, place: Any) -> Value:
        """An entry of a table of int64."""
        return self._load(table + place * 8, _INT64)

    def load_words(self, address: Value) -> Value:
        """A 32-bit integer for each lane."""
        return self._load(address, ir.VectorType(_INT32, self.lanes))

    def words(self, integer: Value) -> Value:
        """The low 32 bits of an integer, in every lane."""
        return self._splat(self.builder.trunc(integer.ir, _INT32))

    def convert(self, integer: Value) -> Value:
        """An integer as a real number, in every lane."""
        return self._splat(self.builder.sitofp(integer.ir, self._float))

    def first_lanes(self, count: Value) -> Value:
        """A mask of the lanes below ``count``."""
        lanes = ir.Constant(ir.VectorType(_INT32, self.lanes), list(range(self.lanes)))
        return Value(self.builder, lanes) < self.words(count)

    def prefetch(self, address: Value) -> None:
        arguments = self._pointer(address, ir.IntType(8)), _INT32(0), _INT32(2), _INT32(1)
        self._intrinsic("prefetch.p0", ir.VoidType(), *arguments)

    def shuffle(self, a: Value, b: Value, lanes: Sequence[int]) -> Value:
        """The chosen lanes of ``a`` followed by ``b``."""
        mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
        return Value(self.builder, self.builder.shuffle_vector(a.ir, b.ir, mask))

    def reverse(self, vector: Value) -> Value:
        return self.shuffle(vector, vector, range(self.lanes)[::-1])

    def transpose(self, rows: Sequence[Any]) -> list[Value]:
        """Transpose a square of vectors by repeated perfect shuffles."""
        half, square = self.lanes // 2, [self.vector(row) for row in rows]
        weave = [lane // 2 + self.lanes * (lane % 2) for lane in range(self.lanes)]
        for _ in range(half.bit_length()):
            square = [
                self.shuffle(square[k], square[k + half], [lane + start for lane in weave])
                for k in range(half)
                for start in (0, half)
            ]
        return square

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Value]:
        bounds = (b.ir if isinstance(b, Value) else _INT64(b) for b in (start, stop, step))
        with cgutils.for_range_slice(self.builder, *bounds) as (index, _):
            yield Value(self.builder, index)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.ir):
            yield

    def registers(self, count: int) -> Value:
        """The address of zeroed vectors on the stack. With constant offsets they are registers."""
        slot = cgutils.alloca_once(self.builder, ir.ArrayType(self._vector, count))
        self.builder.store(ir.Constant(slot.type.pointee, None), slot)
        return Value(self.builder, self.builder.ptrtoint(slot, _INT64))

    def sums(self, count: int) -> list[Sum]:
        return [Sum(self) for _ in range(count)]

    def where(self, condition: Value, a: Any, b: Any) -> Value:
        template = next((x for x in (a, b) if isinstance(x, Value)), self.vector(0))
        chosen = self.builder.select(condition.ir, template.like(a), template.like(b))
        return Value(self.builder, chosen)

    def minimum(self, a: Value, b: Any) -> Value:
        return self.where(a < b, a, b)

    def sqrt(self, x: Value) -> Value:
        return self._intrinsic(f"sqrt.{self._suffix}", self._vector, x.ir)

    def sigmoid(self, x: Value) -> Value:
        """``1 / (1 + exp(-x))`` to rounding, since the library's ``exp`` does not vectorise."""
        bits, degree = (23, 5) if self.item == 4 else (52, 11)
        # Past these bounds the sigmoid is 0 or 1 to rounding, and its products would be subnormal.
        power = self.minimum(x * -math.log2(math.e), 3 * bits)
        power = self.where(power > -3 * bits, power, -3 * bits)
        # Adding this leaves the nearest integer in the low bits of the mantissa.
        magic = 1.5 * 2.0**bits
        rounded = power + magic
        fraction = power - (rounded - magic)
        fit = np.polynomial.Chebyshev.interpolate(np.exp2, degree, [-0.5, 0.5])
        series: Any = 0
        for coefficient in fit.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist():
            series = series * fraction + coefficient
        integers = ir.VectorType(ir.IntType(8 * self.item), self.lanes)
        exponential = self._cast(series, integers) + (self._cast(rounded, integers) << bits)
        return 1 / (1 + self._cast(exponential, self._vector))

    def _cast(self, value: Value, kind: Any) -> Value:
        return Value(self.builder, self.builder.bitcast(value.ir, kind))

    def _pointer(self, address: Value, kind: Any) -> Any:
        return self.builder.inttoptr(address.ir, kind.as_pointer())

    def _load(self, address: Value, kind: Any) -> Value:
        return Value(self.builder, self.builder.load(self._pointer(address, kind), align=4))

    def _splat(self, scalar: Any) -> Value:
        empty = ir.Constant(ir.VectorType(scalar.type, self.lanes), ir.Undefined)
        first = Value(self.builder, self.builder.insert_element(empty, scalar, _INT32(0)))
        return self.shuffle(first, first, [0] * self.lanes)

    def _intrinsic(self, name: str, result: Any, *arguments: Any) -> Value:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return Value(self.builder, self.builder.call(function, arguments))


class Sum:
    """A running sum of vectors that lives in a register across a loop."""

    def __init__(self, code: Code) -> None:
        self._builder = code.builder
        self._slot = cgutils.alloca_once_value(code.builder, code.vector(0).ir)

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    def add(self, term: Any) -> None:
        self.set(self.value + term)

    def set(self, value: Value) -> None:
        self._builder.store(value.ir, self._slot)
