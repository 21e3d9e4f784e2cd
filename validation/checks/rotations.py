"""Wigner matrices and rotations, against truth from outside both packages where there is one."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

import so3gpu
import so3ref
from so3gpu.spectrum import from_vector, random_spectra
from validation.checks.measures import GENERIC, relative_error, worst
from validation.checks.setting import Check, Setting

LMAX = 20
# l, m, n, beta and d^l_mn(beta), from arbitrary-precision arithmetic.
PINNED = (
    (1, 1, 0, 0.7, -0.455530695206086),
    (5, -2, 3, 2.1, -0.36962504969621),
    (179, 100, -37, 1.2, -0.0625495337572083),
    (719, 300, 280, 0.2, 0.0637327399204013),
)


def checks(setting: Setting) -> Iterator[Check]:
    """The checks of this family."""
    tolerance = setting.tolerance
    if setting.dtype == "float64":
        yield Check("so3ref's d, pinned to degree 719", oracle_pinned, tolerance(719))
    yield Check("d, pinned to degree 179", partial(pinned, setting), tolerance(179))
    yield Check("orthogonality of D", partial(orthogonality, setting), tolerance(3))
    yield Check("product rule", partial(product_rule, setting), tolerance(LMAX, 3))
    yield Check("rotate against so3ref", partial(against_oracle, setting), tolerance(LMAX))
    yield Check("rotate against 3 x 3 matrices", partial(in_space, setting), tolerance(3, 3))


def oracle_pinned() -> float:
    """Absolute error, since each value is an entry of an orthogonal matrix."""
    return worst(abs(so3ref.wigner_d(l, beta, [n])[m + l, 0] - d) for l, m, n, beta, d in PINNED)


def pinned(setting: Setting) -> float:
    """Turning a lone coefficient about the y axis reads out a column of ``d``."""
    errors = []
    for l, m, n, beta, d in PINNED[:3]:
        c = np.zeros((l + 1, 2 * l + 1), complex)
        c[l, n + l] = 1
        column = setting.call(so3gpu.rotate, c, Rotation.from_euler("Y", beta))[l]
        errors.append(abs(column[m + l] - d))
    return worst(errors)


def orthogonality(setting: Setting, lmax: int = 3) -> float:
    """The Gram matrix of every synthesised ``D^l_mn``, under the oracle's quadrature."""
    group = so3gpu.SO3Transform(lmax, **setting.options)
    exists = so3ref.support(lmax, lmax)
    units = np.eye(exists.size, dtype=complex).reshape(-1, *exists.shape)[exists.ravel()]
    D, grid = setting.call(group.synthesis, units), so3ref.gauss_grid(*group.value_shape)
    gram = np.array([grid.mean(row * D.conj()) for row in D])
    return relative_error(gram, np.diag(1 / (2 * np.nonzero(exists)[0] + 1)))


def product_rule(setting: Setting) -> float:
    """Rotating by ``B`` and then by ``A`` is rotating by ``A B``."""
    c, (A, B) = random_spectra(LMAX, [0], dtype="float64"), GENERIC
    in_turn = setting.call(so3gpu.rotate, setting.call(so3gpu.rotate, c, B), A)
    return relative_error(in_turn, setting.call(so3gpu.rotate, c, A * B))


def against_oracle(setting: Setting) -> float:
    """One rotation for each sample, two of them with singular Euler angles."""
    singular = Rotation.from_euler("ZYZ", [[0.3, 0, 0.5], [0.3, np.pi, 0.5]])
    turns = Rotation.concatenate([GENERIC, singular])
    c = random_spectra(LMAX, [0, 1, -2], len(turns), dtype="float64")
    expected = [so3ref.rotate(sample, turn) for sample, turn in zip(c, turns, strict=True)]
    return relative_error(setting.call(so3gpu.rotate, c, turns), expected)


def in_space(setting: Setting) -> float:
    """Rotating the wind of a spinning globe gives the wind about the rotated axis."""
    grid, axis, turn = so3gpu.Grid.equiangular(5), np.array([0.3, -1.1, 0.7]), GENERIC[0]
    frames = so3ref.EulerGrid(grid.beta, grid.alpha, np.zeros(1), grid.area_weights).rotations
    south, east, up = frames.as_matrix().reshape(*grid.shape, 3, 3).transpose(3, 0, 1, 2)

    def wind(axis: np.ndarray) -> np.ndarray:
        velocity = np.cross(axis, up)
        return from_vector(np.vecdot(velocity, east), -np.vecdot(velocity, south))

    sphere = so3gpu.SphereTransform(grid, spin=1, **setting.options)
    c = setting.call(so3gpu.rotate, setting.call(sphere.analysis, wind(axis)), turn)
    return relative_error(setting.call(sphere.synthesis, c), wind(turn.apply(axis)))
