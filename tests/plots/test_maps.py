import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import so3gpu
from so3gpu import InputError, plots
from so3gpu.layers import Convolution, SmoothingLayer
from so3gpu.plots.canvas import encode, with_units
from so3gpu.plots.maps import project, streamlines
from so3gpu.plots.surface import Surface
from so3gpu.spectrum import random_spectra

LATITUDE, LONGITUDE = np.linspace(90, -90, 37), np.arange(0, 360, 5.0)
NORTH, EAST = np.meshgrid(np.radians(LATITUDE), np.radians(LONGITUDE), indexing="ij")


def labelled(values, units="m s-1", name="f"):
    coords = {"lat": LATITUDE, "lon": LONGITUDE}
    return xr.DataArray(values + 0 * NORTH, coords, name=name, attrs={"units": units})


def over_the_poles():
    """Solid rotation about the x axis."""
    return labelled(-np.sin(NORTH) * np.cos(EAST)), labelled(np.sin(EAST))


def pixel(axes, latitude, longitude):
    (image,) = axes.images
    (left, right, bottom, top), values = image.get_extent(), image.get_array()
    x, y = project(np.array(latitude), np.array(longitude))
    row, column = (y - bottom) / (top - bottom), (x - left) / (right - left)
    return values[int(row * values.shape[0]), int(column * values.shape[1])]


def test_the_projection_keeps_areas():
    latitude, step = np.linspace(-85, 85, 18), 1e-4
    (x, y), east = project(latitude, np.array(40.0)), project(latitude, np.array(40 + step))[0]
    area = (east - x) * (project(latitude + step, np.array(40.0))[1] - y)
    np.testing.assert_allclose(area, np.radians(step) ** 2 * np.cos(np.radians(latitude)), 1e-4)


@pytest.mark.parametrize("centre", [0, 150])
def test_a_value_is_drawn_at_its_place(centre):
    field = labelled(np.sin(NORTH) + np.cos(NORTH) * np.sin(EAST), "K")
    axes, bar = plots.field_map(field, centre=centre).axes
    assert pixel(axes, 30, 90 - centre) == pytest.approx(0.5 + np.sqrt(0.75), abs=0.01)
    assert pixel(axes, -60, (210 - centre + 180) % 360 - 180) == pytest.approx(-1.116, abs=0.01)
    assert bar.get_xlabel() == "f (K)"


@given(st.booleans(), st.booleans(), st.booleans(), st.integers(0, 71))
def test_the_layout_does_not_change_the_picture(flip, swap, seam, shift):
    field = labelled(np.random.default_rng(0).normal(size=NORTH.shape))
    other = field.roll(lon=shift, roll_coords=True).isel(lat=slice(None, None, -1 if flip else 1))
    other["lon"] = other.lon.values[0] - 360 + LONGITUDE
    if seam:
        other = xr.concat([other, other[:, :1].assign_coords(lon=other.lon[:1] + 360)], "lon")
    other = (other.T if swap else other).expand_dims("time")
    points = np.random.default_rng(1).uniform([-90, -360], [90, 360], (50, 2)).T
    plain = Surface.of(field)
    np.testing.assert_allclose(Surface.of(other).at(*points), plain.at(*points), atol=1e-9)
    np.testing.assert_array_equal(Surface.of(other, like=plain).values, plain.values)


def test_streamlines_follow_a_flow_over_the_poles():
    north, east = np.radians(streamlines(Surface.of(over_the_poles()), 300, length=40))
    x, around = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east) + 1j * np.sin(north)
    assert np.ptp(x, axis=1).max() < 0.01
    assert (np.angle(around[:, 1:] / around[:, :-1]) > 0).all()


def test_arrows_point_along_the_flow():
    arrows = plots.field_map((labelled(0), labelled(5)), "arrows").axes[0].collections[0]
    assert (arrows.V > 0).all()
    np.testing.assert_allclose(np.hypot(arrows.U, arrows.V), 5)
    assert (arrows.U * arrows.X * arrows.Y < 0).all()  # Meridians lean towards the poles.


def test_a_comparison_converts_units_and_leaves_out_what_is_missing():
    land = NORTH > 0.5
    truth = labelled(np.where(land, np.nan, 3)), labelled(0)
    forecast = labelled(0, "km/h")[::-1], labelled(14.4, "km/h")[::-1]
    left, middle, right, *_ = plots.comparison(truth, forecast).axes
    assert [pixel(axes, 0, 0) for axes in (left, middle, right)] == pytest.approx([3, 4, 5])
    assert pixel(right, 60, 0) is np.ma.masked
    assert left.images[0].norm is middle.images[0].norm
    assert right.get_title() == "Error (rmse 5)"


def test_spectra_are_split_and_in_common_units():
    u, v = over_the_poles()
    fast = [(3.6 * part).assign_attrs(units="km/h") for part in (u, v)]
    (axes,) = plots.spectra({"a": (u, v), "_b": fast}, lmax=4).axes
    at_degree_one = [line.get_ydata()[0] for line in axes.lines]
    assert at_degree_one == pytest.approx([2 / 3, 0, 2 / 3, 0], abs=1e-12)
    assert axes.get_legend().texts[3].get_text() == "_b divergent"
    assert axes.get_ylabel().endswith("(m² s⁻²)")


@pytest.mark.parametrize("conjugates", [False, True])
@pytest.mark.parametrize("spin", [0, 1, 2])
def test_a_filter_is_the_pattern_that_its_output_responds_to(spin, conjugates):
    lmax, options = 4, {"conjugates": conjugates, "knots": 3, "dtype": "float64"}
    x = random_spectra(lmax, [1, spin], dtype="float64") * np.array([0, 1])[:, None, None]
    weights = 1 / (2 * np.arange(lmax + 1)[:, None] + 1)
    last = Convolution(lmax, [1, spin], [-1, 0, 1], **options)
    # With one filter for all outputs, their columns add up to the value on SO(3).
    lift = SmoothingLayer(lmax, [1, spin], [-1, 0, 1], order=1, activation="identity", **options)
    lift.weight.value = lift.weight.value[2].copy()
    for layer, outputs in ((last, [2]), (lift, [0, 1, 2])):
        at_pole = sum(layer(x)[0, o, :, lmax + layer.out_spins[o]].sum() for o in outputs)
        overlap = (weights * x[0, 1] * plots.filter_spectrum(layer, 2, 1).conj()).sum()
        assert overlap.real == pytest.approx(at_pole.real, abs=1e-10)


def test_a_vector_filter_is_drawn_in_the_frame_of_the_pole():
    layer = Convolution(5, [1], [1])
    layer.weight.value = 1j  # y = i x, whose real part at the pole is minus the flow along y.
    arrows = plots.learned_filters(layer, radius=10).axes[0].collections[0]
    assert (arrows.V < -0.5).all() and abs(arrows.U).max() < 0.02


def test_text_stays_text():
    name = r"$\broken{$ <b>"
    figure = plots.field_map(labelled(0, "$^$", name), title=name)
    assert encode(figure, "png").startswith(b"\x89PNG")
    assert with_units("u", "m s**-1") == "u (m s⁻¹)"


def test_saving_never_replaces_a_file_unasked(tmp_path):
    figure, path = plots.spectra(labelled(np.sin(NORTH))), tmp_path / "a.PDF"
    path.write_text("mine")
    with pytest.raises(InputError, match="exists"):
        plots.save(figure, path)
    with pytest.raises(InputError, match="no picture format"):
        plots.save(figure, tmp_path / "a.nc")
    assert path.read_text() == "mine"
    assert plots.save(figure, path, overwrite=True).read_bytes().startswith(b"%PDF")
    assert list(tmp_path.iterdir()) == [path]
    assert (
        "matplotlib.pyplot" not in sys.modules or not sys.modules["matplotlib.pyplot"].get_fignums()
    )


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("2 along time", lambda f: plots.field_map(f.expand_dims(time=2))),
        ("wholly missing", lambda f: plots.field_map(f * np.nan)),
        ("regional", lambda f: plots.field_map(f[:9])),
        ("DataArray", lambda f: plots.field_map(f.values)),
        ("u and v differ", lambda f: plots.field_map((f, f[::2]))),
        ("flow must be", lambda f: plots.field_map(f, "barbs")),
        ("on one grid", lambda f: plots.comparison(f, f[::2])),
        ("both be scalars", lambda f: plots.comparison(f, (f, f))),
        ("'K'", lambda f: plots.comparison(f, f.assign_attrs(units="K"))),
        ("no output 3", lambda f: plots.learned_filters(Convolution(3, [0], [0]), outputs=[3])),
    ],
)
def test_bad_input_is_refused(message, call):
    with pytest.raises(InputError, match=message):
        call(labelled(1))


def test_a_real_wind_is_drawn_with_its_known_speed(real_data):
    data = so3gpu.open_fields(real_data / "files" / "941110_UV.cdf")
    wind = tuple(data[name] for name in so3gpu.data.find_field(data, "wind").variables)
    axes = plots.field_map(wind, "none").axes[0]
    assert pixel(axes, -45, -90) == pytest.approx(np.hypot(15.42, 7.69), rel=0.03)
