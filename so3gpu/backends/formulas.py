"""Pointwise formulas, written once with operators.

They run on arrays, and the backends trace them into kernels. The second argument supplies the
functions ``sqrt``, ``sigmoid`` and ``where`` for whatever kind of value the first one is.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

Activation = Callable[[Any, Any], tuple[Any, Any]]
"""Maps ``x`` to the activation's value and its slope."""


def _leaky_relu(x: Any, math: Any) -> tuple[Any, Any]:
    slope = math.where(x > 0, 1.0, 0.01)
    return slope * x, slope


def _relu(x: Any, math: Any) -> tuple[Any, Any]:
    slope = math.where(x > 0, 1.0, 0.0)
    return slope * x, slope


def _silu(x: Any, math: Any) -> tuple[Any, Any]:
    gate = math.sigmoid(x)
    value = x * gate
    return value, gate + value * (1 - gate)


def _squareplus(x: Any, math: Any) -> tuple[Any, Any]:
    half = x * 0.5
    root = math.sqrt(half * half + 1)
    return half + root - 1, 0.5 + 0.5 * half / root


def _quadratic(x: Any, math: Any) -> tuple[Any, Any]:
    return x * (0.5 + 0.25 * x), 0.5 + 0.5 * x


def _identity(x: Any, math: Any) -> tuple[Any, Any]:
    return x, 1.0


ACTIVATIONS: dict[str, Activation] = {
    "identity": _identity,
    "leaky_relu": _leaky_relu,
    "quadratic": _quadratic,
    "relu": _relu,
    "silu": _silu,
    "squareplus": _squareplus,
}


@cache
def in_place(activation: str) -> tuple[Callable[..., None], Callable[..., None]]:
    """Formulas that activate ``x``, and that take the gradient ``dy`` back through that."""

    def activate(x: Any, math: Any) -> None:
        x[...] = ACTIVATIONS[activation](x, math)[0]

    def take_back(dy: Any, x: Any, math: Any) -> None:
        dy *= ACTIVATIONS[activation](x, math)[1]

    return activate, take_back


DROPOUT_LEVELS = 1 << 16
"""Dropout rates are multiples of one over this."""


def scramble(bits: Any) -> Any:
    """A bijective hash of unsigned 32-bit integers, with MurmurHash3's multipliers."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def field_key(key: Any, field: Any) -> Any:
    """The dropout key of one field, from the call's key and the field's number."""
    return scramble(key ^ scramble(field))


def survivors(key: Any, point: Any, threshold: Any) -> tuple[Any, Any]:
    """Whether dropout keeps the real and the imaginary part at a numbered point of a field."""
    bits = scramble(key ^ point)
    return (bits & (DROPOUT_LEVELS - 1)) >= threshold, (bits >> 16) >= threshold
