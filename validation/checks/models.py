"""Whole networks: equivariance under generic rotations, and gradients."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from so3gpu.models import preset
from so3gpu.spectrum import random_spectra
from validation.checks.measures import equivariance_error, gradient_check, perturbed
from validation.checks.setting import Check, Setting

LMAX, SPINS, BLOCKS = 7, (0, 1), 3
X = random_spectra(LMAX, SPINS, batch=2, dtype="float64") / LMAX
OVERSAMPLING = (1, 1.5, 2)

default = partial(preset, "default", LMAX, SPINS, SPINS, blocks=BLOCKS, channels=4, knots=3)
paper = partial(preset, "paper-wind", LMAX, SPINS, SPINS, channels=(2, 2, 3, 2))


def checks(setting: Setting) -> Iterator[Check]:
    """The checks of this family."""
    steps = 4 * BLOCKS
    exact = partial(equivariance, setting, activation="quadratic")
    yield Check("equivariance, quadratic", exact, setting.tolerance(LMAX, steps))
    # Aliasing, not rounding, sets these errors. Each finer grid must at least halve them.
    for coarse, fine in pairwise(OVERSAMPLING):
        name = f"aliasing at oversample {fine} over {coarse}"
        yield Check(name, partial(aliasing_ratio, setting, coarse, fine), 0.5)
    yield gradient_check("default model", setting, default, X, steps)
    yield gradient_check("the paper's UNet", setting, paper, X[:1], steps)


def equivariance(setting: Setting, **options: object) -> float:
    """The default model's equivariance error, with these options."""
    return equivariance_error(setting, perturbed(setting, partial(default, **options)), X)


def aliasing_ratio(setting: Setting, coarse: float, fine: float) -> float:
    """The share of the equivariance error that is left after a rise in oversampling."""
    return equivariance(setting, oversample=fine) / equivariance(setting, oversample=coarse)
