"""What variables mean: which are the components of a vector, of what, and at what height."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from typing import Any, TypeAlias

from so3gpu.data.units import conversion

Attrs: TypeAlias = Mapping[Any, Any]

EAST, NORTH = 0, 1
_ALONE = r"(?<![a-z]){}(?![a-z])"
_WORDS = (
    r"eastward|zonal|" + _ALONE.format("(east|u)"),
    r"northward|meridional|" + _ALONE.format("(north|v)"),
)
# For each place that can name a direction, in order of trust: the patterns of east and north.
_DIRECTIONS = {
    "standard_name": ("eastward|" + _ALONE.format("x"), "northward|" + _ALONE.format("y")),
    "name": (
        _WORDS[EAST] + r"|(?<![a-z])u|(?<=wind)u|(?<=wind_)x$|(?<=tau)[xu]$|(?<=si)u$"
        r"|^x(?=_?wind)|^ew(?=ss$)",
        _WORDS[NORTH] + r"|(?<![a-z])v(?!ar[_\d])|(?<=wind)v|(?<=wind_)y$|(?<=tau)[yv]$|(?<=si)v$"
        r"|^y(?=_?wind)|^ns(?=ss$)",
    ),
    "long_name": _WORDS,
}
# Quantities: their standard name, their usual names and their long name. * is the direction.
_QUANTITIES = {
    "current": (
        r".*sea_water.*velocity.*",
        r"\*_?(o|os|oe|on|cur|curr|current|gos|vel)|water_\*",
        r".*\bcurrent.*",
    ),
    "wind": (
        r"(grid_)?\*_wind",
        r"(var_)?(\d+m?_?)?\*(a|as|wnd|grd(prs)?|bot|_?sfc|_?wind|_?component_of(_neutral)?_wind)?"
        r"(_?\d+(m|n|hpa|mb)?)*"
        r"|wind_?\*(_?\d+m?)?|\d*\*(_?grd_|-component_of_wind_|_gds)\w+",
        r"(?!.*(stress|shear|gust|tendency)).*\bwind\b.*",
    ),
    "temperature": (
        "air_temperature",
        r"(2m?_?)?(t|ta|tas|tmp|temp|air|airt|(air_)?temperature)(_?\d+(m|hpa|mb)?)*|tmp_\w+",
        r"(2 ?m(etre|eter)? |near-surface )?(air )?temperature",
    ),
}
_HEIGHTS = {"uas": 10, "vas": 10, "tas": 2}
_HEIGHT_IN_NAME = re.compile(r"^(\d+)m?_?[a-z]|^[uv](10|100)[mn]?$|\D(\d+)m(?:aboveground)?$")
# As in U850. It gets no unit, since u200 is at 200 m in some files and at 200 hPa in others.
_LEVEL_IN_NAME = re.compile(r"[a-z]+_?(\d{3,4})_?(?:hpa|mb)?")


def direction(name: str, attrs: Attrs) -> int | None:
    """``EAST`` or ``NORTH`` if the variable looks like a component, else None."""
    return next(iter(_stems(name, attrs).values()), (None,))[0]


def vector_pairs(variables: Mapping[str, Attrs]) -> list[tuple[str, str]]:
    """The (east, north) pairs among variables with these attributes."""
    stems = {name: _stems(name, attrs) for name, attrs in variables.items()}
    pairs: list[tuple[str, str]] = []
    # Names come first here only because they tell apart two winds with one standard name.
    for key in ("name", "long_name", "standard_name"):
        sides: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        paired = {name for pair in pairs for name in pair}
        for name in variables:
            if key in stems[name] and name not in paired:
                side, stem = stems[name][key]
                sides[stem][side].append(name)
        pairs += [
            (u, v)
            for easts, norths in sides.values()
            for u, v in product(easts, norths)
            if conversion(*(str(variables[name].get("units", "")) for name in (u, v)))
            and same_height(height(u, variables[u]), height(v, variables[v]))
        ]
    return pairs


def quantity(name: str, attrs: Attrs, is_component: bool) -> str:
    """``"wind"``, ``"current"``, ``"temperature"``, else the standard name or an empty text."""
    texts = _texts(name, attrs)
    if is_component:
        texts |= {key: stem for key, (_, stem) in _stems(name, attrs).items()}
    kinds = ("current", "wind") if is_component else ("temperature",)
    units, usual = str(attrs.get("units", "")), "m/s" if is_component else "K"
    # A long name such as "zonal current" says more than the name u does.
    for key, column in (("standard_name", 0), ("long_name", 2), ("name", 1)):
        for kind in kinds:
            if re.fullmatch(_QUANTITIES[kind][column], texts[key]) and conversion(units, usual):
                return kind
        if key == "standard_name" and re.fullmatch(r"[a-z*]+(_[a-z0-9*]+)+", texts[key]):
            return texts[key]
    return ""


def height(name: str, attrs: Attrs) -> str:
    """The level of a variable as text, such as ``"500 hPa"``, or an empty text if unknown."""
    match = _HEIGHT_IN_NAME.search(name.lower())
    metres = next(filter(None, match.groups())) if match else _HEIGHTS.get(name.lower())
    # The name comes first, since xarray hands one variable's scalar level to all in a dataset.
    if metres:
        return f"{metres} m"
    level, units = attrs.get("level"), attrs.get("level_units")
    if level is None or units is None:
        match = _LEVEL_IN_NAME.fullmatch(name.lower())
        return match[1] if match and not name.lower().startswith("var") else ""
    if units == "m" and not isinstance(level, str):
        level = f"{float(f'{level:.3g}'):g}"  # A model's lowest level at 9.998 m is others' 10 m.
    return f"{level} {units}".strip()


def same_height(one: str, other: str) -> bool:
    """False only if the levels are known to differ. Some files state a level without a unit."""
    (value, _, unit), (other_value, _, other_unit) = one.partition(" "), other.partition(" ")
    if not value or not other_value:
        return True
    return value == other_value and (unit == other_unit or not unit or not other_unit)


def _texts(name: str, attrs: Attrs) -> dict[str, str]:
    return {key: str({**attrs, "name": name}.get(key, "")).strip().lower() for key in _DIRECTIONS}


def _stems(name: str, attrs: Attrs) -> dict[str, tuple[int, str]]:
    """Each text that names a direction, with * in its place. Less trusted ones must agree."""
    stems: dict[str, tuple[int, str]] = {}
    for key, text in _texts(name, attrs).items():
        found = [
            (match.start(), side, f"{text[: match.start()]}*{text[match.end() :]}")
            for side, pattern in enumerate(_DIRECTIONS[key])
            if (match := re.search(pattern, text))
        ]
        if found and text != "unknown":
            _, side, stem = min(found)
            if all(side == other for other, _ in stems.values()):
                stems[key] = side, stem
    return stems
