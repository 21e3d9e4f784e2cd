"""The smoothing layer and its relatives, as functions of their inputs and weights.

Fields are ``x[batch, channel, l, m + lmax]``, with one spin for each channel. Every weight absorbs
the conjugate and the ``1 / (2 l + 1)`` of the convolution that it stands for.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from so3ref.activations import Activation, activate, magnitude_relu
from so3ref.lifts import lower
from so3ref.operators import column
from so3ref.quadrature import EulerGrid, layer_grid
from so3ref.spectra import conjugate, embed, sizes, squared_norm, support
from so3ref.transforms import so3_analysis, so3_synthesis, sphere_analysis, sphere_synthesis


def _channels(x: np.ndarray, spins: Sequence[int]) -> list[tuple[np.ndarray, int]]:
    """Each channel of a batch with its spin."""
    return list(zip(x.swapaxes(0, 1), spins, strict=True))


def _inputs(x: np.ndarray, spins: Sequence[int], conjugates: bool) -> np.ndarray:
    """The channels that a filter sees: those of ``x``, then their conjugates if asked for."""
    channels = _channels(np.asarray(x, complex), spins)
    mirrored = [conjugate(c, spin) for c, spin in channels] if conjugates else []
    return np.stack([c for c, _ in channels] + mirrored, axis=1)


def _activate_on_group(
    z: np.ndarray,
    grid: EulerGrid,
    activation: str | Activation,
    gain: ArrayLike,
    offset: ArrayLike,
    eps: float | None,
) -> np.ndarray:
    """Values of ``sigma(gain z + offset)``, with ``z`` first normalised unless ``eps`` is None."""
    z = z * support(*sizes(z))
    if eps is not None:
        z = z / np.sqrt(squared_norm(z).mean(axis=1) + eps).reshape(-1, 1, 1, 1, 1)
    a, b = np.reshape(gain, (-1, 1, 1, 1)), np.reshape(offset, (-1, 1, 1, 1))
    return activate(a * so3_synthesis(z, grid.beta, grid.alpha, grid.gamma) + b, activation)


def smoothing_layer(
    x: np.ndarray,
    w: np.ndarray,
    in_spins: Sequence[int],
    out_spins: Sequence[int],
    activation: str | Activation = "silu",
    oversample: float = 1.5,
    gain: ArrayLike = 1,
    offset: ArrayLike = 0,
    normalize: bool = False,
    conjugates: bool = False,
    eps: float = 1e-6,
) -> np.ndarray:
    """Convolve onto SO(3), activate there, and smooth each channel to its spin.

    ``z_o[l, m, n] = sum_i x_i[l, m] w[o, i, l, n]`` and ``y_o = S_q sigma(gain_o z_o + offset_o)``.

    Parameters
    ----------
    x
        Spectra ``[batch, i, l, m + lmax]``.
    w
        Weights ``[o, i, l, n + order]``. Entries with ``|n| > l`` have no effect.
    in_spins, out_spins
        One spin for each input and each output channel.
    activation
        A name in :data:`ACTIVATIONS` or a real function, applied to Re and Im apart.
    oversample
        Sets the grid on which the activation is sampled; see :func:`layer_grid`.
    gain, offset
        One complex number for each output channel, or one for all.
    normalize, eps
        Whether to divide each sample's ``z`` by ``sqrt(mean_o ||z_o||^2 + eps)`` first.
    conjugates
        Whether the conjugated channels follow all the plain ones along ``i`` in ``w``.

    Returns
    -------
    Spectra ``[batch, o, l, m + lmax]``.

    Examples
    --------
    >>> x, w = np.ones((1, 1, 1, 1)), np.full((1, 1, 1, 1), 2.0)
    >>> float(smoothing_layer(x, w, [0], [0], "quadratic").real.round(12).item())
    2.0
    """
    z = np.einsum("bilm,oiln->bolmn", _inputs(x, in_spins, conjugates), w)
    lmax, order = sizes(z)
    grid = layer_grid(lmax, order, oversample)
    values = _activate_on_group(z, grid, activation, gain, offset, eps if normalize else None)
    smoothed = [(lower(v, q, grid.gamma), q) for v, q in _channels(values, out_spins)]
    return np.stack([sphere_analysis(v, q, grid, lmax) for v, q in smoothed], axis=1)


def convolution(
    x: np.ndarray,
    w: np.ndarray,
    in_spins: Sequence[int],
    out_spins: Sequence[int],
    conjugates: bool = False,
) -> np.ndarray:
    """The convolution alone: ``y_o[l, m] = sum_i x_i[l, m] w[o, i, l]`` for ``l >= |q_o|``.

    Without an activation, smoothing to the spin ``q_o`` leaves only that column of the filter,
    and ``w[o, i, l]`` is that column.
    """
    y = np.einsum("bilm,oil->bolm", _inputs(x, in_spins, conjugates), w)
    return np.stack([column(embed(c, q), q) for c, q in _channels(y, out_spins)], axis=1)


def spin_weighted_layer(
    x: np.ndarray,
    w: np.ndarray,
    in_spins: Sequence[int],
    out_spins: Sequence[int],
    bias: ArrayLike = 0,
    activation: str | Activation = "relu",
    oversample: float = 1.5,
    conjugates: bool = False,
) -> np.ndarray:
    """A :func:`convolution` with ``w[o, i, l]``, then an activation on the sphere.

    With one real ``bias`` for each output channel, a scalar becomes ``sigma(z + bias)``, on Re
    and Im apart. Any other spin must keep its phase, and becomes ``relu(|z| + bias) z / |z|``.
    """
    z = convolution(x, w, in_spins, out_spins, conjugates)
    lmax, outputs = z.shape[-2] - 1, []
    grid = layer_grid(lmax, 0, oversample)
    biases = np.broadcast_to(bias, len(out_spins))
    for (c, q), b in zip(_channels(z, out_spins), biases, strict=True):
        values = sphere_synthesis(c, q, grid.beta, grid.alpha)
        values = magnitude_relu(values, b) if q else activate(values + b, activation)
        outputs.append(sphere_analysis(values, q, grid, lmax))
    return np.stack(outputs, axis=1)


def group_layer(
    x: np.ndarray,
    w: np.ndarray,
    activation: str | Activation = "silu",
    oversample: float = 1.5,
    gain: ArrayLike = 1,
    offset: ArrayLike = 0,
    normalize: bool = False,
    eps: float = 1e-6,
) -> np.ndarray:
    """The full-group layer, whose signals stay on SO(3).

    ``z_o[l, m, n] = sum_is x_i[l, m, s] w[o, i, l, n, s]``, and the result is the analysis of
    ``sigma(gain_o z_o + offset_o)`` at the order of ``z``. ``x`` is ``[batch, i, l, m + lmax,
    s + in_order]`` and ``w`` is ``[o, i, l, n + order, s + in_order]``. A network enters such
    layers by :func:`embed` and leaves them by :func:`column`. The other arguments are those of
    :func:`smoothing_layer`.
    """
    z = np.einsum("bilms,oilns->bolmn", x * support(*sizes(x)), np.asarray(w, complex))
    grid = layer_grid(*sizes(z), oversample)
    values = _activate_on_group(z, grid, activation, gain, offset, eps if normalize else None)
    return so3_analysis(values, grid, *sizes(z))


def right_covariance_layer(
    x: np.ndarray, w: np.ndarray, spin: int, bias: ArrayLike = 0, oversample: float = 1.5
) -> np.ndarray:
    """``z_o[l, m] = sum_is x_i[l, s] w[o, i, l, s, m]``, then ``relu(|z| + bias_o) z / |z|``.

    ``w`` is ``[o, i, l, s + lmax, m + lmax]``, and every channel has the same spin, which the
    layer keeps. It commutes with right translations, and not with rotations of the sphere.
    """
    lmax = x.shape[-2] - 1
    z = np.einsum("bils,oilsm->bolm", np.asarray(x, complex), w * support(lmax, lmax))
    grid = layer_grid(lmax, 0, oversample)
    values = sphere_synthesis(z, spin, grid.beta, grid.alpha)
    return sphere_analysis(magnitude_relu(values, np.reshape(bias, (-1, 1, 1))), spin, grid, lmax)


def degree_power(x: np.ndarray) -> np.ndarray:
    """Each degree's share of the mean of ``|x|^2``: ``sum_m |x[l, m]|^2 / (2 l + 1)``."""
    return np.sum(np.abs(x) ** 2, axis=-1) / (2 * np.arange(x.shape[-2]) + 1)


def invariant_features(x: np.ndarray, spins: Sequence[int]) -> np.ndarray:
    """Real features ``[batch, feature]`` that no rotation changes.

    In order: the real parts of the means of the scalar channels, their imaginary parts, and the
    :func:`degree_power` of every channel, channel by channel.
    """
    means = x[:, np.equal(spins, 0), 0, x.shape[-1] // 2]
    return np.concatenate([means.real, means.imag, degree_power(x).reshape(len(x), -1)], axis=1)
