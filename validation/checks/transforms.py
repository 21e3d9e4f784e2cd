"""Transforms on the sphere and on SO(3): round trips, the oracle, and adjoints."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

import so3ref
from so3gpu import Grid, SO3Transform, SphereTransform
from so3gpu.spectrum import random_spectra, resize
from so3gpu.transforms.base import Transform
from validation.checks.measures import adjoint_error, noise, relative_error, worst
from validation.checks.setting import Check, Setting

LMAX = 7
Cases = Iterator[tuple[Transform, np.ndarray]]


def checks(setting: Setting) -> Iterator[Check]:
    """The checks of this family."""
    once, twice = setting.tolerance(LMAX), setting.tolerance(LMAX, 2)
    # The limit of one step keeps this round trip within the promised 1e-12 and 1e-5.
    one_degree = partial(round_trip, setting, one_degree_cases)
    yield Check("round trip, 181 x 360, degree 179", one_degree, setting.tolerance(179))
    yield Check("round trip, odd and even grids", partial(round_trip, setting, sweep), twice)
    yield Check("round trip on SO(3)", partial(round_trip, setting, group_cases), twice)
    yield Check("finer scales are projected out", partial(projection, setting), twice)
    yield Check("sphere against so3ref", partial(sphere_against_oracle, setting), once)
    yield Check("SO(3) against so3ref", partial(group_against_oracle, setting), once)
    yield Check("adjoints on the sphere", partial(adjoints, setting, sphere_cases), twice)
    yield Check("adjoints on SO(3)", partial(adjoints, setting, group_cases), twice)


def field(setting: Setting, grid: Grid, lmax: int, spin: int) -> tuple[SphereTransform, np.ndarray]:
    """A transform, and random spectra that fit it."""
    c = random_spectra(lmax, [spin] * 2, dtype="float64")[0]
    return SphereTransform(grid, lmax, spin, **setting.options), c


def one_degree_cases(setting: Setting) -> Cases:
    """A scalar and a vector at the limit of the 1 degree grid."""
    return (field(setting, Grid.equiangular(181, 360), 179, spin) for spin in (0, 1))


def sweep(setting: Setting) -> Cases:
    """Each small degree on the least grid of each kind that holds it, and on the next ones."""
    for lmax, more_rings, more_meridians in product(range(LMAX + 1), (0, 1), (0, 1)):
        rings, meridians = lmax + 1 + more_rings, 2 * lmax + 1 + more_meridians
        grids = (
            Grid.gaussian(rings, meridians),
            Grid.equiangular(rings + 1, meridians),
            Grid.equiangular(rings, meridians, poles=False),
        )
        for grid, spin in product(grids, range(min(lmax, 2) + 1)):
            yield field(setting, grid, lmax, spin)


def sphere_cases(setting: Setting) -> Iterator[tuple[SphereTransform, np.ndarray]]:
    """Each kind of grid, and one that runs northwards from an odd meridian."""
    grids = (
        Grid.gaussian(8, 15),
        Grid.equiangular(9, 16),
        Grid.equiangular(9, 15, poles=False),
        Grid.from_coords(np.linspace(-90, 90, 10), np.arange(16) * 22.5 - 170),
    )
    return (field(setting, grid, LMAX, spin) for grid, spin in product(grids, (0, 1, -2)))


def group_cases(setting: Setting) -> Iterator[tuple[SO3Transform, np.ndarray]]:
    """Full and reduced orders."""
    for lmax, order in ((3, None), (LMAX, None), (LMAX, 1)):
        yield SO3Transform(lmax, order, **setting.options), so3ref.random_signal(lmax, order, (2,))


def round_trip(setting: Setting, cases: Callable[[Setting], Cases]) -> float:
    """Analysis undoes synthesis."""
    return worst(
        relative_error(setting.call(transform.analysis, setting.call(transform.synthesis, c)), c)
        for transform, c in cases(setting)
    )


def projection(setting: Setting, lower: int = 3) -> float:
    """Analysis at a lower degree gives the first degrees of the field, with no aliasing."""
    errors = []
    for fine, c in sphere_cases(setting):
        coarse = SphereTransform(fine.grid, lower, fine.spin, **setting.options)
        found = setting.call(coarse.analysis, setting.call(fine.synthesis, c))
        errors.append(relative_error(found, resize(c, lower)))
    return worst(errors)


def _both_ways(setting: Setting, transform: Transform, c: np.ndarray, values: np.ndarray) -> float:
    synthesis = relative_error(setting.call(transform.synthesis, c), values)
    return worst([synthesis, relative_error(setting.call(transform.analysis, values), c)])


def sphere_against_oracle(setting: Setting) -> float:
    """Each direction alone, since a round trip hides a sign that both get wrong."""
    return worst(
        _both_ways(setting, t, c, so3ref.sphere_synthesis(c, t.spin, t.grid.beta, t.grid.alpha))
        for t, c in sphere_cases(setting)
    )


def group_against_oracle(setting: Setting) -> float:
    """Each direction alone, on SO(3)."""
    return worst(
        _both_ways(setting, t, c, so3ref.so3_synthesis(c, t.beta, t.alpha, t.gamma))
        for t, c in group_cases(setting)
    )


def adjoints(setting: Setting, cases: Callable[[Setting], Cases]) -> float:
    """Dot tests of both directions, with values that are not band-limited."""
    errors = []
    for t, c in cases(setting):
        errors.append(adjoint_error(setting, t.synthesis, t.adjoint_synthesis, c))
        errors.append(adjoint_error(setting, t.analysis, t.adjoint_analysis, noise(t.value_shape)))
    return worst(errors)
