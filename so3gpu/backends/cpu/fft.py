"""In-place FFTs of points, one ring in each lane.

Library FFTs want their own layout and a pass over memory on either side. These run in the
first-level cache between the other steps. The forward transform leaves its output in a scrambled
order and the adjoint starts from that order, which a pointwise step never notices.
"""

import cmath
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from so3gpu.backends.cpu.compiler import call, helper, kernel
from so3gpu.backends.cpu.memory import address
from so3gpu.backends.cpu.simd import POINT, REGISTERS, Code, Complex, Value

_LARGEST_UNROLLED = 13


@dataclass(frozen=True)
class Plan:
    """``passes`` has a row (kernel, blocks, span, twiddles) for each radix.

    Place ``k`` of the output holds sample ``samples[k]``, and sample ``j`` is at ``places[j]``.
    """

    passes: np.ndarray
    samples: np.ndarray
    places: np.ndarray
    twiddles: list[np.ndarray]


@cache
def plan(n: int, dtype: np.dtype) -> Plan:
    """The passes of ``x[j] = sum over k of c[k] exp(-2 pi i j k / n)``."""
    radices, passes, twiddles, span = _radices(n), [], [], n
    for radix in radices:
        span //= radix
        turns = np.outer(np.arange(span), np.arange(radix)) / (span * radix)
        roots = np.arange(radix)[None] / radix
        table = np.exp(-2j * np.pi * np.vstack([turns, roots]))
        twiddles.append(table.astype(np.result_type(dtype, np.complex64)))
        function = kernel(butterflies, dtype, radix=radix)
        passes.append((function, n // (span * radix), span, address(twiddles[-1])))
    samples = np.arange(n).reshape(radices[::-1]).T.ravel()
    return Plan(np.array(passes, np.int64).reshape(-1, 4), samples, np.argsort(samples), twiddles)


@helper("void(int64[:, ::1], int64, boolean)")
def transform(passes: np.ndarray, points: int, adjoint: bool) -> None:
    """Run a plan, or its adjoint, on the points at an address."""
    for step in range(len(passes)):
        k = len(passes) - 1 - step if adjoint else step
        call(passes[k, 0], points, passes[k, 1], passes[k, 2], passes[k, 3], adjoint)


def root(turns: float) -> complex:
    """``exp(2 pi i turns)``, with exact zeros so that no code is emitted for them."""
    value = cmath.exp(2j * cmath.pi * (turns % 1))
    return complex(*(0.0 if abs(part) < 1e-15 else part for part in (value.real, value.imag)))


def butterflies(
    code: Code, data: Value, blocks: Value, span: Value, twiddles: Value, adjoint: Value, radix: int
) -> None:
    """One decimation-in-frequency pass, or its adjoint."""
    row = 2 * code.item * radix

    def emit(sign: int, twiddled: bool) -> None:
        with code.loop(0, blocks) as block, code.loop(0, span if twiddled else 1) as j:
            first, stride = data + (block * span * radix + j) * POINT, span * POINT

            def twiddle(k: Any, point: Complex) -> Complex:
                if not twiddled or (isinstance(k, int) and k == 0):
                    return point
                factor = code.broadcast_complex(twiddles + j * row + k * 2 * code.item)
                return point * (factor if sign < 0 else factor.conjugate())

            def read(k: Any) -> Complex:
                point = code.load_point(first + stride * k)
                return twiddle(k, point) if sign > 0 else point

            def write(k: Any, point: Complex) -> None:
                code.store_point(first + stride * k, twiddle(k, point) if sign < 0 else point)

            if radix > _LARGEST_UNROLLED:
                _looped_dft(code, radix, sign, read, write, twiddles + span * row)
            else:
                for k, point in enumerate(_dft([read(k) for k in range(radix)], sign)):
                    write(k, point)

    for sign, direction in (-1, adjoint < 1), (1, adjoint > 0):
        for twiddled, width in (True, span > 1), (False, span < 2):
            with code.when(direction & width):
                emit(sign, twiddled)


def _dft(x: list[Complex], sign: int) -> list[Complex]:
    """``sum over k of x[k] exp(sign 2 pi i j k / n)``, unrolled."""
    n = len(x)
    if n == 2:
        return [x[0] + x[1], x[0] - x[1]]
    p = next(p for p in range(2, n + 1) if n % p == 0)
    if p < n:
        parts = [_dft(x[k::p], sign) for k in range(p)]
        joined = [
            _dft([parts[k][j] * root(sign * j * k / n) for k in range(p)], sign)
            for j in range(n // p)
        ]
        return [joined[j][k] for k in range(p) for j in range(n // p)]
    # For an odd prime, outputs j and n - j share their cosine and sine sums.
    half = range(1, n // 2 + 1)
    even, odd = {k: x[k] + x[-k] for k in half}, {k: x[k] - x[-k] for k in half}
    result = [sum(even.values(), x[0])] * n
    for j in half:
        cosines = sum((even[k] * root(j * k / n).real for k in half), x[0])
        sines = sum((odd[k] * root(j * k / n).imag for k in half), Complex(0, 0)) * (sign * 1j)
        result[j], result[-j] = cosines + sines, cosines - sines
    return result


def _looped_dft(code: Code, n: int, sign: int, read: Any, write: Any, roots: Value) -> None:
    """The direct sum, for a prime too large to unroll."""
    copy = code.registers(2 * n)
    with code.loop(0, n) as k:
        code.store_point(copy + k * POINT, read(k))
    with code.loop(0, n) as j:
        real, imag = code.sums(2)
        with code.loop(0, n) as k:
            factor = code.broadcast_complex(roots + j * k % n * 2 * code.item)
            term = code.load_point(copy + k * POINT) * (factor if sign < 0 else factor.conjugate())
            real.add(term.real)
            imag.add(term.imag)
        write(j, Complex(real.value, imag.value))


@cache
def _radices(n: int) -> tuple[int, ...]:
    """The fewest and most even factors whose butterflies fit in the registers."""
    if n == 1:
        return ()
    smallest = next((p for p in range(2, math.isqrt(n) + 1) if n % p == 0), n)
    factors = [r for r in range(2, REGISTERS * 3 // 8 + 1) if n % r == 0] or [smallest]
    options = (tuple(sorted((r, *_radices(n // r)))) for r in factors)
    return min(options, key=lambda radices: (len(radices), sum(radices)))
