"""Scalars, vectors and symmetric tensors as signals on SO(3), and back.

A rotation ``A`` is a point of the sphere, its third column, with a tangent frame, its first two.
At ``gamma = 0`` that frame is south and east. A tensor is lifted by feeding it the complex tangent
vector ``M = south + i east``, or its conjugate, in each slot.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.polynomial import Polynomial


def lift(values: np.ndarray, spin: int, gamma: np.ndarray) -> np.ndarray:
    """Extend ``values[..., beta, alpha]`` to SO(3): ``x(A Z(t)) = exp(-i spin t) x(A)``."""
    return values[..., None] * np.exp(-1j * spin * gamma)


def lower(values: np.ndarray, spin: int, gamma: np.ndarray) -> np.ndarray:
    """Smooth ``values[..., beta, alpha, gamma]`` to one spin, and read them at ``gamma = 0``.

    This inverts :func:`lift`.
    """
    return np.mean(values * np.exp(1j * spin * gamma), axis=-1)


def from_vector(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The spin-1 values ``-v + i u`` of a vector with east and north components."""
    return -v + 1j * u


def to_vector(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """East and north components of spin-1 values."""
    return values.imag, -values.real


def _contractions(rank: int) -> np.ndarray:
    """The matrix from components to the parts of spin ``-rank, 2 - rank, ..., rank``."""
    # The power of the variable counts the slots that hold north. The others hold east.
    M, conj_M = Polynomial([1j, -1]), Polynomial([-1j, -1])
    rows = [(M**k * conj_M ** (rank - k)).coef for k in range(rank + 1)]
    return np.array(rows, complex) / 2 ** max(rank - 1, 0)


def from_tensor(components: Sequence[np.ndarray]) -> dict[int, np.ndarray]:
    """Split a real symmetric tensor of any rank ``r`` into fields of spin ``r, r - 2, ... >= 0``.

    The part of spin ``j - k`` is ``T(M, ..., conj(M), ...) / 2^(r-1)``, with ``j`` slots of ``M``
    and ``k`` of its conjugate. A scalar is its own part.

    Parameters
    ----------
    components
        ``r + 1`` arrays, where number ``k`` has ``k`` north indices: ``(f,)``, ``(u, v)``,
        ``(T_ee, T_en, T_nn)`` and so on.

    Examples
    --------
    >>> {spin: complex(part) for spin, part in from_tensor([1.0, 2.0, 7.0]).items()}
    {0: (4+0j), 2: (3-2j)}
    """
    rank = len(components) - 1
    parts = np.tensordot(_contractions(rank), np.asarray(components), axes=1)
    return {spin: parts[(spin + rank) // 2] for spin in range(rank % 2, rank + 1, 2)}


def to_tensor(parts: Mapping[int, np.ndarray]) -> tuple[np.ndarray, ...]:
    """The components of the real symmetric tensor with these parts. Inverts :func:`from_tensor`."""
    rank = max(parts)
    every_spin = [parts[p] if p >= 0 else np.conj(parts[-p]) for p in range(-rank, rank + 1, 2)]
    return tuple(np.tensordot(np.linalg.inv(_contractions(rank)), np.array(every_spin), 1).real)
