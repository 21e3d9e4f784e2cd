import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numerics import TOLERANCE, assert_close, disguises, dtypes, noise, seeds
from scipy.spatial.transform import Rotation

import so3ref
from so3gpu import InputError, rotate
from so3gpu.backends import get_backend
from so3gpu.backends.arrays import ArrayBackend
from so3gpu.interop import from_ducc, to_ducc
from so3gpu.spectrum import random_spectra, real_part
from so3gpu.wigner import MAX_DEGREE

GENERIC = Rotation.from_euler("ZYZ", [0.4, 1.1, -2.3])


def turns(count, seed):
    return Rotation.from_quat(np.random.default_rng(seed).standard_normal((count, 4)))


@given(st.integers(0, 40), seeds, dtypes)
def test_each_sample_turns_as_in_the_oracle(lmax, seed, dtype):
    c, rotations = random_spectra(lmax, [0, 0], 3, seed, dtype), turns(3, seed)
    found = rotate(c, rotations)
    assert found.dtype == c.dtype
    assert_close(found, np.stack([*map(so3ref.rotate, c, rotations)]), TOLERANCE[dtype])
    assert np.array_equal(rotate(c, list(rotations)), found)
    assert_close(rotate(c[1, 0], rotations[1]), found[1, 0], TOLERANCE[dtype])


@pytest.mark.parametrize("spin", [0, 1, -2])
def test_the_rotated_field_at_a_is_the_field_at_b_inverse_a(spin):
    c, points = random_spectra(6, [spin], dtype="float64")[0, 0], turns(5, 0)
    found = so3ref.evaluate(so3ref.embed(rotate(c, GENERIC), spin), points)
    assert_close(found, so3ref.evaluate(so3ref.embed(c, spin), GENERIC.inv() * points))


@pytest.mark.parametrize("beta", [0, 1e-9, np.pi - 1e-9, np.pi])
def test_rotations_at_the_gimbal_lock_lose_no_digits(beta):
    c = random_spectra(9, [1], dtype="float64")
    locked = Rotation.from_euler("ZYZ", [0.7, beta, 0.2])
    assert_close(rotate(c, locked), rotate(rotate(c, GENERIC), locked * GENERIC.inv()))


@pytest.mark.parametrize(("lmax", "samples", "channels"), [(256, 1, 1), (9, 5, 15), (0, 33, 1)])
def test_the_kernel_is_the_plain_array_form(lmax, samples, channels):
    c = noise((samples, channels, lmax + 1, 2 * lmax + 1))
    phases = noise((3, samples, 2 * lmax + 1), 1)
    plain = ArrayBackend("cpu", "float64", np).rotate(c, phases)
    assert_close(get_backend("cpu", "float64").rotate(c, phases), plain)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_largest_degree_turns_as_in_ducc0(dtype):
    sht = pytest.importorskip("ducc0.sht")
    c = real_part(random_spectra(MAX_DEGREE, [0], dtype=dtype)[0, 0])
    alm = sht.rotate_alm(to_ducc(c)[0].astype(complex), MAX_DEGREE, -2.3, 1.1, 0.4, nthreads=2)
    assert_close(rotate(c, GENERIC), from_ducc(alm), TOLERANCE[dtype])


def test_any_form_of_an_array_turns_alike_and_is_left_alone():
    c = random_spectra(4, [1], 2, dtype="float64")
    for array in (c, (9 * c.real).astype(int)):
        before = array.copy()
        for disguised in [array, *disguises(array)]:
            assert_close(rotate(disguised, GENERIC), so3ref.rotate(before, GENERIC))
        assert np.array_equal(array, before)


def test_an_empty_batch_stays_empty():
    assert rotate(np.zeros((0, 2, 3, 5), "F"), GENERIC).shape == (0, 2, 3, 5)


@pytest.mark.parametrize(
    ("shape", "rotation", "message"),
    [
        ((2, 3, 5), turns(3, 0), "3 rotations do not match"),
        ((3, 5), turns(3, 0), "3 rotations do not match"),
        ((2, 3, 4), GENERIC, "spectra have the shape"),
        ((3, 5), np.eye(3), "SciPy Rotation"),
        ((3, 5), [0.1, 0.2, 0.3], "SciPy Rotation"),
    ],
)
def test_bad_input_is_named(shape, rotation, message):
    with pytest.raises(InputError, match=message):
        rotate(np.zeros(shape), rotation)
