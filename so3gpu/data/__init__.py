"""Users' files as lazy ``(time, latitude, longitude)`` datasets, and the fields in them."""

from so3gpu.data.names import Field, find_field, find_fields, list_fields, match_field
from so3gpu.data.opening import open_all, open_fields
from so3gpu.data.times import (
    format_duration,
    format_time,
    frame_pairs,
    frames_between,
    has_dates,
    parse_duration,
    shift_times,
)
from so3gpu.data.units import convert_units
from so3gpu.data.values import frame_blocks, grid_of, missing_mask, read_filled, read_values
from so3gpu.data.writing import write_netcdf, write_pieces

__all__ = [
    "Field",
    "convert_units",
    "find_field",
    "find_fields",
    "format_duration",
    "format_time",
    "frame_blocks",
    "frame_pairs",
    "frames_between",
    "grid_of",
    "has_dates",
    "list_fields",
    "match_field",
    "missing_mask",
    "open_all",
    "open_fields",
    "parse_duration",
    "read_filled",
    "read_values",
    "shift_times",
    "write_netcdf",
    "write_pieces",
]
