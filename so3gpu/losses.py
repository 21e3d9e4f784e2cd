"""Losses. Each returns its value, as an array on the device, and the prediction's gradient.

Values are ``[batch, channel, latitude, longitude]``, complex for a vector, and spectra are
``[batch, channel, l, m + lmax]``. A loss is a mean over samples and channels.
"""

from collections.abc import Sequence

import numpy as np

from so3gpu.backends import backend_of, on_device
from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.spectrum import Array, lmax_of


@on_device
def spectral_mse(prediction: Array, target: Array) -> tuple[Array, Array]:
    """Area mean of the squared error, from spectra: ``sum of |error|^2 / (2l + 1)``."""
    backend = backend_of(prediction)
    degrees = backend.xp.arange(lmax_of(prediction) + 1, dtype=backend.real)
    return mse(prediction, target, 1 / (2 * degrees[:, None] + 1))


@on_device
def mse(prediction: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """``sum of weights |error|^2``. The target does not matter where a weight is 0, even a NaN."""
    error, weights = _error(prediction, target, weights)
    return (weights * (error.conj() * error).real).sum(), 2 * weights * error


@on_device
def distance(prediction: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """``sum of weights |error|``."""
    error, weights = _error(prediction, target, weights)
    length = abs(error)
    return (weights * length).sum(), weights * error / (length + (length == 0))


@on_device
def squared_error(prediction: Array, target: Array) -> tuple[Array, Array]:
    """Mean squared error of an invariant head's values ``[batch, output]``."""
    backend = backend_of(prediction)
    error = prediction - backend.checked(target, prediction.shape, "the target")
    return (error * error).mean(), error * (2 / error.size)


@on_device
def cross_entropy(scores: Array, labels: Sequence[int]) -> tuple[Array, Array]:
    """Mean of ``-log softmax(scores)[label]``, for an invariant head's ``[batch, class]``."""
    backend, (batch, classes) = backend_of(scores), scores.shape
    chosen = np.equal.outer(labels, np.arange(classes))
    if chosen.shape != scores.shape or not chosen.any(axis=1).all():
        raise InputError(f"labels must be {batch} integers from 0 to {classes - 1}")
    xp, truth = backend.xp, backend.asarray(chosen)
    logs = scores - scores.max(axis=1, keepdims=True)
    logs -= xp.log(xp.exp(logs).sum(axis=1, keepdims=True))
    return -(truth * logs).sum() / batch, (xp.exp(logs) - truth) / batch


def area_weights(grid: Grid, valid: np.ndarray | None = None) -> np.ndarray:
    """Weights ``[..., latitude, longitude]`` that sum to 1 over the ``valid`` points, if any."""
    weights = grid.area_weights[:, None] * (np.ones(grid.shape) if valid is None else valid)
    total = weights.sum(axis=(-2, -1), keepdims=True)
    return weights / (total + (total == 0))


def paper_mse(prediction: Array, target: Array, grid: Grid) -> tuple[Array, Array]:
    """The paper's loss: ``sum of sin(beta)^2 |error|^2``, although area is ``sin(beta)``."""
    return mse(prediction, target, np.sin(grid.beta)[:, None] ** 2)


def paper_distance(prediction: Array, target: Array, grid: Grid) -> tuple[Array, Array]:
    """The paper's score: ``mean of sin(beta) |error|``, which is 2 / pi for an error of 1."""
    return distance(prediction, target, np.sin(grid.beta)[:, None] / np.prod(grid.shape))


def _error(prediction: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """The error where it counts, and the weights of a mean over the leading axes."""
    if prediction.shape != target.shape:
        raise InputError(
            f"the prediction's shape is {prediction.shape}, the target's {target.shape}"
        )
    backend = backend_of(prediction)
    weights = backend.asarray(weights) / int(np.prod(prediction.shape[:-2]))
    return backend.xp.where(weights > 0, prediction - backend.asarray(target), 0), weights
