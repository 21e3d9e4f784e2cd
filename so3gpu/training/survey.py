"""One pass over the data for its statistics and its fingerprint, which unchanged files skip."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from so3gpu import __version__
from so3gpu.atomic import atomic_write
from so3gpu.data import Field, format_time, frame_blocks
from so3gpu.data.sources import Sources, as_list, matches_of
from so3gpu.training.climate import read_masked
from so3gpu.training.progress import Progress
from so3gpu.training.ranks import Ranks
from so3gpu.training.samples import Split

BLOCK_FRAMES = 32
"""Most frames that are read at once, so that a longer series needs no more memory."""


@dataclass(frozen=True)
class Survey:
    """Means over time ``[field, latitude, longitude]``, and a digest of every frame in use."""

    mean: np.ndarray
    square: np.ndarray
    digest: str


def survey(
    dataset: xr.Dataset,
    fields: list[Field],
    masks: np.ndarray,
    split: Split,
    ranks: Ranks,
    progress: Progress,
) -> Survey:
    """Read each frame once, on one of the ranks. Missing values outside the masks are refused."""
    frames = np.union1d(split.climate, split.used)
    counts = np.isin(frames, split.climate)
    total, square = np.zeros(masks.shape, complex), np.zeros(masks.shape)
    sums = np.zeros((frames.size, len(fields)), np.int64)
    mine = np.array(ranks.shard(frames.size), int)
    for block in progress.track(list(blocks_of(mine, 64 * masks[0].size)), "reading"):
        for k, field in enumerate(fields):
            values = read_masked(dataset, field, frames[block], masks[k])
            for place, frame in zip(block, values, strict=True):
                sums[place, k] = zlib.crc32(np.ascontiguousarray(frame).data)
                if counts[place]:
                    frame = frame.astype(complex)
                    total[k] += frame
                    square[k] += frame.real**2 + frame.imag**2
    times = [format_time(time) for time in dataset["time"].values[frames]]
    places = dataset["latitude"].values, dataset["longitude"].values
    digest = fingerprint(times, *places, [field.units for field in fields], masks, ranks.sum(sums))
    return Survey(ranks.sum(total) / counts.sum(), ranks.sum(square) / counts.sum(), digest)


def recall(path: Path) -> Survey | None:
    """The survey in this file, if there is a sound one."""
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return Survey(stored["mean"], stored["square"], str(stored["digest"]))
    return None


def remember(found: Survey, path: Path) -> None:
    """Store a survey for :func:`recall`."""
    content = io.BytesIO()
    np.savez(content, mean=found.mean, square=found.square, digest=found.digest)
    with atomic_write(path, overwrite=True) as partial:
        partial.write_bytes(content.getvalue())


def stamps(sources: Sources) -> list | None:
    """What changes whenever a source file does, or None if a source is not a local file."""
    found = []
    for source in as_list(sources):
        if not isinstance(source, str | os.PathLike) or "://" in str(source):
            return None
        for match in matches_of(Path(source).expanduser()):
            inside = match.rglob("*") if match.is_dir() else []
            for path in filter(Path.exists, [match, *inside]):
                status = path.stat()
                found.append(
                    (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                )
                if path.is_symlink() and path.is_dir() and path != match:
                    return None  # Its files are not listed.
    return sorted(found)


def blocks_of(items: np.ndarray, frame_bytes: int) -> Iterator[np.ndarray]:
    """Runs of the items that are few enough to read at once."""
    for first in range(0, len(items), BLOCK_FRAMES):
        run = items[first : first + BLOCK_FRAMES]
        yield from (run[block] for block in frame_blocks(len(run), frame_bytes))


def fingerprint(*parts: Any) -> str:
    """A digest of arrays and plain values."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(part.tobytes())
            part = part.shape, part.dtype.str
        digest.update(json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()


def cache_name(*parts: Any) -> str:
    """A file name for what this version of the package derives from these parts."""
    return fingerprint(__version__, *parts)[:32]
