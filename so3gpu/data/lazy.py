"""Arrays whose frames stay in their files until they are indexed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from xarray.core import indexing

from so3gpu.data.axes import Plane
from so3gpu.data.flags import without_flags
from so3gpu.data.pieces import Piece
from so3gpu.data.reader import Reader
from so3gpu.data.staggered import unstagger
from so3gpu.data.times import format_time
from so3gpu.data.units import convert_units
from so3gpu.errors import InputError

_BLOCK_VALUES = 2**22  # Read at once, so that a time series at one point needs little memory.


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Where frames are stored, as rows sorted by frame: the piece, and the index in it."""

    frames: np.ndarray
    pieces: np.ndarray
    indices: np.ndarray

    @classmethod
    def of(cls, pieces: Sequence[Piece], times: np.ndarray) -> Self:
        """Look the pieces' times up in the sorted ``times``. A static piece is in every frame."""
        frames, indices = [], []
        for piece in pieces:
            if piece.timeline is None:
                frames.append(np.arange(times.size))
                indices.append(np.zeros(times.size, int))
            else:
                frames.append(np.searchsorted(times, piece.timeline.values))
                indices.append(np.arange(frames[-1].size))
        numbers = np.repeat(np.arange(len(pieces)), [part.size for part in frames])
        order = np.argsort(np.concatenate(frames), kind="stable")
        return cls(np.concatenate(frames)[order], numbers[order], np.concatenate(indices)[order])

    def rows(self, frames: np.ndarray) -> np.ndarray:
        """All rows that hold these frames."""
        first, last = np.searchsorted(self.frames, [frames, frames + 1])
        return np.concatenate([np.arange(*span) for span in zip(first, last, strict=True)])


@dataclass(frozen=True, eq=False)
class Series:
    """One variable at one level and for one member, gathered from its pieces."""

    pieces: Sequence[Piece]
    catalogue: Catalogue
    times: np.ndarray
    plane: Plane
    units: str
    reader: Reader

    def read(self, frames: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Distinct, sorted frames. One that no file holds is all NaN."""
        values = np.full((frames.size, *self.plane.grid.shape), np.nan, dtype)
        origins: dict[int, tuple[Piece, bool]] = {}
        rows = self.catalogue.rows(frames)
        for number in np.unique(self.catalogue.pieces[rows]):
            piece, own = self.pieces[number], rows[self.catalogue.pieces[rows] == number]
            indices = self.catalogue.indices[own]
            places = np.searchsorted(frames, self.catalogue.frames[own])
            for place, index, frame in zip(
                places, indices, self._load(piece, indices), strict=True
            ):
                preliminary = bool(piece.preliminary[index if piece.preliminary.ndim else ()])
                if place in origins and not np.isnan(values[place]).all():
                    earlier, was_preliminary = origins[place]
                    if np.isnan(frame).all() or preliminary > was_preliminary:
                        continue
                    if preliminary == was_preliminary:
                        self._check_same(frames[place], (earlier, piece), (values[place], frame))
                        continue
                values[place], origins[place] = frame, (piece, preliminary)
        return values

    def _load(self, piece: Piece, indices: np.ndarray) -> np.ndarray:
        """Frames of one piece, on the common grid and in the common units."""
        try:
            values = self.reader.read(piece, indices)
        except (OSError, RuntimeError, ValueError, EOFError) as error:
            raise InputError(
                f"cannot read {piece.name} from {piece.label} ({error}): "
                "if it is truncated or damaged, download or copy it again"
            ) from error
        values = without_flags(values, piece.variable)
        values = convert_units(values, piece.units, self.units, f"{piece.name} in {piece.label}")
        order = piece.plane.order_for(self.plane)
        if order is None:
            values = values[..., piece.plane.columns]
            return unstagger(values, piece.plane.grid, self.plane.grid, piece.name)
        for axis, index in enumerate(order, 1):
            if not np.array_equal(index, np.arange(values.shape[axis])):
                values = values.take(index, axis)
        return values

    def _check_same(self, frame: int, pieces: Sequence[Piece], values: Sequence) -> None:
        """Two copies of a frame may differ by their packing, and by no more."""
        packing = sum(abs(piece.variable.encoding.get("scale_factor", 0)) for piece in pieces)
        if not np.allclose(values[0], values[1], rtol=1e-6, atol=0.51 * packing, equal_nan=True):
            labels = " and ".join(dict.fromkeys(piece.label for piece in pieces))
            raise InputError(
                f"{pieces[0].name} has conflicting duplicates at {format_time(self.times[frame])}, "
                f"in {labels}: keep only one version of that time"
            )


class Stack(xr.backends.BackendArray):
    """``[time, ..., latitude, longitude]`` from an array of series, one for each ``...``."""

    def __init__(self, series: np.ndarray) -> None:
        self.series = series
        present = [one for one in series.flat if one is not None]
        self.shape = (present[0].times.size, *series.shape, *present[0].plane.grid.shape)
        dtypes = {piece.variable.dtype for one in present for piece in one.pieces}
        self.dtype = np.result_type(np.float32, *dtypes)

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple) -> np.ndarray:
        picks = [np.arange(size)[index] for size, index in zip(self.shape, key, strict=True)]
        frames, *middle, rows, columns = (np.atleast_1d(pick) for pick in picks)
        result = np.empty([np.size(pick) for pick in picks], self.dtype)
        distinct, repeats = np.unique(frames, return_inverse=True)
        step = max(1, _BLOCK_VALUES // (self.shape[-2] * self.shape[-1]))
        for place in np.ndindex(result.shape[1:-2]):
            series = self.series[tuple(axis[i] for axis, i in zip(middle, place, strict=True))]
            if series is None:
                result[:, *place] = np.nan
                continue
            for first in range(0, distinct.size, step):
                block = series.read(distinct[first : first + step], self.dtype)
                block = block[:, _as_slice(key[-2], rows)][:, :, _as_slice(key[-1], columns)]
                wanted = np.flatnonzero((repeats >= first) & (repeats < first + step))
                result[wanted, *place] = block[repeats[wanted] - first]
        return result.reshape([np.size(pick) for pick in picks if np.ndim(pick)])


def _as_slice(index: Any, picks: np.ndarray) -> slice | np.ndarray:
    return index if isinstance(index, slice) else picks
