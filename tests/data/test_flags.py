"""Missing values that no fill value declares."""

import numpy as np
import pytest
from sample_fields import winds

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


def test_the_users_array_keeps_its_flags(read):
    dataset = winds().isel(time=0)
    dataset.t2m[2, 3] = 1e20
    assert np.isnan(read(dataset, "t2m")).sum() == 1
    assert dataset.t2m[2, 3] == 1e20
