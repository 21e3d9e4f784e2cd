"""Fields, and how the names that users give are found among a dataset's variables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from typing import Any

import xarray as xr

from so3gpu.data import meanings
from so3gpu.data.selection import listing, require_single
from so3gpu.data.units import conversion, units_of
from so3gpu.errors import InputError

_KINDS = ("wind", "temperature", "current")


@dataclass(frozen=True)
class Field:
    """A scalar in one variable, or a vector in two.

    Attributes
    ----------
    name
        What the user calls it.
    variables
        One name, or those of the east and north components.
    spin
        0 for a scalar and 1 for a vector.
    units
        As the file states them, or an empty text.
    quantity, level
        What it is and where, such as ``"wind"`` and ``"10 m"``, as far as the file tells.
    """

    name: str
    variables: tuple[str, ...]
    spin: int
    units: str = ""
    quantity: str = ""
    level: str = ""

    def to_json(self) -> dict[str, Any]:
        """Plain values for :func:`json.dumps`."""
        return asdict(self) | {"variables": list(self.variables)}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Field:
        """The inverse of :meth:`to_json`."""
        return cls(**{**values, "variables": tuple(values["variables"])})


def list_fields(dataset: xr.Dataset) -> list[Field]:
    """Every vector of the dataset, then every variable that is not part of one."""
    attrs = {str(name): dataset.variables[name].attrs for name in dataset.data_vars}
    pairs = meanings.vector_pairs(attrs)
    paired = {name for pair in pairs for name in pair}
    groups = [*pairs, *((name,) for name in attrs if name not in paired)]
    return [_field(dataset, ",".join(group), group) for group in groups]


def find_field(dataset: xr.Dataset, name: str) -> Field:
    """The field ``"wind"``, ``"temperature"``, ``"current"``, a variable, or a pair ``"uo,vo"``.

    Case matters only where it tells two variables apart. Several candidates are an error.
    """
    fields = find_fields(dataset, name)
    if len(fields) > 1:
        raise _ambiguous(name, fields)
    return fields[0]


def find_fields(dataset: xr.Dataset, name: str, batched: bool = False) -> list[Field]:
    """Like :func:`find_field`, but one field for each level where several were opened.

    With ``batched``, a field may still have an axis of levels or members.
    """
    fields = _candidates(dataset, name)
    stems = {tuple(_without_level(dataset, v) for v in field.variables) for field in fields}
    if len(stems) > 1 or len(fields) > len({field.variables[0] for field in fields}):
        raise _ambiguous(name, fields)
    for field in [] if batched else fields:
        for variable in field.variables:
            require_single(dataset[variable])
    if len(fields) == 1:
        return [replace(fields[0], name=name)]
    return [replace(f, name=f"{name}_{dataset[f.variables[0]].attrs['level']}") for f in fields]


def match_field(dataset: xr.Dataset, field: Field) -> Field:
    """The dataset's version of a field from elsewhere: by its names, or else by its meaning.

    The result keeps ``field.name`` and has the dataset's own variables and units. Read it with
    ``units=field.units``. The same quantity at another level is refused.
    """
    names = [_lookup(dataset, variable) for variable in field.variables]
    found = [_field(dataset, field.name, tuple(filter(None, names)))] if all(names) else []
    if not found or not meanings.same_height(found[0].level, field.level):
        kind = field.quantity or (field.name if field.name in _KINDS else None)
        found += [f for f in list_fields(dataset) if (f.quantity, f.spin) == (kind, field.spin)]
    if not found:
        raise _not_found(dataset, field.name, field.variables)
    exact = [other for other in found if field.level and other.level == field.level]
    fitting = exact or [other for other in found if meanings.same_height(other.level, field.level)]
    if not fitting:
        raise InputError(
            f"{field.name} is needed at {field.level}, but the data has it at "
            f"{listing(sorted({other.level for other in found}))}: use data at that level"
        )
    if len(fitting) > 1:
        raise InputError(
            f"{' and '.join(','.join(f.variables) for f in fitting)} could each be {field.name}: "
            f"keep one, or rename it to {','.join(field.variables)}"
        )
    for variable in fitting[0].variables:
        require_single(dataset[variable])
    if conversion(fitting[0].units, field.units) is None:
        raise InputError(
            f"{','.join(fitting[0].variables)} is in {fitting[0].units!r}, which cannot be "
            f"converted to the {field.units!r} of {field.name}: use data in those units"
        )
    return replace(fitting[0], name=field.name)


def _candidates(dataset: xr.Dataset, name: str) -> list[Field]:
    kind = name.strip().lower()
    if kind in _KINDS:
        fields = [field for field in list_fields(dataset) if field.quantity == kind]
        # Whoever names a level means the variables on it, and not those at the surface.
        chosen = [f for f in fields if dataset[f.variables[0]].encoding.get("chosen")]
        named = [field for field in fields if field.variables == (name,)]
        if fields:
            return chosen or named or fields
    parts = [part.strip() for part in name.split(",")]
    if len(parts) > 2 or not all(parts):
        raise InputError(f"{name!r} is not a field: name one variable, or two as in uo,vo")
    columns = [[one] if (one := _lookup(dataset, p)) else _at_levels(dataset, p) for p in parts]
    if not all(columns) or len(columns[0]) != len(columns[-1]):
        raise _not_found(dataset, name, tuple(parts))
    return [_field(dataset, name, group) for group in zip(*columns, strict=True)]


def _field(dataset: xr.Dataset, name: str, variables: tuple[str, ...]) -> Field:
    first, attrs = variables[0], dataset.variables[variables[0]].attrs
    if spin := len(variables) - 1:
        sides = [meanings.direction(one, dataset.variables[one].attrs) for one in variables]
        if first == variables[1] or sides == [meanings.NORTH, meanings.EAST]:
            raise InputError(f"{name} is not a vector: name the east component, then the north one")
    units = units_of(dataset.variables[first])
    quantity = meanings.quantity(first, attrs, bool(spin))
    return Field(name, variables, spin, units, quantity, meanings.height(first, attrs))


def _lookup(dataset: xr.Dataset, name: str) -> str | None:
    if name in dataset.data_vars:
        return name
    matches = [str(other) for other in dataset.data_vars if str(other).lower() == name.lower()]
    if len(matches) > 1:
        raise InputError(f"{name} could be {' or '.join(matches)}: give the name in its own case")
    return matches[0] if matches else None


def _without_level(dataset: xr.Dataset, name: str) -> str:
    return name.removesuffix(f"_{dataset.variables[name].attrs.get('level')}")


def _at_levels(dataset: xr.Dataset, stem: str) -> list[str]:
    names = map(str, dataset.data_vars)
    return [name for name in names if _without_level(dataset, name).lower() == stem.lower()]


def _ambiguous(name: str, fields: list[Field]) -> InputError:
    options = " or ".join(",".join(field.variables) for field in fields)
    return InputError(f"{name} could be {options}: name the one that you mean")


def _not_found(dataset: xr.Dataset, name: str, variables: tuple[str, ...]) -> InputError:
    """The most helpful reason: a variable that was left out, a lone component, or a misspelling."""
    kind, names = name.strip().lower(), [str(variable) for variable in dataset.data_vars]
    is_vector = kind != "temperature"
    for other, reason in dataset.encoding.get("left_out", {}).items():
        wanted = other.lower() in (variable.lower() for variable in variables)
        if wanted or meanings.quantity(other, {}, is_vector) == kind:
            return InputError(reason)
    for other in names:
        attrs = dataset.variables[other].attrs
        side = meanings.direction(other, attrs)
        if is_vector and side is not None and meanings.quantity(other, attrs, True) == kind:
            has, lacks = ("eastward (u)", "northward (v)")[:: 1 - 2 * side]
            return InputError(
                f"{other} is the {has} component of a {kind}, but its {lacks} component is "
                "missing: add the file that holds it, or name both as in u,v"
            )
    absent = [variable for variable in variables if variable not in names]
    close = get_close_matches(absent[0], names, 8) if absent and len(names) > 40 else []
    return InputError(
        f"the data has no {' or '.join(absent) or name}: "
        f"name a variable, or a pair as in u,v, from {listing(close or names)}"
    )
