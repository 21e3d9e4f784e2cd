"""The CUDA backend's layouts at any size."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from so3gpu import Grid
from so3gpu.backends import get_backend
from so3gpu.backends.cuda import layouts
from so3gpu.transforms.group import group_basis
from so3gpu.wigner import Basis

from .test_operations import assert_same, spins_both_ways, transform_both_ways


@settings(max_examples=8)
@given(st.integers(0, 9), st.integers(0, 3), st.integers(0, 6), st.integers(-9, 9), st.booleans())
def test_any_sphere(ledger, lmax, more_rings, more_columns, spin, dual):
    spin, grid = (
        max(-lmax, min(spin, lmax)),
        Grid.gaussian(lmax + 1 + more_rings, 2 * lmax + 1 + more_columns),
    )
    basis = Basis(grid, lmax, range(spin, spin + 1), dual=dual)
    assert_same(get_backend("cuda", "float64"), transform_both_ways, basis, (1, 5))


@settings(max_examples=8)
@given(st.integers(0, 9), st.integers(0, 6), st.lists(st.integers(-9, 9), min_size=1, max_size=4))
def test_any_spins(ledger, lmax, more, spins):
    grid = Grid.gaussian(lmax + 1 + more, 2 * lmax + 1 + more)
    spins = np.clip(spins, -lmax, lmax).tolist()
    assert_same(get_backend("cuda", "float64"), spins_both_ways, grid, lmax, spins)


@given(st.integers(0, 40), st.integers(0, 40))
def test_sizes_are_known_without_building(lmax, order):
    basis = group_basis(lmax, order)
    indices, order = layouts.index(basis), basis.columns[-1]
    lowest = np.maximum(*map(abs, np.ogrid[-lmax : lmax + 1, -order : order + 1]))
    assert layouts.packed_size(lmax, order) == (lmax + 1 - lowest).sum()
    assert (np.diff(indices.starts) >= lmax + 1 - basis.pairs[0]).all()
    assert sum(array.nbytes for array in indices) <= layouts.index_bytes(basis)
