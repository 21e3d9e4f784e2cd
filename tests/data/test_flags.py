"""Missing values that no fill value declares, and attributes that are not in CF's spelling."""

import numpy as np
import pytest
from sample_fields import winds

from so3gpu import InputError

PACKED = {"dtype": "int16", "scale_factor": 0.05, "add_offset": 280.0, "_FillValue": -32768}


@pytest.mark.parametrize(
    ("flag", "attrs", "encoding"),
    [
        (-999, {"valid_range": [150.0, 400.0]}, {}),
        (0, {"valid_min": 150}, {}),
        (999, {"valid_max": np.float32(400)}, {}),
        (999, {"valid_range": np.int16([-2000, 2000])}, PACKED),
        (999, {"valid_range": np.float32([150, 400])}, PACKED),
        (1e20, {}, {"dtype": "float32"}),
        *((flag, {}, {"dtype": "float32"}) for flag in (-999, -999.9, 9999, -9.99e8, 9.999e20)),
        (-32767, {}, {}),
        (-77.7, {"missing_value": "-77.7"}, {"dtype": "float32"}),
        (-77, {"Fill_Value": -77.0}, {}),
    ],
)
def test_a_flag_is_missing(read, save, flag, attrs, encoding):
    clean, flagged = winds().t2m, winds()
    flagged.t2m[:, 2, 3:5], clean[:, 2, 3:5] = flag, np.nan
    flagged.t2m.attrs |= attrs
    path = save(flagged, encoding={"t2m": encoding})
    np.testing.assert_allclose(read(path, "t2m"), clean, atol=0.026)


@pytest.mark.parametrize(
    "attrs",
    [
        {"valid_range": [-60.0, 60.0]},
        {"valid_range": np.int16([-32765, -8000])},
        {"valid_range": [270.0, 290.0]},
        {"valid_min": 265.001},
        {"valid_range": "0, 1", "valid_max": "none"},
    ],
)
def test_a_range_that_no_longer_fits_costs_no_values(read, attrs):
    dataset = winds().clip(265)
    dataset.t2m.attrs |= attrs
    np.testing.assert_array_equal(read(dataset, "t2m"), dataset.t2m)


@pytest.mark.parametrize("others", [[0.0], [5.0, 400.0, 9000.0], [9999.0]])
def test_a_customary_flag_that_could_be_a_value_is_kept(read, others):
    dataset = winds()
    dataset.t2m[:] = np.resize([*others, 9999.0], dataset.t2m.shape)
    np.testing.assert_array_equal(read(dataset, "t2m"), dataset.t2m)


@pytest.mark.parametrize(
    "attrs",
    [
        {"scale_factor": "0.5", "add_offset": "-3.f", "units": "degC", "missing_value": "none"},
        {"Scale_Factor": 0.5, "ADD_OFFSET": -3, "Units": "degC"},
        {"scale_factor": 0.5, "ScaleFactor": 9, "addOffset": -3.0, "unit": "degC"},
    ],
)
def test_attributes_count_in_any_spelling(read, save, attrs):
    raw = winds()[["t2m"]].astype("int16")
    raw.t2m.attrs = dict(attrs)
    for source in (raw, save(raw)):
        np.testing.assert_allclose(read(source, "t2m", "K"), raw.t2m * 0.5 - 3 + 273.15, 1e-6)
    assert raw.t2m.attrs == attrs


def test_packing_that_is_no_number_is_refused(read):
    raw = winds()
    raw.t2m.attrs["scale_factor"] = "see the manual"
    with pytest.raises(InputError, match=r"scale_factor of t2m .* no number"):
        read(raw, "t2m")


def test_the_users_array_keeps_its_flags(read):
    dataset = winds().isel(time=0)
    dataset.t2m[2, 3] = 1e20
    assert np.isnan(read(dataset, "t2m")).sum() == 1
    assert dataset.t2m[2, 3] == 1e20
