"""Fetching frames of a piece in the way that suits its storage."""

from collections import deque
from collections.abc import Iterable, Iterator
from math import prod

import numpy as np
import xarray as xr

from so3gpu.data.pieces import Piece

_OPEN_FILES = 8  # Each open netCDF-4 variable keeps a cache of many megabytes.
_LIBRARY_CACHE = 2**24  # That cache already serves chunks that are smaller in all.
_LARGEST_SLAB = 2**30
_recent: deque[xr.Dataset] = deque()


class Reader:
    """Reads the pieces of one series, and may keep ``room`` bytes between reads.

    Compressed files, such as ERA5 downloads, put many frames in each chunk, and any one frame
    costs all of them. So the last such slab of frames is kept if it fits.
    """

    def __init__(self, room: int) -> None:
        self.room = min(room, _LARGEST_SLAB)
        self._slab: tuple[Piece, int, np.ndarray] | None = None

    def read(self, piece: Piece, indices: np.ndarray) -> np.ndarray:
        """``[frame, latitude, longitude]`` at these indices of the piece's timeline."""
        _note_use(piece.dataset)
        if piece.timeline is None or piece.timeline.dim is None:
            frame = piece.variable.isel(piece.where).compute().transpose(*piece.plane.dims).values
            return np.broadcast_to(frame, (indices.size, *frame.shape))
        places, order = np.unique(piece.timeline.places[indices], return_inverse=True)
        encoding = piece.variable.encoding
        depth = encoding.get("preferred_chunks", {}).get(piece.timeline.dim, 1)
        frame_bytes = prod(piece.plane.grid.shape) * piece.variable.dtype.itemsize
        is_zarr = "chunks" in encoding
        compressed = is_zarr or encoding.get("complevel") or encoding.get("szip")
        if compressed and depth > 1 and _LIBRARY_CACHE < depth * frame_bytes <= self.room:
            slabs = np.split(places, np.flatnonzero(np.diff(places // depth)) + 1)
            parts = [self._from_slab(piece, some, depth) for some in slabs]
        else:
            # Zarr fetches scattered chunks together, where netCDF is slow on all but plain slices.
            parts = [_fetch(piece, key) for key in ([places] if is_zarr else _runs(places))]
        return np.concatenate(parts)[order]

    def _from_slab(self, piece: Piece, places: np.ndarray, depth: int) -> np.ndarray:
        slab, first = self._slab, places[0] // depth * depth
        if slab is None or slab[:2] != (piece, first):
            slab = self._slab = None  # Free the old slab before the new one is read.
            slab = self._slab = piece, first, _fetch(piece, slice(first, first + depth))
        return slab[2][places - first]


def _fetch(piece: Piece, key: slice | np.ndarray) -> np.ndarray:
    assert piece.timeline is not None
    dim = piece.timeline.dim
    part = piece.variable.isel({**piece.where, dim: key})
    return part.compute().transpose(dim, *piece.plane.dims).values


def _runs(places: np.ndarray) -> Iterator[slice]:
    for run in np.split(places, np.flatnonzero(np.diff(places) != 1) + 1):
        yield slice(run[0], run[-1] + 1)


def _note_use(dataset: xr.Dataset) -> None:
    """Close the file that was opened longest ago."""
    if "close" in dataset.encoding and not any(dataset is other for other in tuple(_recent)):
        _recent.append(dataset)
        if len(_recent) > _OPEN_FILES:
            close_files([_recent.popleft()])


def close_files(datasets: Iterable[xr.Dataset]) -> None:
    """Close those that we opened, and no dataset of the user's. A later read opens them again."""
    for dataset in datasets:
        if "close" in dataset.encoding:
            dataset.encoding["close"]()
