"""From paths, patterns and URLs to raw xarray datasets. A file's content tells its format."""

import atexit
import glob
import os
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

import pandas as pd
import xarray as xr

from so3gpu.data.attributes import with_cf_attributes
from so3gpu.data.classic import declared_size
from so3gpu.data.grib import open_grib
from so3gpu.errors import InputError, require

Source: TypeAlias = str | os.PathLike | xr.Dataset | xr.DataArray
Sources: TypeAlias = Source | Iterable[Source]

# Times are decoded later, one axis at a time, so that an odd one spoils nothing else.
_RAW: dict = {"decode_times": False, "decode_timedelta": False}
_LAZY: dict = {**_RAW, "mask_and_scale": False, "cache": False, "chunks": None}
_MAGIC = {b"CDF": "classic", b"\x89HDF": "hdf5", b"PK\x03\x04": "zip"}
_ZARR_MARKS = ("zarr.json", ".zgroup", ".zmetadata")


def as_list(sources: Sources) -> list:
    """One source or several, as a list."""
    several = isinstance(sources, Iterable) and not isinstance(sources, Source | Mapping)
    listed = list(sources) if several else [sources]  # type: ignore[arg-type]
    for source in listed:
        if not isinstance(source, Source):
            raise InputError(
                f"cannot read fields from a {type(source).__name__}: give paths, or an xarray "
                "Dataset or DataArray with latitude and longitude"
            )
    return listed


def matches_of(path: Path) -> list[Path]:
    """The path if it exists, or else all that it matches as a pattern."""
    # Path.glob takes no absolute pattern.
    found = [path] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    return list(map(Path, found))


def open_sources(sources: Sources) -> Iterator[tuple[str, xr.Dataset]]:
    """Each dataset in the sources, with a label for messages. Values stay on disk."""
    names: set[str] = set()
    for number, source in enumerate(as_list(sources), 1):
        if isinstance(source, xr.DataArray):
            source = source.to_dataset(name=source.name or "field")
        if isinstance(source, xr.Dataset):
            yield f"dataset {number}", _decoded(_with_plain_times(source))
        else:
            names.update(_expand(os.fspath(source)))
    for name in sorted(names):
        label = _label(name)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", xr.SerializationWarning)
                datasets = [_open_zarr(name)] if "://" in name else _open_path(Path(name))
                datasets = list(map(_decoded, datasets))
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Every engine has errors of its own.
            remedy = (
                "check that the address is that of a Zarr store"
                if "://" in name
                else "if it is truncated or damaged, download or copy it again"
            )
            cause = str(error).replace(name, label) or type(error).__name__
            raise InputError(f"cannot read {label} ({cause}): {remedy}") from error
        for dataset in datasets:
            yield label, dataset


def _decoded(dataset: xr.Dataset) -> xr.Dataset:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)
        return xr.decode_cf(with_cf_attributes(dataset), **_RAW)


def _with_plain_times(dataset: xr.Dataset) -> xr.Dataset:
    """With pandas' periods as their starts, and its zoned times in UTC, as files hold them."""
    for name, index in dataset.indexes.items():
        if isinstance(index, pd.PeriodIndex):
            dataset = dataset.assign_coords({name: index.to_timestamp()})
        elif isinstance(index, pd.DatetimeIndex) and index.tz:
            dataset = dataset.assign_coords({name: index.tz_convert(None)})
    return dataset


def _label(name: str) -> str:
    """The name without the password or token that a URL may carry."""
    if "://" not in name:
        return name
    url = urlsplit(name)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def _expand(name: str) -> list[str]:
    if "://" in name:
        return [name]
    path = Path(name).expanduser()
    if path.is_dir() and not _is_zarr(path):
        inside = [str(child) for child in path.iterdir() if _holds_data(child)]
        if not inside:
            raise InputError(f"the folder {name} holds no netCDF, GRIB or Zarr data")
        return inside
    if not (matches := matches_of(path)):
        raise InputError(f"no such file: {name}")
    return list(map(str, list(filter(_holds_data, matches)) or matches))


def _is_zarr(path: Path) -> bool:
    return any((path / mark).exists() for mark in _ZARR_MARKS)


def _holds_data(path: Path) -> bool:
    """Whether a file that the user did not name is data, and not an index, note or leftover."""
    if path.name.startswith(".") or path.suffix == ".idx":
        return False
    if path.is_dir():
        return _is_zarr(path)
    # A damaged file with the name of data must be refused, not skipped.
    named = path.suffix.lower().startswith((".nc", ".cdf", ".grb", ".grib"))
    return named or _format(path) is not None


def _format(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(1024)
    for magic, kind in _MAGIC.items():
        if head.startswith(magic):
            return kind
    # A bulletin header may precede the first message, whose eighth byte is its edition.
    start = head.find(b"GRIB")
    return "grib" if start >= 0 and head[start + 7 : start + 8] in (b"\x01", b"\x02") else None


def _open_path(path: Path) -> list[xr.Dataset]:
    if path.is_dir():
        return [_open_zarr(str(path))]
    kind, size = _format(path), path.stat().st_size
    if kind is None:
        raise InputError(
            f"{path} is {'not netCDF, GRIB or a zip of them' if size else 'empty'}: "
            "unpack it if it is compressed, or download it again"
        )
    if kind == "zip":
        return _open_zip(path)
    if kind == "grib":
        return open_grib(path, **_LAZY)
    # The netCDF library would read the lost part of a classic file as zeros.
    if kind == "classic" and size < (declared := declared_size(path)):
        raise InputError(
            f"{path} is truncated, with {size} of {declared} bytes: download or copy it again"
        )
    store = xr.backends.NetCDF4DataStore.open(path.resolve())
    root = xr.open_dataset(store, engine="store", **_LAZY)
    store.close()
    if kind == "classic" or any(variable.ndim > 1 for variable in root.data_vars.values()):
        # Each read opens the file again, and the dataset's own close() would work only once.
        root.encoding["close"] = store.close
        return [root]
    tree = xr.open_datatree(path, engine="netcdf4", **_LAZY)
    return [node.to_dataset() for node in tree.subtree]


def _open_zarr(name: str) -> xr.Dataset:
    require("zarr", "zarr")
    options = {}
    if "://" in name:
        require("fsspec", "zarr")
    if name.startswith(("gs://", "gcs://")):
        require("gcsfs", "zarr")
        options = {"storage_options": {"token": "anon"}}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated")
        return xr.open_dataset(name, engine="zarr", backend_kwargs=options, **_LAZY)


def _open_zip(path: Path) -> list[xr.Dataset]:
    """Unpack into a temporary folder that lasts as long as the program, as reading is lazy."""
    folder = Path(tempfile.mkdtemp(prefix="so3gpu-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > shutil.disk_usage(folder).free:
            raise InputError(f"{path} does not fit in {folder.parent}: unzip it, or set TMPDIR")
        archive.extractall(folder)
    stores = [inner for inner in (folder, *folder.iterdir()) if _is_zarr(inner)][:1]
    members = stores or [
        inner
        for inner in sorted(folder.rglob("*"))
        if inner.is_file() and _holds_data(inner) and _format(inner) != "zip"
    ]
    if not members:
        raise InputError(f"the zip file {path} holds no netCDF, GRIB or Zarr data")
    return [dataset for member in members for dataset in _open_path(member)]
