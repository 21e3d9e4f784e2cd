"""Checkpoints of every released format open, and forecast what they did when they were written.

`formats/version_N.h5` is `fit(with_land(series()), input=["wind", "temperature"])`, saved by the
release that introduced the format. Never write one again: add the next.
"""

from pathlib import Path

import numpy as np
import pytest
from training_data import series, with_land

from so3gpu import Forecaster

# u10, v10 and t2m two steps after the first frame, at 45 N 90 E.
FORECASTS = {1: [2.13833, 1.57677, 280.56021]}


@pytest.mark.parametrize("version", FORECASTS)
def test_a_released_checkpoint_gives_its_forecast(version):
    forecaster = Forecaster.load(Path(__file__).parent / "formats" / f"version_{version}.h5")
    forecast = forecaster.predict(with_land(series()), steps=2).isel(time=0, step=1)
    found = forecast.sel(latitude=45, longitude=90)[["u10", "v10", "t2m"]].to_dataarray()
    np.testing.assert_allclose(found, FORECASTS[version], atol=2e-4)
