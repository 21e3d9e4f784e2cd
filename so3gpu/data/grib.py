"""GRIB files through cfgrib, without losing a message or leaving an index file behind."""

import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from so3gpu.errors import require

_IDENTITY = ("paramId", "typeOfLevel", "stepType")


def open_grib(path: Path, **options: Any) -> list[xr.Dataset]:
    """One dataset for each parameter, kind of level and grid.

    A variable that cannot be trusted has the reason in ``encoding["refusal"]``.
    """
    cfgrib = require("cfgrib", "grib")
    from cfgrib.xarray_store import open_variable_datasets

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        index = str(Path(folder) / "{short_hash}.idx")
        settings = {"indexpath": index, "errors": "raise", "read_keys": ["experimentVersionNumber"]}
        datasets = open_variable_datasets(str(path), backend_kwargs=settings, **options)
        stream = cfgrib.FileStream(str(path), errors="raise")
        conflicts = _conflicts(cfgrib.dataset.open_fileindex(stream, index))
    for array in (array for dataset in datasets for array in dataset.values()):
        if time := conflicts.get(tuple(array.attrs[f"GRIB_{key}"] for key in _IDENTITY)):
            array.encoding["refusal"] = (
                f"it has conflicting duplicates at {time}: keep only one version of each "
                "message, for example with `grib_copy`"
            )
    return datasets


def _conflicts(index: Any) -> dict[tuple, str]:
    """Where messages with the same header differ, of which cfgrib would read only the first."""
    conflicts = {}
    for header, offsets in index.iter_index():
        identity = tuple(header[index.index_keys.index(key)] for key in _IDENTITY)
        if len(offsets) > 1 and identity not in conflicts:
            first, *others = map(index.get_field, offsets)
            if not all(np.array_equal(first["values"], other["values"]) for other in others):
                stamp = f"{first['validityDate']:08}{first['validityTime']:04}"
                conflicts[identity] = re.sub(r"(....)(..)(..)(..)", r"\1-\2-\3 \4:", stamp)
    return conflicts
