"""From settings and data to the plan of a run. This reads a few frames, so it refuses early."""

import re
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import xarray as xr

from so3gpu import models
from so3gpu.backends import Backend
from so3gpu.data import (
    Field,
    find_fields,
    format_duration,
    frames_between,
    grid_of,
    list_fields,
    meanings,
    missing_mask,
    open_all,
    parse_duration,
)
from so3gpu.data.opening import at_times_of
from so3gpu.errors import InputError
from so3gpu.layers import Layer
from so3gpu.limits import check_memory
from so3gpu.training.climate import Climate, describe, read_masked, static_spectrum
from so3gpu.training.forecaster import CUSTOM, Factory, build_model
from so3gpu.training.samples import Split, split_samples
from so3gpu.training.settings import RULES, Settings
from so3gpu.training.stepping import check_steps
from so3gpu.training.survey import Survey, fingerprint
from so3gpu.training.task import LATITUDE, Task
from so3gpu.transforms import SphereTransform

_ENDS = ("name", "lmax", "in_spins", "out_spins", "seed")
# Scalars that change sign in a mirror.
_HANDED = re.compile(r"vort|stream.?f|curl|coriolis|helicity|^(vo|pv|psi|zeta|absv|strf)(_\d+)?$")


@dataclass(frozen=True)
class Static:
    """A fixed input as its spectrum, with a digest of the values that it came from."""

    name: str
    spin: int
    spectrum: np.ndarray
    digest: str


class Plan:
    """The fields, samples and network of a run, and its settings with none left open."""

    def __init__(
        self,
        dataset: xr.Dataset,
        settings: Settings,
        static: list,
        factory: Factory | None,
        backend: Backend,
    ) -> None:
        self.dataset, self.grid, self.backend = dataset, grid_of(dataset), backend
        self.fields: list[Field] = []
        self.inputs = self._place(settings.input)
        self.targets = self._place(settings.target or settings.input, rename=True)
        names = (name for field in self.fields for name in field.variables)
        self.dataset = dataset = at_times_of(dataset, names)
        self.settings = settings = self._resolve(settings)
        self.lmax: int = settings.lmax or 0
        self.split: Split = split_samples(dataset, settings)
        seen = dataset.isel(time=frames_between(dataset, settings.start, settings.until))
        self.masks = np.stack([missing_mask(seen, field) for field in self.fields])
        self.statics = list[Static]()
        for source in static:
            with open_all(source) as fixed:
                self.statics += self._read_statics(fixed)
        self.model, self.blueprint = self._build(factory)
        options = {key: value for key, value in self.blueprint.items() if key not in _ENDS}
        self.settings = replace(settings, options=options)

    def spare_memory(self, batch: int) -> int:
        """Bytes that training on this many samples at once leaves. Too many are refused."""
        settings, backend = self.settings, self.backend
        # Adam's moments and temporaries, the average and the best weights.
        needed = self.model.memory(batch * settings.rollout) + 8 * self.model.flat.value.nbytes
        points = (self.lmax + 1) * (2 * self.lmax + 1)
        if self.masks.any() or settings.loss == "paper":
            points += 2 * self.masks[0].size
        frames = batch * (settings.history + settings.rollout) * len(self.fields)
        needed += 4 * frames * points * backend.complex.itemsize
        lower = "lmax, the channels, the rollout or the batch size (or raise --accumulate)"
        job = f"training on {batch} sample(s) at once"
        check_memory(needed, backend.memory_budget(), job, lower)
        return backend.memory_budget() - needed

    def task(self, found: Survey) -> Task:
        """The task, once the statistics are known."""
        anomalies = bool(self.settings.static_fields)
        climates = [
            Climate.from_moments(
                field, describe(self.dataset, field), self.grid, mask, mean, square, anomalies
            )
            for field, mask, mean, square in zip(
                self.fields, self.masks, found.mean, found.square, strict=True
            )
        ]
        own = self._own_statics([climate.mean for climate in climates], found.square)
        statics = [self._static(*one, self.grid) for one in own] + self.statics
        spectra = np.array([static.spectrum for static in statics], self.backend.complex)
        spectra = spectra.reshape(-1, self.lmax + 1, 2 * self.lmax + 1)
        names = [static.name for static in statics]
        return Task(self.grid, climates, self.inputs, self.targets, spectra, names)

    def _place(self, names: tuple[str, ...], rename: bool = False) -> list[int]:
        """The places in ``fields`` of the fields with these names, which are added if new."""
        places = []
        for field in (one for name in names for one in find_fields(self.dataset, name)):
            known = [other.variables for other in self.fields]
            if field.variables not in known:
                self.fields.append(field)
            place = [*known, field.variables].index(field.variables)
            if place in places:
                raise InputError(f"{field.name} is named twice: name each field once")
            if rename:  # Scores go by the target's name.
                self.fields[place] = field
            places.append(place)
        return places

    def _resolve(self, settings: Settings) -> Settings:
        lead = parse_duration(settings.lead)
        parse_duration(settings.checkpoint_every)
        if lead < np.timedelta64(0, "s"):
            raise InputError(f"the lead must be 0h or more, not {settings.lead}")
        if not lead and settings.history > 1:
            raise InputError("past frames lie one lead apart: with a lead of 0h, set history to 1")
        unpredicted = [self.fields[k].name for k in self.inputs if k not in self.targets]
        check_steps(settings.rollout, not lead, unpredicted)
        encodes = not lead and set(self.inputs) == set(self.targets)
        name = models.autoencoder_for(settings.model) if encodes else settings.model
        if name not in (*models.PRESETS, CUSTOM):
            raise InputError(f"no model {name!r}: choose from {', '.join(models.PRESETS)}")
        preset = models.PRESETS["default" if name == CUSTOM else name]
        usual = {one.name: getattr(preset.recipe, one.name) for one in fields(preset.recipe)}
        usual |= {"lmax": min(preset.lmax, self.grid.lmax), "static_fields": preset.static_fields}
        usual["mirror"] &= not any(map(self._is_handed, self.fields))
        usual = {k: v for k, v in usual.items() if k in RULES and getattr(settings, k) is None}
        usual |= {"model": name, "lead": format_duration(lead)}
        settings = replace(settings, **usual, target=settings.target or settings.input)
        SphereTransform(self.grid, settings.lmax, 0, self.backend.device, self.backend.dtype)
        return settings

    def _is_handed(self, field: Field) -> bool:
        """Whether reflecting it as a plain scalar would give it the wrong sign."""
        name = field.variables[0]
        attrs = self.dataset.variables[name].attrs
        texts = name, attrs.get("standard_name", ""), attrs.get("long_name", "")
        is_north = meanings.direction(name, attrs) == meanings.NORTH
        return not field.spin and (is_north or any(_HANDED.search(str(t).lower()) for t in texts))

    def _own_statics(
        self, means: Any, squares: Any
    ) -> list[tuple[str, int, np.ndarray, np.ndarray]]:
        """Name, spin, values and mask of the fixed inputs that come from the data itself."""
        if not self.settings.static_fields:
            return []
        nowhere = np.zeros(self.grid.shape, bool)
        statics = [(LATITUDE, 0, np.cos(self.grid.beta)[:, None] + nowhere, nowhere)]
        masks: dict[bytes, Any] = {}
        for field, mean, square, mask in zip(self.fields, means, squares, self.masks, strict=True):
            statics.append((f"mean of {field.name}", field.spin, mean, mask))
            # The spread tells land from sea and marks the storm tracks. Rounding is no spread.
            variance = square - abs(mean) ** 2
            spread = np.sqrt(np.where(variance > 1e-12 * square, variance, 0))
            statics.append((f"spread of {field.name}", 0, spread, mask))
            if mask.any():
                masks.setdefault(mask.tobytes(), (f"mask of {field.name}", 0, 1.0 * mask, nowhere))
        return statics + list(masks.values())

    def _read_statics(self, dataset: xr.Dataset) -> list[Static]:
        statics = []
        ends = np.unique([0, dataset.sizes["time"] - 1])
        for field in list_fields(dataset):
            if dataset[field.variables[0]].ndim > 3:
                raise InputError(
                    f"the static field {field.name} has several levels or members: "
                    "choose among them first, with `so3gpu extract`"
                )
            mask = missing_mask(dataset, field)
            values = read_masked(dataset, field, ends, mask)
            if not np.array_equal(values[0], values[-1]):
                raise InputError(
                    f"the static field {field.name} changes with time: keep only fixed fields in "
                    "that file, or give this one as an input"
                )
            statics.append(self._static(field.name, field.spin, values[0], mask, grid_of(dataset)))
        return statics

    def _static(self, name: str, spin: int, values: Any, mask: Any, grid: Any) -> Static:
        values = values.astype(np.result_type(values, float))
        spectrum = static_spectrum(values, mask, spin, grid, self.lmax, self.backend)
        return Static(name, spin, spectrum, fingerprint(values))

    def _build(self, factory: Factory | None) -> tuple[Layer, dict[str, Any]]:
        settings = self.settings
        in_spins = [self.fields[k].spin for k in self.inputs] * settings.history
        in_spins += [spin for _, spin, _, _ in self._own_statics(*np.zeros((2, *self.masks.shape)))]
        in_spins += [static.spin for static in self.statics]
        out_spins = [self.fields[k].spin for k in self.targets]
        if clash := {*_ENDS, "device", "dtype"} & set(settings.options):
            raise InputError(f"{min(clash)} is not an option of the model: leave it out")
        ends = settings.model, self.lmax, tuple(in_spins), tuple(out_spins), settings.seed
        blueprint = dict(zip(_ENDS, ends, strict=True)) | settings.options
        try:
            model = build_model(blueprint, factory, self.backend.device, settings.dtype)
        except (TypeError, ValueError, LookupError, ArithmeticError, StopIteration) as error:
            if isinstance(error, InputError) or factory or not settings.options:
                raise
            raise InputError(
                f"{settings.model} cannot be built with the options {settings.options} ({error}): "
                "check their values"
            ) from error
        return model, blueprint if factory else model.settings  # type: ignore[attr-defined]
