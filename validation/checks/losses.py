"""The losses: Parseval's identity, and gradients."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import so3ref
from so3gpu import Grid, losses
from so3gpu.spectrum import Array, random_spectra
from validation.checks.measures import difference_tolerance, noise, relative_error, slope_error
from validation.checks.setting import Check, Setting

Loss = Callable[[Array, Array], tuple[Array, Array]]

LMAX = 3
GRID = Grid.gaussian(LMAX + 1, 2 * LMAX + 1)  # Values and spectra then have one shape.
SHAPE = (2, 3, *GRID.shape)


def checks(setting: Setting) -> Iterator[Check]:
    """The checks of this family."""
    weights = losses.area_weights(GRID)
    yield Check("spectra and grid agree", partial(parseval, setting), setting.tolerance(LMAX))
    named: dict[str, Loss] = {
        "spectral mse": losses.spectral_mse,
        "mse": partial(losses.mse, weights=weights),
        "distance": partial(losses.distance, weights=weights),
        "the paper's mse": partial(losses.paper_mse, grid=GRID),
        "the paper's distance": partial(losses.paper_distance, grid=GRID),
    }
    tolerance = difference_tolerance(setting, LMAX)
    for name, loss in named.items():
        yield Check(f"gradient, {name}", partial(gradient, setting, loss), tolerance)


def _evaluate(setting: Setting, loss: Loss, *arrays: np.ndarray) -> list[np.ndarray]:
    return [setting.host(result) for result in loss(*map(setting.backend.asarray, arrays))]


def parseval(setting: Setting) -> float:
    """Both mean squared errors are the oracle's area mean."""
    spectra = random_spectra(LMAX, [1] * 3, 4, dtype="float64").reshape(2, *SHAPE)
    values = so3ref.sphere_synthesis(spectra, 1, GRID.beta, GRID.alpha)
    squares = np.abs(values[0] - values[1])[..., None] ** 2
    on_grid = partial(losses.mse, weights=losses.area_weights(GRID))
    found = [
        _evaluate(setting, losses.spectral_mse, *spectra)[0],
        _evaluate(setting, on_grid, *values)[0],
    ]
    return relative_error(found, [so3ref.gauss_grid(*GRID.shape).mean(squares).mean()] * 2)


def gradient(setting: Setting, loss: Loss) -> float:
    """The gradient against differences of the value in float64."""
    exact, (prediction, target) = Setting(setting.device, "float64"), noise((2, *SHAPE))
    return slope_error(
        lambda change: float(_evaluate(exact, loss, prediction + change, target)[0]),
        _evaluate(setting, loss, prediction, target)[1],
    )
