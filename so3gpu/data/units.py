"""Conversion between the units in which weather and ocean data come."""

import re
from collections import Counter
from math import isclose
from typing import Any
from unicodedata import normalize

import numpy as np

from so3gpu.errors import InputError

_PRESSURE = {"kg": 1, "m": -1, "s": -2}
_SPEED = {"m": 1, "s": -1}
# Spellings, the size in SI units, and the powers of the SI units.
_TABLE: list[tuple[str, float, dict[str, int]]] = [
    ("m meter meters metre metres gpm", 1, {"m": 1}),
    ("km kilometer kilometers kilometre kilometres", 1e3, {"m": 1}),
    ("cm centimeter centimeters centimetre centimetres", 1e-2, {"m": 1}),
    ("mm millimeter millimeters millimetre millimetres", 1e-3, {"m": 1}),
    ("dam", 10, {"m": 1}),
    ("s sec second seconds", 1, {"s": 1}),
    ("min minute minutes", 60, {"s": 1}),
    ("h hr hour hours", 3600, {"s": 1}),
    ("d day days", 86400, {"s": 1}),
    ("kg", 1, {"kg": 1}),
    ("g", 1e-3, {"kg": 1}),
    ("k kelvin degk", 1, {"K": 1}),
    ("pa pascal pascals", 1, _PRESSURE),
    ("hpa hectopascal hectopascals mb mbar millibar millibars", 100, _PRESSURE),
    ("kpa", 1e3, _PRESSURE),
    ("bar", 1e5, _PRESSURE),
    ("n", 1, {"kg": 1, "m": 1, "s": -2}),
    ("j", 1, {"kg": 1, "m": 2, "s": -2}),
    ("w", 1, {"kg": 1, "m": 2, "s": -3}),
    ("kt kts kn knot knots", 1852 / 3600, _SPEED),
    ("mph", 0.44704, _SPEED),
    ("kph kmh", 1 / 3.6, _SPEED),
    ("mps", 1, _SPEED),
    ("% percent", 0.01, {}),
    ("1 fraction dimensionless", 1, {}),
]
_UNITS = {name: (size, powers) for names, size, powers in _TABLE for name in names.split()}
# A thermometer's degree in kelvin, and its zero.
_THERMOMETERS = {"k": (1.0, 0.0), "c": (1.0, 273.15), "f": (5 / 9, 459.67 * 5 / 9)}
_TEMPERATURE = re.compile(r"(?:°|deg(?:rees?)?)?[ _]*(k(?:elvins?)?|c(?:elsius)?|f(?:ahrenheit)?)")
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}", "-  ")
_FACTOR = re.compile(r"(/?)\s*([a-z%]+|1)([-+]?\d+)?[\s.*]*")


def conversion(source: str, target: str) -> tuple[float, float] | None:
    """Scale and offset from one unit to another, or None. Unstated units match any."""
    if not source or not target or source.split() == target.split():
        return 1.0, 0.0
    (size, zero, powers), (to_size, to_zero, to_powers) = _parse(source), _parse(target)
    if powers != to_powers:
        return None
    return 1.0 if isclose(size, to_size) else size / to_size, (zero - to_zero) / to_size


def convert_units(values: np.ndarray, source: str, target: str, name: str = "data") -> np.ndarray:
    """Real values in the units ``target``.

    >>> convert_units(np.array([36.0]), "km/h", "m s**-1")
    array([10.])
    """
    rule = conversion(source, target)
    if rule is None:
        raise InputError(
            f"{name} is in {source!r}, which cannot be converted to {target!r}: "
            "use data in those units, or correct its units attribute"
        )
    return values if rule == (1, 0) else values * rule[0] + rule[1]


def units_of(variable: Any) -> str:
    """The units that an xarray variable states, or an empty text."""
    return str(variable.attrs.get("units", "")).strip()


def times_metres(units: str, power: int) -> tuple[float, str]:
    """The units times a power of the metre, and the factor that takes values to them.

    Lengths and speeds become SI units, so that the metres cancel.

    >>> times_metres("cm/s", -1), times_metres("hPa", -1)
    ((0.01, 's-1'), (1.0, 'hPa m-1'))
    """
    size, _, powers = _parse(units)
    if "m" in powers and powers.keys() <= {"m", "s"}:
        return size, _spell(powers | {"m": powers["m"] + power})
    return 1.0, f"{units} {_spell({'m': power})}".removeprefix("1 ").strip()


def squared(units: str) -> str:
    """The units of a square.

    >>> squared("m/s"), squared("hPa")
    ('m2 s-2', '(hPa)2')
    """
    size, zero, powers = _parse(units)
    if size == 1 and not zero and powers.keys() <= {"m", "s", "kg", "K"}:
        return _spell({base: 2 * power for base, power in powers.items()})
    return f"({units})2"


def _spell(powers: dict[str, int]) -> str:
    factors = [base if n == 1 else f"{base}{n}" for base, n in sorted(powers.items()) if n]
    return " ".join(factors) or "1"


def _parse(units: str) -> tuple[float, float, dict[str, int]]:
    """Size and zero in SI units, and their powers. An unknown word is a unit of its own."""
    text = normalize("NFKC", units).translate(_TYPOGRAPHY).strip().lower()
    text = re.sub(r"\*\*|[\^{}$]", "", text).replace(" per ", "/")
    text = re.sub(r"^\(?0 ?- ?1\)?$", "1", text)
    text = re.sub(r"^[a-z]{4,} ?\((\w+)\)$", r"\1", text)  # As in "Hectopascal(hPa)".
    text = re.sub(r"\bms-1", "m s-1", text)  # In these files it never means "per millisecond".
    if thermometer := _TEMPERATURE.fullmatch(text):
        return *_THERMOMETERS[thermometer[1][0]], {"K": 1}
    if _FACTOR.sub("", text):
        return 1.0, 0.0, {text: 1}
    total, powers = 1.0, Counter[str]()
    for divide, name, exponent in _FACTOR.findall(text):
        power = int(exponent or 1) * (-1 if divide else 1)
        size, bases = _UNITS.get(name, (1.0, {name: 1}))
        total *= size**power
        powers.update({base: n * power for base, n in bases.items()})
    return total, 0.0, {base: n for base, n in powers.items() if n}
