"""Numbers that stand for a missing value although no ``_FillValue`` says so."""

import numpy as np
import xarray as xr

_UNWRITTEN = 1e30  # netCDF's default fill value is larger.
_CMIP_FILL = 1e20
# The sizes of flags from Fortran programs, 16-bit integers, GrADS, MERRA and wgrib.
_CUSTOMARY = np.array(
    [999, 999.9, 9999, 9999.9, 32767, 32768, 99999, 999999, 9.99e8, 1e15, 9.999e20]
)


def without_flags(frames: np.ndarray, variable: xr.Variable) -> np.ndarray:
    """Frames ``[frame, latitude, longitude]`` of a variable as floats, with NaN for each flag.

    A valid range often outlives a change of units or packing, and true extremes exceed it. So
    what lies outside is a flag only if it is a single number, well apart from the frame's others.
    A customary flag, such as -999, must lie farther from the others than they spread.
    """
    if frames.dtype.kind != "f" or frames.dtype.itemsize < 4:
        frames = frames.astype(float)
    least, most = np.fmin.reduce(frames, axis=(1, 2)), np.fmax.reduce(frames, axis=(1, 2))
    low, high = _valid_range(variable)
    is_huge = np.maximum(-least, most) > _CMIP_FILL / 2
    is_outside = (least < low) | (most > high)
    suspects = np.flatnonzero(is_huge | is_outside | _is_customary(least) | _is_customary(most))
    frames = frames.copy() if suspects.size else frames
    for place in suspects:
        frame = frames[place]
        size = np.where(np.isinf(frame), 0, abs(frame))  # An infinity is refused by its own name.
        frame[(size > _UNWRITTEN) | np.isclose(size, _CMIP_FILL, rtol=1e-7)] = np.nan
        outside = np.isfinite(frame) & ((frame < low) | (frame > high))
        flags, others = frame[outside], frame[np.isfinite(frame) & ~outside]
        margin = np.ptp(others) / 10 if others.size else 0
        if flags.size and not np.ptp(flags) and not low - margin <= flags[0] <= high + margin:
            frame[outside] = np.nan
        for end in filter(_is_customary, (least[place], most[place])):
            others = frame[np.isfinite(frame) & (frame != end)]
            # A field of two values, such as a mask, has no spread to judge by.
            if others.size and abs(others - end).min() > np.ptp(others) > 0:
                frame[frame == end] = np.nan
    return frames


def _is_customary(values: np.ndarray) -> np.ndarray:
    return (abs(abs(values)[..., None] / _CUSTOMARY - 1) < 1e-6).any(axis=-1)


def _valid_range(variable: xr.Variable) -> tuple[float, float]:
    """In unpacked values. CF states it in packed integers, and NCEP in unpacked floats."""
    attrs, encoding = variable.attrs, variable.encoding
    ends = [attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)]
    if np.size(attrs.get("valid_range", ())) == 2:
        ends = list(attrs["valid_range"])
    for side, end in enumerate(map(np.asarray, ends)):
        if end.size != 1 or end.dtype.kind not in "iuf":
            return -np.inf, np.inf
        ends[side] = float(end.item())
        if end.dtype.kind != "f":
            ends[side] = ends[side] * encoding.get("scale_factor", 1) + encoding.get(
                "add_offset", 0
            )
    return min(ends), max(ends)
