"""Choosing levels and ensemble members. Nothing is chosen unless the user asks."""

from collections.abc import Sequence
from dataclasses import replace
from math import isclose
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from so3gpu.data.pieces import Piece
from so3gpu.errors import InputError

Variables: TypeAlias = dict[str, list[Piece]]

_HIGHEST_HPA = 1100  # A larger pressure can only be meant in Pa.


def listing(values: Sequence, limit: int = 40) -> str:
    """Values for a message, with the middle of a long list left out."""
    words = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
    return ", ".join(words if len(words) <= limit else [*words[: limit - 2], "...", words[-1]])


def distinct(pieces: Sequence[Piece], key: str) -> list:
    """The levels or members of a variable, sorted."""
    values = {getattr(piece, key) for piece in pieces}
    if None in values and len(values) > 2:
        unmarked = next(piece for piece in pieces if getattr(piece, key) is None)
        raise InputError(
            f"{unmarked.name} has several {key}s, but {unmarked.label} does not say which it "
            "holds: open that file apart"
        )
    return sorted(values - {None}, key=lambda value: (isinstance(value, str), value))


def require_single(array: xr.DataArray) -> None:
    """Refuse a variable that still has an axis of levels, members or forecast steps."""
    for dim in array.dims:
        if dim not in ("time", "latitude", "longitude"):
            key = str(dim).partition("_")[0]
            values = f"{listing(array[dim].values.tolist())} {array[dim].attrs.get('units', '')}"
            remedy = f"choose one with --{key}, or with {key}= in Python"
            if key == "step":
                remedy = "its forecasts overlap, so select one with xarray, or map one with --step"
            raise InputError(
                f"{array.name} has {array.sizes[dim]} {key}s ({values.strip()}): {remedy}"
            )


def select_member(variables: Variables, member: Any, left_out: dict[str, str]) -> Variables:
    """Keep one member. Variables that belong to no ensemble stay."""
    if member is None:
        return variables
    _require_known(variables, "member", member)
    result: Variables = {}
    for name, pieces in variables.items():
        kept = [p for p in pieces if p.member is None or _matches(p, "member", member)]
        if kept:
            result[name] = kept
        else:
            left_out[name] = _lacks(name, pieces, "member", member)
    return result


def select_level(variables: Variables, level: Any, left_out: dict[str, str]) -> Variables:
    """Keep one level, or make a variable of each of several. Surface variables stay."""
    wanted = _as_list(level)
    if not wanted:
        return variables
    kinds = {p.level_units for one in wanted for p in _require_known(variables, "level", one)}
    result: Variables = {}
    for name, pieces in variables.items():
        levels = distinct(pieces, "level")
        matches = [[p for p in pieces if _matches(p, "level", one)] for one in wanted]
        if len(levels) <= 1 and (any(matches) or not levels or pieces[0].level_units not in kinds):
            result[name] = pieces
            continue
        for one, kept in zip(wanted, matches, strict=True):
            own = f"{name}_{kept[0].level if kept else listing([one])}" if wanted[1:] else name
            if kept:
                result[own] = [replace(piece, name=own) for piece in kept]
            else:
                left_out[own] = _lacks(name, pieces, "level", one)
    return result


def is_chosen(piece: Piece, level: Any) -> bool:
    """Whether the piece lies on a level that the user named."""
    return any(_matches(piece, "level", one) for one in _as_list(level))


def _as_list(level: Any) -> list:
    return [] if level is None else list(dict.fromkeys(np.atleast_1d(level).tolist()))


def _matches(piece: Piece, key: str, wanted: Any) -> bool:
    value = getattr(piece, key)
    if value is None or isinstance(value, str):
        return value == str(wanted)
    try:
        number = float(wanted)
    except ValueError:
        return False
    in_pascal = key == "level" and piece.level_units == "hPa" and number > _HIGHEST_HPA
    return isclose(value, number / 100 if in_pascal else number, rel_tol=1e-5)


def _require_known(variables: Variables, key: str, wanted: Any) -> list[Piece]:
    pieces = [p for group in variables.values() for p in group if getattr(p, key) is not None]
    if not pieces:
        raise InputError(f"the data has no {key}s: leave out the {key} {listing([wanted])}")
    if found := [piece for piece in pieces if _matches(piece, key, wanted)]:
        return found
    raise InputError(_lacks("the data", pieces, key, wanted))


def _lacks(name: str, pieces: Sequence[Piece], key: str, wanted: Any) -> str:
    return f"{name} has no {key} {listing([wanted])}: choose from {listing(distinct(pieces, key))}"
