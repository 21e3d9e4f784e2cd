"""A checkpoint: one HDF5 file with a version, a checksum, JSON attributes and groups of arrays."""

import io
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from so3gpu.atomic import atomic_write
from so3gpu.errors import InputError
from so3gpu.training.settings import plain
from so3gpu.training.survey import fingerprint

FILE_NAME = "checkpoint.h5"
FORMAT, FORMAT_VERSION = "so3gpu checkpoint", 1
_OWN = ("format", "format_version", "checksum")


@dataclass
class Checkpoint:
    """Plain ``values`` by name, and ``arrays`` by group and name."""

    values: dict[str, Any]
    arrays: dict[str, dict[str, np.ndarray]]

    def write(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        """Write the file atomically, so that an old one stays whole if this fails."""
        texts = {key: json.dumps(value, default=plain) for key, value in self.values.items()}
        # Built in memory, since the HDF5 library does not recover from a full disk.
        content = io.BytesIO()
        with h5py.File(content, "w", libver=("v110", "v110")) as file:
            file.attrs["format"], file.attrs["format_version"] = np.bytes_(FORMAT), FORMAT_VERSION
            for key, text in (texts | {"checksum": _checksum(texts, self.arrays)}).items():
                file.attrs[key] = np.bytes_(text)
            for name, arrays in self.arrays.items():
                file.create_group(name).update(arrays)
        with atomic_write(path, overwrite) as partial:
            partial.write_bytes(content.getbuffer())

    @classmethod
    def read(cls, run: str | os.PathLike) -> "Checkpoint":
        """The checkpoint in a run folder, or in this file. A damaged or newer one is refused."""
        path = Path(run).expanduser()
        path = path / FILE_NAME if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"there is no checkpoint at {path}: give the folder of a training run")
        damaged = f"{path} is damaged or not a checkpoint (%s): restore a copy, or train again"
        with path.open("rb") as stream:
            try:
                with h5py.File(stream) as file:
                    _check_format(path, file.attrs)
                    stated = file.attrs["checksum"].decode()
                    texts = {k: v.decode() for k, v in file.attrs.items() if k not in _OWN}
                    arrays = {name: {k: a[...] for k, a in file[name].items()} for name in file}
            except InputError:
                raise
            except Exception as error:  # HDF5's faults come as errors of many kinds.
                raise InputError(damaged % error) from error
        if stated != _checksum(texts, arrays):
            raise InputError(damaged % "its checksum does not match")
        return cls({key: json.loads(text) for key, text in texts.items()}, arrays)


def _check_format(path: Path, attrs: Any) -> None:
    if attrs.get("format") != FORMAT.encode():
        raise InputError(f"{path} is not an so3gpu checkpoint: give the folder of a training run")
    if (version := int(attrs["format_version"])) > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {version}, and this so3gpu reads up to "
            f"{FORMAT_VERSION}: upgrade so3gpu"
        )


def _checksum(texts: dict[str, str], arrays: dict[str, dict[str, np.ndarray]]) -> str:
    named = {f"{group}/{key}": a for group, inner in arrays.items() for key, a in inner.items()}
    return fingerprint(texts, sorted(named), *(named[name] for name in sorted(named)))
