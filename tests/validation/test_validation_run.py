import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import so3gpu
from so3gpu import losses, wigner
from so3gpu.backends import get_backend
from so3gpu.backends.cpu import rotation
from so3gpu.layers import Convolution, Normalize, SmoothingLayer
from so3gpu.transforms.base import Transform
from validation import run
from validation.checks import FAMILIES, Check, Setting, family_checks
from validation.checks.measures import adjoint_error, noise, relative_error, worst


def validate(*only, dtype="float64"):
    arguments = [word for text in only for word in ("--only", text)]
    return CliRunner().invoke(run.app, [*arguments, "--dtype", dtype])


def assert_caught(*titles, dtype="float64"):
    """Each of these checks must fail on its error, and not by raising."""
    result = validate(*titles, dtype=dtype)
    assert result.exit_code == 1
    for title in titles:
        assert f"FAIL {title} ({dtype}): error " in result.output


@pytest.fixture
def uncached_tables(monkeypatch):
    """Keep sound tables from a planted fault, and faulty ones from later tests."""
    monkeypatch.setattr(get_backend("cpu", "float64"), "_tables", {})


def plant(monkeypatch, kind, output=lambda layer, y: y, gradient=lambda layer, dx: dx):
    sound = kind.forward

    def forward(layer, x, training=True):
        y, backward = sound(layer, x, training)
        return output(layer, y), lambda dy: gradient(layer, backward(dy))

    monkeypatch.setattr(kind, "forward", forward)


def test_everything_passes_in_both_precisions():
    result = CliRunner().invoke(run.app, [])
    assert result.exit_code == 0, result.output
    assert all(word in result.output for word in (*FAMILIES, *run.DTYPES))
    assert "FAIL" not in result.output


def test_a_wrong_sign_survives_round_trips_but_not_outside_truth(monkeypatch, uncached_tables):
    sound = wigner.start_values

    def transposed(m, n, beta):
        return sound(m, n, beta) * (-1.0) ** (m - n)[:, None]

    def transposed_right_angle(lmax):
        edge, ladder = wigner.right_angle_recurrence(lmax)
        return edge * (-1.0) ** np.subtract(*np.indices(edge.shape)), -ladder

    monkeypatch.setattr(wigner, "start_values", transposed)
    monkeypatch.setattr(rotation, "right_angle_recurrence", transposed_right_angle)
    assert validate("round trip on SO(3)", "product rule", "orthogonality").exit_code == 0
    assert_caught(
        "rotations: d, pinned to degree 179",
        "rotations: rotate against so3ref",
        "transforms: sphere against so3ref",
    )


def test_a_slightly_wrong_quadrature_weight_is_caught(monkeypatch, uncached_tables):
    sound = so3gpu.Grid.quadrature

    def heavy_at_the_poles(grid, parity):
        matrix = sound(grid, parity).copy()
        matrix[[0, -1], [0, -1]] *= 1 + 1e-9
        return matrix

    monkeypatch.setattr(so3gpu.Grid, "quadrature", heavy_at_the_poles)
    assert_caught(
        "transforms: round trip, odd and even grids",
        "smoothing: equals its integral",
        "layers: so3ref, quadratic",
    )


def test_an_inverse_passed_off_as_an_adjoint_is_caught(monkeypatch):
    monkeypatch.setattr(Transform, "adjoint_synthesis", Transform.analysis)
    assert_caught("transforms: adjoints on the sphere", "transforms: adjoints on SO(3)")


@pytest.mark.parametrize("dtype", run.DTYPES)
def test_a_layer_that_favours_zonal_waves_is_caught(monkeypatch, dtype):
    # It still commutes with every turn about the poles, so only a generic rotation shows it.
    def zonal(layer, y):
        y[..., layer.lmax] *= 1.01
        return y

    plant(monkeypatch, SmoothingLayer, output=zonal)
    assert_caught(
        "layers: equivariance, quadratic",
        "models: equivariance, quadratic",
        "models: aliasing at oversample 2 over 1.5",
        "smoothing: signal equivariance",
        dtype=dtype,
    )


@pytest.mark.parametrize("dtype", run.DTYPES)
@pytest.mark.parametrize("name", ["weight", "gain", "offset"])
def test_a_slightly_wrong_gradient_of_any_parameter_is_caught(monkeypatch, name, dtype):
    def inflate(layer, dx):
        getattr(layer, name).grad *= 1.001
        return dx

    plant(monkeypatch, SmoothingLayer, gradient=inflate)
    assert_caught("layers: gradient, quadratic", "models: gradient, default model", dtype=dtype)


@pytest.mark.parametrize(
    ("kind", "title"),
    [
        (Convolution, "layers: gradient, convolution"),
        (Normalize, "layers: gradient, normalisation"),
    ],
)
def test_a_conjugated_input_gradient_is_caught(monkeypatch, kind, title):
    plant(monkeypatch, kind, gradient=lambda layer, dx: dx.conj())
    assert_caught(title)


def test_a_loss_that_forgets_its_factor_two_is_caught(monkeypatch):
    sound = losses.mse

    def halved(*arguments, **options):
        value, gradient = sound(*arguments, **options)
        return value, gradient / 2

    monkeypatch.setattr(losses, "mse", halved)
    assert_caught("losses: gradient, mse", "losses: gradient, spectral mse")


def test_a_crash_or_a_nan_fails_its_own_row_only(monkeypatch):
    rows = [
        Check("raises [bold]", lambda: 1 / 0, 1),
        Check("has a NaN", lambda: worst([0, math.nan, 0]), 1),
        Check("is sound", lambda: 0.5, 1),
    ]
    monkeypatch.setattr(run, "family_checks", lambda family, setting: rows)
    result = validate("rotations")
    assert result.exit_code == 1
    assert result.output.count("raises [bold]") == 2
    assert "ZeroDivisionError" in result.output
    assert "1 of 3 checks passed" in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "tpu"], "device must be"),
        (["--dtype", "float16"], "dtype must be"),
        (["--only", "no such check"], "the families are"),
    ],
)
def test_bad_options_get_one_message(arguments, message):
    result = CliRunner().invoke(run.app, arguments)
    assert result.exit_code == 2
    assert message in result.output
    assert len(result.output.splitlines()) == 1


@pytest.mark.parametrize(("dtype", "promised"), [("float64", 1e-12), ("float32", 1e-5)])
def test_the_one_degree_round_trip_is_held_to_the_promised_accuracy(dtype, promised):
    rows = family_checks("transforms", Setting(dtype=dtype))
    (check,) = (row for row in rows if "181 x 360" in row.name)
    assert check.tolerance <= promised


@pytest.mark.parametrize("family", FAMILIES)
def test_no_row_hides_another_of_the_same_name(family):
    names = [check.name for check in family_checks(family, Setting())]
    assert len(set(names)) == len(names) > 0


def test_errors_do_not_broadcast():
    with pytest.raises(ValueError, match="shape"):
        relative_error(np.ones((2, 3)), np.ones(3))


@given(st.integers(1, 9), st.integers(1, 9))
def test_dot_test_tells_the_adjoint_from_the_transpose(rows, columns):
    matrix, x = noise((rows, columns), seed=5), noise((columns,))
    assert adjoint_error(Setting(), matrix.dot, matrix.conj().T.dot, x) < 1e-14
    assert adjoint_error(Setting(), matrix.dot, matrix.T.dot, x) > 1e-2
