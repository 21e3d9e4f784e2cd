import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numerics import TOLERANCE, assert_close, coordinates, disguises, dtypes, grids, inner, noise
from scipy.special import sph_harm_y

import so3ref
from so3gpu import Grid, InputError, SO3Transform, SphereTransform
from so3gpu.spectrum import from_vector, random_spectra, resize, support

# Around the vector widths and the kernels' tiles of fields.
batches = st.sampled_from([(), (1,), (2,), (3,), (5,), (2, 4), (9,), (17,), (33,)])
OPERATIONS = {
    "analysis": "value_shape",
    "synthesis": "spectrum_shape",
    "adjoint_analysis": "spectrum_shape",
    "adjoint_synthesis": "value_shape",
}


@pytest.fixture(params=["sphere", "turned sphere", "group"])
def transform(request):
    if request.param == "group":
        return SO3Transform(4, 1)
    origin = 7 * (request.param != "sphere")
    return SphereTransform(
        Grid.from_coords(np.linspace(-90, 90, 7), origin + 30 * np.r_[:12]), 4, 1
    )


def assert_adjoints(transform, batch):
    c, x = noise(batch + transform.spectrum_shape, 1), noise(batch + transform.value_shape, 2)
    assert_close(inner(transform.synthesis(c), x), inner(c, transform.adjoint_synthesis(x)), 1e-10)
    assert_close(inner(transform.analysis(x), c), inner(x, transform.adjoint_analysis(c)), 1e-10)


@given(coordinates(), st.integers(-3, 3), st.integers(0, 4), batches, dtypes)
@settings(max_examples=60)
def test_both_directions_on_any_grid_are_the_oracles(axes, spin, lower, batch, dtype):
    grid = Grid.from_coords(*axes)
    lmax = max(grid.lmax - lower, 0)
    spin = int(np.clip(spin, -lmax, lmax))
    c = noise((*batch, lmax + 1, 2 * lmax + 1)) * support(lmax, spin)
    values = so3ref.sphere_synthesis(c, spin, np.radians(90 - axes[0]), np.radians(axes[1]))
    sphere = SphereTransform(grid, lmax, spin, dtype=dtype)
    assert_close(sphere.synthesis(c), values, TOLERANCE[dtype])
    assert_close(sphere.analysis(values), c, TOLERANCE[dtype])
    assert sphere.synthesis(c).real.dtype == sphere.analysis(values).real.dtype == dtype


@given(grids, st.integers(0, 2), batches)
def test_sphere_adjoints(grid, spin, batch):
    assert_adjoints(SphereTransform(grid, spin=min(spin, grid.lmax), dtype="float64"), batch)


@given(grids, st.integers(0, 1), batches, dtypes)
def test_real_values_are_complex_values_without_an_imaginary_part(grid, spin, batch, dtype):
    sphere = SphereTransform(grid, spin=min(spin, grid.lmax), dtype=dtype)
    values = noise(batch + grid.shape).real
    for operation in (sphere.analysis, sphere.adjoint_synthesis):
        assert_close(operation(values), operation(values + 0j), TOLERANCE[dtype])


@given(grids, st.integers(0, 1))
def test_finer_scales_are_projected_out_and_not_aliased(grid, spin):
    lmax = grid.lmax // 2
    spin = min(spin, lmax)
    c = random_spectra(grid.lmax, [spin], dtype="float64")
    values = SphereTransform(grid, spin=spin, dtype="float64").synthesis(c)
    found = SphereTransform(grid, lmax, spin, dtype="float64").analysis(values)
    assert_close(found, resize(c, lmax))


@pytest.mark.parametrize(("l", "m"), [(0, 0), (1, 1), (7, -4), (40, 39), (59, -1)])
def test_scipys_harmonic_is_one_coefficient(l, m):
    grid = Grid.equiangular(61)
    harmonic = sph_harm_y(l, m, grid.beta[:, None], grid.alpha)
    expected = np.zeros((60, 119))
    expected[l, 59 + m] = np.sqrt((2 * l + 1) / (4 * np.pi))
    assert_close(SphereTransform(grid, dtype="float64").analysis(harmonic.conj()), expected)


def test_eastward_solid_rotation_has_the_vorticity_two_cos_beta():
    grid = Grid.equiangular(8, poles=False)
    u = np.sin(grid.beta)[:, None] * np.ones(grid.shape)
    c = SphereTransform(grid, 1, spin=1, dtype="float64").analysis(from_vector(u, 0))
    assert_close(np.sqrt(2) * c, np.array([[0, 0, 0], [0, 2j, 0]]))


@pytest.mark.parametrize("spin", [0, 1, 2])
@pytest.mark.parametrize(
    ("geometry", "grid"),
    [
        ("CC", Grid.equiangular(181)),
        ("F1", Grid.equiangular(90, poles=False)),
        ("GL", Grid.gaussian(96)),
    ],
)
def test_ducc0_agrees_at_real_sizes(geometry, grid, spin):
    sht = pytest.importorskip("ducc0").sht
    from validation.bench.ducc import to_alm, to_maps

    sphere = SphereTransform(grid, spin=spin, dtype="float64")
    c = random_spectra(grid.lmax, [spin], dtype="float64")[0]
    parts = 2 if spin else 1
    maps, alm = to_maps(sphere.synthesis(c))[0, :parts], to_alm(c, spin)[0, :parts]
    options = {"spin": spin, "lmax": grid.lmax, "geometry": geometry}
    truth = sht.synthesis_2d(alm=alm, map=np.empty_like(maps), **options)
    assert_close(maps, truth, 1e-11)
    found = sphere.analysis(truth[:1] + 1j * truth[1:] if spin else truth)
    assert_close(to_alm(found, spin)[0, :parts], alm, 1e-11)


@given(
    st.integers(0, 18), st.none() | st.integers(0, 9), st.sampled_from([1, 1.5]), batches, dtypes
)
@settings(max_examples=30)
def test_both_directions_on_the_group_are_the_oracles(lmax, order, oversample, batch, dtype):
    group = SO3Transform(lmax, order, dtype=dtype, oversample=oversample)
    assert group.order == (lmax if order is None else min(order, lmax))
    c = noise(batch + group.spectrum_shape) * so3ref.support(lmax, group.order)
    values = so3ref.so3_synthesis(c, group.beta, group.alpha, group.gamma)
    assert_close(group.synthesis(c), values, TOLERANCE[dtype])
    assert_close(group.analysis(values), c, TOLERANCE[dtype])
    assert_close(group.analysis(values.real), group.analysis(values.real + 0j), TOLERANCE[dtype])


@given(st.integers(0, 9), st.none() | st.integers(0, 3), batches)
def test_group_adjoints(lmax, order, batch):
    assert_adjoints(SO3Transform(lmax, order, dtype="float64"), batch)


@pytest.mark.parametrize(("name", "shape"), OPERATIONS.items())
class TestEachOperation:
    def test_any_form_of_an_array_gives_the_same(self, transform, name, shape):
        operation, x = getattr(transform, name), noise((3, *getattr(transform, shape)))
        for array in (x.astype("F"), x.real.astype("f"), (9 * x.real).astype("i2"), x.real > 0):
            before, expected = (
                array.copy(),
                operation(array.astype("D" if array.dtype == "F" else "d")),
            )
            for disguised in [array, *disguises(array)]:
                assert_close(operation(disguised), expected, 1e-6)
            assert np.array_equal(array, before)

    def test_a_result_outlives_the_next_call(self, transform, name, shape):
        operation, x = getattr(transform, name), noise(getattr(transform, shape))
        first = operation(x)
        kept = first.copy()
        operation(2 * x)
        assert np.array_equal(first, kept)

    @pytest.mark.parametrize("batch", [(0,), (2, 0)])
    def test_an_empty_batch_stays_empty(self, transform, name, shape, batch):
        other = {"value_shape": transform.spectrum_shape, "spectrum_shape": transform.value_shape}
        result = getattr(transform, name)(np.zeros(batch + getattr(transform, shape)))
        assert result.shape == batch + other[shape]

    @pytest.mark.parametrize("kind", [np.real, np.asarray])
    def test_a_nan_spoils_its_own_field_and_no_other(self, transform, name, shape, kind):
        operation, x = getattr(transform, name), kind(noise((3, *getattr(transform, shape))))
        clean = operation(x)
        x[1, 4, 4] = np.nan
        found = operation(x)
        assert np.isnan(found[1]).any()
        assert np.array_equal(found[::2], clean[::2])
        assert np.array_equal(operation(x[:1]), operation(np.nan_to_num(x[:1])))

    def test_a_wrong_shape_is_refused_with_the_right_one(self, transform, name, shape):
        wanted = getattr(transform, shape)
        message = r"must have the shape \[\.\.\., " + ", ".join(map(str, wanted))
        for wrong in (wanted[::-1], wanted[1:], ()):
            with pytest.raises(InputError, match=message):
                getattr(transform, name)(np.zeros(wrong))

    def test_masked_points_are_not_read_as_their_fill_value(self, transform, name, shape):
        operation, x = getattr(transform, name), np.ma.ones(getattr(transform, shape))
        assert np.array_equal(operation(x), operation(x.data))
        x[1, 1] = np.ma.masked
        with pytest.raises(InputError, match="masked"):
            operation(x)


def test_coefficients_outside_the_support_are_ignored_and_come_back_as_zero(transform):
    inside = support(4, 1) if len(transform.spectrum_shape) == 2 else so3ref.support(4, 1)
    c = noise(transform.spectrum_shape)
    assert np.array_equal(transform.synthesis(c), transform.synthesis(c * inside))
    assert not transform.analysis(noise(transform.value_shape))[~inside].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lmax": 18}, "lmax 18 is above 17.* 19 x 36 grid"),
        ({"lmax": -1}, "lmax must be an integer"),
        ({"lmax": 2, "spin": 3}, "spin must be an integer from -2 to 2"),
        ({"spin": 0.5}, "spin must be an integer"),
        ({"dtype": "float16"}, 'dtype must be "float32" or "float64"'),
        ({"device": "gpu"}, 'device must be "cpu", "cuda" or "cuda:N"'),
    ],
)
def test_bad_sphere_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        SphereTransform(Grid.equiangular(19), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": -1}, "order must be None or an integer"),
        ({"order": 1.5}, "order must be None or an integer"),
        ({"oversample": 0.5}, "oversample must be from 1 to 8"),
        ({"oversample": np.nan}, "oversample must be from 1 to 8"),
    ],
)
def test_bad_group_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        SO3Transform(4, **options)


@pytest.mark.parametrize("rings", [1, 2, 15, 17, 32, 33, 48, 49])
@pytest.mark.parametrize("fields", [1, 5])
def test_real_synthesis_of_a_scalar_folds_about_the_equator(rings, fields):
    grid = Grid.gaussian(rings, 13)
    c = random_spectra(grid.lmax, [0] * fields, seed=rings)
    sphere = SphereTransform(grid)
    expected = so3ref.sphere_synthesis(c, 0, grid.beta, grid.alpha)
    found = sphere.synthesis(c, real=True)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected.real, atol=1e-5)
    np.testing.assert_allclose(sphere.analysis(expected), c, atol=1e-5)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_out_receives_the_same_bits_whatever_it_held(transform, operation):
    method, x = (
        getattr(transform, operation),
        noise((3, *getattr(transform, OPERATIONS[operation]))),
    )
    expected = method(x)
    out = np.full_like(expected, np.nan)
    assert method(x, out=out) is out
    assert np.array_equal(out, expected)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: a[:2],
        lambda a: a.astype(complex),
        lambda a: a.real.copy(),
        lambda a: a.tolist(),
        lambda a: np.broadcast_to(a, a.shape),
        np.asfortranarray,
    ],
)
def test_an_unfit_out_is_refused(transform, spoil):
    values = noise((3, *transform.value_shape))
    with pytest.raises(InputError, match=r"contiguous complex64 array on cpu with the shape \[3, "):
        transform.analysis(values, out=spoil(transform.analysis(values)))


def test_out_may_not_overlap_the_input(transform):
    values = noise(transform.value_shape).astype(np.complex64)
    out = values.ravel()[: np.prod(transform.spectrum_shape)].reshape(transform.spectrum_shape)
    with pytest.raises(InputError, match="overlap"):
        transform.analysis(values, out=out)
