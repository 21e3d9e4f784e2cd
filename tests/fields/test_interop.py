"""Each library synthesises our converted spectra to our own values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from so3gpu import Grid, InputError, SphereTransform, interop
from so3gpu.spectrum import random_spectra, real_part

LMAX = 5
GRID = Grid.gaussian(LMAX + 1, 2 * LMAX + 1)


def sample(spin):
    """A spectrum, and the real maps of its field: one for a scalar, else two."""
    c = random_spectra(LMAX, [spin], dtype="float64")[0, 0]
    c = c if spin else real_part(c)
    values = SphereTransform(GRID, LMAX, spin, dtype="float64").synthesis(c)
    return c, np.stack([values.real, values.imag] if spin else [values.real])


@pytest.mark.parametrize("spin", [0, 1, 2])
def test_ducc0(spin):
    sht = pytest.importorskip("ducc0").sht
    (c, maps), options = sample(spin), {"spin": spin, "lmax": LMAX, "geometry": "GL"}
    theirs = sht.synthesis_2d(alm=interop.to_ducc(c, spin), ntheta=6, nphi=11, **options)
    np.testing.assert_allclose(theirs, maps, atol=1e-12)
    ours = interop.from_ducc(sht.analysis_2d(map=maps, **options), spin)
    np.testing.assert_allclose(ours, c, atol=1e-12)


@pytest.mark.parametrize("spin", [0, 1, -1, 2])
def test_s2fft(spin):
    base = pytest.importorskip("s2fft.base_transforms.spherical")
    c, maps = sample(spin)
    values = maps[0] + 1j * maps[1] if spin else maps[0] + 0j
    theirs = base.inverse(interop.to_s2fft(c), LMAX + 1, spin, sampling="gl")
    np.testing.assert_allclose(theirs, values, atol=1e-12)
    ours = interop.from_s2fft(base.forward(values, LMAX + 1, spin, sampling="gl"))
    np.testing.assert_allclose(ours, c, atol=1e-12)


def test_s2fft_on_the_rotation_group():
    base = pytest.importorskip("s2fft.base_transforms.wigner")
    c = np.moveaxis(random_spectra(LMAX, range(-2, 3), dtype="float64")[0], 0, -1)
    flmn = interop.to_s2fft_wigner(c)
    theirs = base.inverse(flmn, LMAX + 1, 3, sampling="gl")
    columns = [SphereTransform(GRID, LMAX, n, dtype="float64") for n in range(-2, 3)]
    ours = np.fft.fft(
        np.fft.ifftshift([t.synthesis(c[..., t.spin + 2]) for t in columns], 0), axis=0
    )
    np.testing.assert_allclose(theirs, ours, atol=1e-11)
    np.testing.assert_allclose(interop.from_s2fft_wigner(flmn), c, atol=1e-13)


@pytest.mark.parametrize("spin", [0, 1])
def test_torch_harmonics(spin):
    # Its compiled parts fail to import beside any torch but the one that they were built for.
    harmonics = pytest.importorskip("torch_harmonics", exc_type=ImportError)
    import torch

    c, maps = sample(spin)
    maps, kind = (maps, "RealVectorSHT") if spin else (maps[0], "RealSHT")
    options = {"lmax": LMAX + 1, "mmax": LMAX + 1, "grid": "legendre-gauss"}
    forward, inverse = (
        getattr(harmonics, p + kind)(*GRID.shape, **options) for p in ("", "Inverse")
    )
    theirs = inverse(torch.from_numpy(interop.to_torch_harmonics(c, spin)))
    np.testing.assert_allclose(theirs.numpy(), maps, atol=1e-12)
    ours = interop.from_torch_harmonics(forward(torch.from_numpy(maps)).numpy(), spin)
    np.testing.assert_allclose(ours, c, atol=1e-12)


@given(st.integers(1, 6), st.sampled_from(["ducc", "torch_harmonics", "s2fft"]))
def test_batches_and_precision_survive_a_round_trip(lmax, library):
    c, spin = random_spectra(lmax, [1, 1, 1], batch=2), () if library == "s2fft" else (1,)
    there, back = (getattr(interop, f"{way}_{library}") for way in ("to", "from"))
    np.testing.assert_allclose(back(there(c, *spin), *spin), c, atol=1e-5, strict=True)


def test_wrong_shapes_and_spins_are_refused():
    with pytest.raises(InputError, match="shape"):
        interop.from_ducc(np.zeros((1, 7)))
    with pytest.raises(InputError, match="no spin 2"):
        interop.to_torch_harmonics(np.zeros((3, 5)), spin=2)
