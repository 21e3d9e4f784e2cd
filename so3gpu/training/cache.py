"""Spectra that are analysed once, kept on disk, and fetched while the model computes."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shutil import disk_usage
from typing import TypeAlias

import numpy as np
import xarray as xr

from so3gpu.atomic import atomic_write
from so3gpu.backends import Backend
from so3gpu.errors import InputError
from so3gpu.spectrum import Array
from so3gpu.training.progress import Progress
from so3gpu.training.ranks import Ranks
from so3gpu.training.survey import BLOCK_FRAMES, blocks_of, cache_name
from so3gpu.training.task import Channels, Task, pick

Batch: TypeAlias = dict[str, Array]
"""``"spectra"`` of all fields and, for a loss on the grid, ``"values"`` of the targets.

Both have the leading axes ``[sample, frame, channel]``.
"""


class Cache:
    """The scaled fields of some frames, in files of ``BLOCK_FRAMES`` records.

    The folder is named after the data's ``digest`` and all else that the records depend on, so
    changed data never meets old records.
    """

    def __init__(
        self,
        root: Path,
        digest: str,
        task: Task,
        frames: np.ndarray,
        values: bool,
        backend: Backend,
    ) -> None:
        self.task, self.frames, self.backend = task, frames, backend
        shapes = {"spectra": (len(task.climates), *task.statics.shape[1:])}
        if values:
            shapes["values"] = (len(task.targets), *task.grid.shape)
        self.shapes = shapes
        self.record = np.dtype([(key, backend.complex, shape) for key, shape in shapes.items()])
        header, arrays = task.to_stored()
        maps = [array for key, array in arrays.items() if key != "statics"]
        key = digest, header["fields"], task.targets, *maps, frames, str(self.record), BLOCK_FRAMES
        self.folder = root / cache_name(*key)
        self._resident: Batch | None = None

    def fill(self, dataset: xr.Dataset, ranks: Ranks, progress: Progress) -> None:
        """Analyse the frames that are not yet on disk. The ranks share the work."""
        files = range(-(-self.frames.size // BLOCK_FRAMES))
        self.folder.mkdir(parents=True, exist_ok=True)
        needed = sum(map(self._size, filter(self._lacks, files)))
        if needed > (free := disk_usage(self.folder).free):
            raise InputError(
                f"the analysed data needs {needed / 1e9:.3g} GB in {self.folder.parent}, which has "
                f"{free / 1e9:.3g} GB free: choose another disk with --cache, or lower lmax"
            )
        channels = Channels(self.task, range(len(self.task.climates)), self.backend)
        # The later rounds have work only if the ranks do not all see the same disk.
        for first, step in (ranks.rank, ranks.size), (ranks.local_rank, ranks.local_size), (0, 1):
            ranks.wait()
            for file in progress.track(list(filter(self._lacks, files[first::step])), "analysing"):
                self._analyse(dataset, channels, file)

    def keep_on_device(self, spare: int) -> None:
        """Hold all records on a GPU if they fit. On a CPU the system's file cache does that."""
        count = self.frames.size
        if self.backend.device == "cpu" or count * self.record.itemsize > spare:
            return
        xp, dtype = self.backend.xp, self.backend.complex
        resident = {key: xp.empty((count, *shape), dtype) for key, shape in self.shapes.items()}
        for block in blocks_of(np.arange(count), 2 * self.record.itemsize):
            for key, part in self._read(block).items():
                resident[key][block[0] : block[-1] + 1] = self.backend.asarray(part)
        self._resident = resident

    def batches(self, samples: Iterable[np.ndarray]) -> Iterator[Batch]:
        """The batch of each array of frames ``[sample, frame]``, with the next one under way."""
        rows = (np.searchsorted(self.frames, frames) for frames in samples)
        if self._resident is not None:
            for part in rows:
                index = self.backend.asarray(part, np.int64)
                yield {key: array[index] for key, array in self._resident.items()}
            return
        yield from self.backend.prefetch(self._read_ahead(rows))

    def _read_ahead(self, rows: Iterable[np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
        with ThreadPoolExecutor(1, "so3gpu-prefetch") as pool:
            pending = None
            for part in rows:
                ready, pending = pending, pool.submit(self._read, part)
                if ready:
                    yield ready.result()
            if pending:
                yield pending.result()

    def _analyse(self, dataset: xr.Dataset, channels: Channels, file: int) -> None:
        frames = self.frames[file * BLOCK_FRAMES : (file + 1) * BLOCK_FRAMES]
        with atomic_write(self._path(file), overwrite=True) as partial, partial.open("wb") as out:
            for block in blocks_of(frames, 80 * channels.valid.size):
                values, records = channels.read(dataset, block), np.empty(block.size, self.record)
                records["spectra"] = self.backend.to_host(channels.transform("analysis", values))
                if "values" in self.shapes:
                    targets = pick(values, self.task.targets, self.backend.xp)
                    records["values"] = self.backend.to_host(targets)
                out.write(records.tobytes())

    def _read(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        size = self.record.itemsize
        room = np.empty((rows.size, size), np.uint8)
        for row, record in zip(rows.flat, room, strict=True):
            with self._path(row // BLOCK_FRAMES).open("rb") as file:
                file.seek(int(row % BLOCK_FRAMES) * size)
                if file.readinto(record.data) != size:
                    raise InputError(f"{file.name} was cut short during the run: resume it")
        records = room.view(self.record).reshape(rows.shape)
        return {key: records[key] for key in self.shapes}

    def _path(self, file: int) -> Path:
        return self.folder / f"{file}.bin"

    def _size(self, file: int) -> int:
        return min(BLOCK_FRAMES, self.frames.size - file * BLOCK_FRAMES) * self.record.itemsize

    def _lacks(self, file: int) -> bool:
        path = self._path(file)
        return not path.exists() or path.stat().st_size != self._size(file)
