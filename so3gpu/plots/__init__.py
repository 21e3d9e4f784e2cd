"""Pictures of fields, runs and scores.

Each function returns a Matplotlib figure that pyplot does not track, and :func:`save` writes one.
Nothing is downloaded.
"""

from so3gpu.plots.canvas import save
from so3gpu.plots.curves import (
    error_by_degree,
    error_by_latitude,
    error_by_lead,
    learning_curves,
    spectra,
)
from so3gpu.plots.filters import filter_spectrum, learned_filters
from so3gpu.plots.forecasts import forecast_maps, write_report
from so3gpu.plots.maps import comparison, field_map

__all__ = [
    "comparison",
    "error_by_degree",
    "error_by_latitude",
    "error_by_lead",
    "field_map",
    "filter_spectrum",
    "forecast_maps",
    "learned_filters",
    "learning_curves",
    "save",
    "spectra",
    "write_report",
]
