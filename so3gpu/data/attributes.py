"""CF attributes as other writers spell them, which xarray would ignore or stumble over."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from so3gpu.errors import InputError

_PACKING = ("scale_factor", "add_offset")
_NUMBERS = (*_PACKING, "_FillValue", "missing_value")
_OTHERS = ("units", "standard_name", "calendar", "valid_range", "valid_min", "valid_max")


def with_cf_attributes(dataset: xr.Dataset) -> xr.Dataset:
    """A shallow copy, with names such as ``Units`` in CF's spelling, and numbers as numbers."""
    dataset = dataset.copy()
    for name, variable in dataset.variables.items():
        attrs = variable.attrs
        for key in [key for key in attrs if key != "_FillValue"]:
            proper = _SPELLINGS.get(_letters(key))
            if proper and proper not in attrs and proper not in variable.encoding:
                attrs[proper] = attrs.pop(key)
        for key in _NUMBERS if variable.dtype.kind in "iuf" else ():
            if isinstance(attrs.get(key), str):
                _read_number(name, variable, key)
    return dataset


def _read_number(name: Hashable, variable: xr.Variable, key: str) -> None:
    text = variable.attrs.pop(key)
    # A flag must be rounded as the values that it marks were.
    kind = variable.dtype.type if key not in _PACKING and variable.dtype.kind == "f" else np.float64
    try:
        variable.attrs[key] = kind(text.strip().rstrip("f"))
    except ValueError:
        if key in _PACKING:
            raise InputError(
                f"the {key} of {name} is {text!r}, which is no number: correct that attribute"
            ) from None


def _letters(key: Hashable) -> str:
    return str(key).lower().replace("_", "").replace(" ", "")


_SPELLINGS = {_letters(key): key for key in (*_NUMBERS, *_OTHERS)}
# A library often adds its own _FillValue beside the writer's, and both must count.
_SPELLINGS |= {"unit": "units", "fillvalue": "missing_value"}
