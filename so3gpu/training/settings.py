"""The settings of a run: one table for Python, the command line, TOML files and run folders."""

from __future__ import annotations

import json
import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from so3gpu.errors import InputError


@dataclass(frozen=True)
class Rule:
    """The values that a setting takes, and its line in the help.

    A ``free`` setting has no bearing on the result, so it may change when a run resumes.
    """

    kind: type
    metavar: str
    help: str
    low: float = 0
    below: float = math.inf
    choices: tuple[str, ...] = ()
    repeats: bool = False
    free: bool = False

    def checked(self, name: str, value: Any) -> Any:
        """The value as a plain one of this kind, or a tuple of them if the setting repeats."""
        if not self.repeats:
            return self._single(name, value)
        listed = isinstance(value, Iterable) and not isinstance(value, str)
        return tuple(self._single(name, item) for item in (value if listed else [value]))

    def _single(self, name: str, value: Any) -> Any:
        if self.kind is str:
            # A time of an xarray axis, or a vector as a pair of names.
            value = value.values if hasattr(value, "coords") else value
            value = ",".join(map(str, value)) if isinstance(value, tuple) else value
            wanted = " or ".join(self.choices) or "one value"
            fits = value in self.choices if self.choices else not isinstance(value, list | dict)
        elif self.kind is bool:
            wanted, fits = "true or false", isinstance(value, bool)
        else:
            whole = self.kind is int
            wanted = f"{'an integer' if whole else 'a number'} of at least {self.low}"
            wanted += f" and below {self.below}" * (self.below < math.inf)
            fits = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
            fits = fits and self.low <= value < self.below
        if not fits:
            raise InputError(f"{name} must be {wanted}, not {value!r}")
        return self.kind(value)


def _setting(default: Any, kind: type, metavar: str, text: str, **rule: Any) -> Any:
    return field(default=default, metadata={"rule": Rule(kind, metavar, text, **rule)})


_FIELD = "wind, temperature, a variable, or a pair such as uo,vo. May repeat."
_PRESET = "[default: the model's]"


@dataclass(frozen=True)
class Settings:
    """What to learn and how. ``None`` leaves a setting to the model's preset.

    ``so3gpu train --help`` describes each one. ``options`` go to the model's builder.

    Examples
    --------
    >>> settings = Settings.from_values({"input": "wind", "epochs": 5, "channels": 8})
    >>> settings.input, settings.epochs, settings.options
    (('wind',), 5, {'channels': 8})
    """

    input: tuple[str, ...] = _setting(("wind",), str, "FIELD", f"An input: {_FIELD}", repeats=True)
    target: tuple[str, ...] = _setting(
        (), str, "FIELD", "A field to predict. May repeat. [default: the inputs]", repeats=True
    )
    lead: str = _setting("24h", str, "SPAN", "Time from input to target; 0h for the same time.")
    history: int = _setting(1, int, "N", "Frames that the model sees, one lead apart.", low=1)
    rollout: int = _setting(1, int, "N", "Steps of the forecast to train through.", low=1)
    static: tuple[str, ...] = _setting(
        (), str, "FILE", "Fixed input fields, such as orography.", repeats=True, free=True
    )
    level: tuple[str, ...] = _setting(
        (), str, "P", "The level to take, in hPa for a pressure. May repeat.", repeats=True
    )
    member: str | None = _setting(None, str, "M", "The ensemble member to take.")

    start: str | None = _setting(None, str, "DATE", "Train on frames from this date (inclusive).")
    until: str | None = _setting(None, str, "DATE", "Train on frames before this date (exclusive).")
    validation: float = _setting(
        0.1, float, "SHARE", "Latest share of the pairs, held out to choose the weights.", below=1
    )
    validate_from: str | None = _setting(None, str, "DATE", "Validate from this date instead.")
    validate_until: str | None = _setting(None, str, "DATE", "Validate before this date instead.")
    stride: str | None = _setting(None, str, "SPAN", "Time between samples. [default: every frame]")
    max_samples: int | None = _setting(None, int, "N", "Keep this many training pairs.", low=1)

    model: str = _setting(
        "default", str, "NAME", "A preset; its autoencoder is used if the target is the input."
    )
    lmax: int | None = _setting(
        None, int, "N", "Largest degree. [default: the model's, or the grid's if lower]", low=1
    )
    static_fields: bool | None = _setting(
        None, bool, "", f"Learn anomalies, given latitude, training means and masks. {_PRESET}"
    )
    dtype: str = _setting("float32", str, "TYPE", "Precision.", choices=("float32", "float64"))

    epochs: int | None = _setting(None, int, "N", f"Passes over the pairs. {_PRESET}", low=1)
    batch_size: int | None = _setting(
        None, int, "N", f"Samples in a step, over all ranks. {_PRESET}", low=1
    )
    learning_rate: float | None = _setting(None, float, "X", f"Peak learning rate. {_PRESET}")
    weight_decay: float | None = _setting(None, float, "X", f"Decoupled weight decay. {_PRESET}")
    clip: float | None = _setting(None, float, "X", f"Largest gradient norm, or 0. {_PRESET}")
    average: float | None = _setting(
        None, float, "DECAY", f"Moving average of the weights, or 0. {_PRESET}", below=1
    )
    loss: str = _setting(
        "area", str, "NAME", "Weights of the loss: area or paper.", choices=("area", "paper")
    )
    mirror: bool | None = _setting(
        None, bool, "", f"Reflect half of the samples in the equator. {_PRESET}"
    )
    rotate: bool = _setting(False, bool, "", "Turn each sample by a random rotation.")
    patience: int | None = _setting(
        None, int, "N", "Stop after this many epochs without a better validation loss.", low=1
    )
    seed: int = _setting(0, int, "N", "Seed of weights, data order and dropout.", below=2**32)

    accumulate: int = _setting(
        1, int, "N", "Take each batch in this many parts, to save memory.", low=1, free=True
    )
    checkpoint_every: str = _setting(
        "10min", str, "SPAN", "Also save within an epoch this often.", free=True
    )
    cache: str | None = _setting(
        None, str, "DIR", "Keep the analysed spectra here, for other runs too.", free=True
    )
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, rule in RULES.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, rule.checked(name, value))
        if not self.input:
            raise InputError("input is empty: name at least one field, such as wind")

    @classmethod
    def from_values(cls, *layers: Mapping[str, Any]) -> Settings:
        """Settings from mappings, of which later ones win. Other keys are the model's options."""
        values: dict[str, Any] = {}
        options: dict[str, Any] = {}
        for layer in layers:
            for key, value in layer.items():
                name = "start" if key == "from" else key.replace("-", "_")
                if name in RULES:
                    values |= {} if value is None else {name: value}
                elif name == "options" and isinstance(value, Mapping):
                    options |= value
                elif close := get_close_matches(name, RULES, 1, cutoff=0.8):
                    raise InputError(f"there is no setting {key!r}: did you mean {close[0]}?")
                else:
                    options[name] = value
        # TOML has no null.
        options = {key: None if value == "none" else value for key, value in options.items()}
        return cls(**values, options=options)

    def to_json(self) -> dict[str, Any]:
        """Plain values, which :meth:`from_values` reads back."""
        return json.loads(json.dumps(asdict(self), default=plain))

    def to_toml(self) -> str:
        """The text of a file that :func:`read_toml` reads back."""

        def line(key: str, value: Any) -> str:
            return f"{key} = {json.dumps('none' if value is None else value, ensure_ascii=False)}\n"

        values = self.to_json()
        own = [line(key, values[key]) for key in RULES if values[key] is not None]
        options = [line(key, value) for key, value in values["options"].items()]
        return "".join([*own, "\n[options]\n", *options])

    def differences(self, other: Settings) -> list[str]:
        """How ``other`` would change the result, in words."""
        mine, theirs = (
            {key: value for key, value in values.items() if key in RULES and not RULES[key].free}
            | values["options"]
            for values in (self.to_json(), other.to_json())
        )
        return [
            f"{key} {mine.get(key)} (not {theirs.get(key)})"
            for key in mine | theirs
            if mine.get(key) != theirs.get(key)
        ]


RULES: dict[str, Rule] = {
    one.name: one.metadata["rule"] for one in fields(Settings) if one.metadata
}


def plain(value: Any) -> Any:
    """For :func:`json.dumps`: a NumPy value as a Python one, and any other object by its kind."""
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__


def read_toml(path: str | os.PathLike) -> dict[str, Any]:
    """The values in a TOML file."""
    try:
        return tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the settings in {path} as TOML: {error}") from error
