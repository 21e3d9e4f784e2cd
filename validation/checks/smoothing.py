"""Convolution and smoothing, against the integrals that define them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

import so3gpu
import so3ref
from so3gpu.layers import Convolution, SmoothingLayer
from so3gpu.spectrum import random_spectra, resize
from validation.checks.measures import GENERIC, perturbed, relative_error, worst
from validation.checks.setting import Check, Setting

LMAX, ORDER, SPINS = 7, 2, (0, 1, -2)


def checks(setting: Setting) -> Iterator[Check]:
    """The checks of this family."""
    for name, error, steps in (
        ("equals its integral", against_integral, 3),
        ("is an orthogonal projection", projection, 4),
        ("commutes with rotation", commutes, 4),
        ("convolution theorem", convolution_theorem, 2),
        ("signal equivariance", signal_equivariance, 4),
    ):
        yield Check(name, partial(error, setting), setting.tolerance(LMAX, steps))


def smooth(setting: Setting, c: np.ndarray, spin: int) -> np.ndarray:
    """Smooth as a layer does: synthesise on SO(3), average over gamma, analyse on the sphere."""
    group = so3gpu.SO3Transform(LMAX, ORDER, **setting.options)
    grid = so3gpu.Grid.gaussian(group.beta.size, group.alpha.size)
    sphere = so3gpu.SphereTransform(grid, LMAX, spin, **setting.options)
    values = so3ref.lower(setting.call(group.synthesis, c), spin, group.gamma)
    return so3ref.embed(setting.call(sphere.analysis, values), spin, ORDER)


def against_integral(setting: Setting) -> float:
    """The smoothed signal at rotations off every grid."""
    c = so3ref.random_signal(LMAX, ORDER)
    x = partial(so3ref.evaluate, c)
    found = [so3ref.evaluate(smooth(setting, c, q), GENERIC) for q in SPINS]
    return relative_error(found, [so3ref.smoothing_integral(x, q, 5)(GENERIC) for q in SPINS])


def projection(setting: Setting) -> float:
    """Smoothing twice changes nothing more, and splits the norm as Pythagoras says."""
    c, errors = so3ref.random_signal(LMAX, ORDER), []
    for spin in SPINS:
        kept = smooth(setting, c, spin)
        parts = so3ref.squared_norm(kept) + so3ref.squared_norm(c - kept)
        errors.append(relative_error(smooth(setting, kept, spin), kept))
        errors.append(relative_error(parts, so3ref.squared_norm(c)))
    return worst(errors)


def commutes(setting: Setting) -> float:
    """Smoothing before or after a rotation gives the same signal."""
    c, turn = so3ref.random_signal(LMAX, ORDER), GENERIC[0]
    before = [so3ref.left_action(smooth(setting, c, q), turn) for q in SPINS]
    return relative_error([smooth(setting, so3ref.left_action(c, turn), q) for q in SPINS], before)


def convolution_theorem(setting: Setting, lmax: int = 2) -> float:
    """Convolutions into every spin add up to ``<x, l_A psi>``, integrated over SO(3)."""
    x, psi = random_spectra(lmax, [1], batch=2, dtype="float64")[:, 0]
    layer = Convolution(lmax, [1], range(-lmax, lmax + 1), real_scalars=False, **setting.options)
    weight = psi.conj().T / (2 * np.arange(lmax + 1) + 1)
    layer.weight.value = setting.backend.asarray(weight[:, None])
    y = np.moveaxis(setting.call(layer, x[None, None])[0], 0, -1)
    x_at, psi_at = (partial(so3ref.evaluate, so3ref.embed(c, 1)) for c in (x, psi))
    grid = so3ref.gauss_grid(lmax + 1, 2 * lmax + 1, 3)
    expected = so3ref.left_convolution_integral(x_at, psi_at, grid)(GENERIC)
    return relative_error(so3ref.evaluate(y, GENERIC), expected)


def signal_equivariance(setting: Setting) -> float:
    """A layer's output, read in any frame as a field of its spin, is the smoothing integral there.

    The input stops at half of ``lmax``, so truncation takes nothing from its square.
    """
    layer = perturbed(
        setting, partial(SmoothingLayer, LMAX, [1], SPINS, ORDER, activation="quadratic")
    )
    x = resize(random_spectra(LMAX // 2, [1], dtype="float64"), LMAX)
    w, gain, offset = (setting.host(p.value) for p in (layer.weight, layer.gain, layer.offset))
    y, found, expected = setting.call(layer, x)[0], [], []
    for o, spin in enumerate(SPINS):
        z = gain[o] * np.einsum("lm,ln->lmn", x[0, 0], w[o, 0])
        z[0, LMAX, ORDER] += offset[o]
        found.append(so3ref.evaluate(so3ref.embed(y[o], spin), GENERIC))
        expected.append(so3ref.smoothing_integral(partial(_activated, z), spin, 7)(GENERIC))
    return relative_error(found, expected)


def _activated(z: np.ndarray, at: Rotation) -> np.ndarray:
    return so3ref.activate(so3ref.evaluate(z, at), "quadratic")
