import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numerics import assert_close, seeds

import so3ref
from so3gpu import InputError, spectrum

BETA, ALPHA = np.array([0.3, 1.1, 2.6]), np.array([0.2, 1.9, 4.0, 5.5])


def values(c, spin, beta=BETA):
    return so3ref.sphere_synthesis(c, spin, beta, ALPHA)


def draw(lmax, spin, seed=0):
    return spectrum.random_spectra(lmax, [spin], seed=seed, dtype="float64")[0, 0]


@given(st.integers(3, 8), st.integers(-3, 3), seeds)
def test_conjugate_and_mirror_do_that_to_the_values(lmax, spin, seed):
    c = draw(lmax, spin, seed)
    assert_close(values(spectrum.conjugate(c, spin), -spin), values(c, spin).conj())
    reflected = (-1) ** spin * values(c, spin, np.pi - BETA).conj()
    assert_close(values(spectrum.mirror(c), spin), reflected)


def test_the_real_part_of_a_scalar():
    c = draw(5, 0)
    assert_close(values(spectrum.real_part(c), 0), values(c, 0).real)


@given(st.integers(0, 6), st.integers(0, 6))
def test_resizing_keeps_the_degrees_that_both_sizes_have(old, new):
    c = draw(old, 0)
    resized = spectrum.resize(c, new)
    assert spectrum.lmax_of(resized) == new
    assert not np.shares_memory(resized, c)
    assert_close(values(resized, 0), values(c * (np.arange(old + 1) <= new)[:, None], 0))


@pytest.mark.parametrize("kind", [float, complex])
def test_inputs_are_left_alone(kind):
    c = np.ones((3, 5), kind)
    spectrum.conjugate(c, 1), spectrum.mirror(c), spectrum.real_part(c)
    assert (c == 1).all()


def test_random_spectra_are_seeded_and_fill_exactly_their_support():
    c = spectrum.random_spectra(2, [0, -2], batch=3, seed=4)
    assert (c.shape, c.dtype) == ((3, 2, 3, 5), np.complex64)
    assert (c[0] != 0).sum(axis=-1).tolist() == [[1, 3, 5], [0, 0, 5]]
    assert (c == spectrum.random_spectra(2, [0, -2], batch=3, seed=4)).all()
    assert (c != spectrum.random_spectra(2, [0, -2], batch=3, seed=5)).any()


def test_a_vector_is_minus_north_plus_i_east():
    assert spectrum.from_vector(2.0, 3.0) == -3 + 2j
    assert spectrum.to_vector(-3 + 2j) == (2, 3)


@pytest.mark.parametrize("shape", [(5,), (3, 3), (2, 4, 8)])
def test_other_shapes_are_no_spectra(shape):
    with pytest.raises(InputError, match=r"lmax \+ 1, 2 lmax \+ 1"):
        spectrum.lmax_of(np.zeros(shape))
