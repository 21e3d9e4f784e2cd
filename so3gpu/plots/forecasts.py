"""A run's forecast as maps, and its evaluation as one page."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from so3gpu import __version__
from so3gpu.atomic import atomic_write, check_writable
from so3gpu.data import format_duration, format_time, has_dates, parse_duration
from so3gpu.data.sources import Sources
from so3gpu.errors import InputError
from so3gpu.plots import curves
from so3gpu.plots.canvas import FAINT, INK, encode
from so3gpu.plots.filters import filter_layers, learned_filters
from so3gpu.plots.maps import comparison
from so3gpu.training import Evaluation, Forecaster
from so3gpu.training.forecaster import Run, as_forecaster
from so3gpu.training.samples import find_samples

_STYLE = f"""
body {{ font-family: system-ui, sans-serif; color: {INK}; background: white;
       max-width: 80rem; margin: 2rem auto; padding: 0 1rem }}
h2 {{ border-bottom: 1px solid {FAINT}; margin-top: 2.5rem }}
pre {{ background: #f4f5f7; padding: 1rem; overflow-x: auto; line-height: 1.4 }}
img {{ width: 38rem; max-width: 100%; margin: 0.8rem 0.5rem; vertical-align: top }}
img.wide {{ width: auto; margin: 0.8rem 0 }}
"""


def forecast_maps(
    run: Run,
    data: Sources,
    start: Any = None,
    steps: int = 1,
    target: str | None = None,
    level: Any = None,
    member: Any = None,
    **look: Any,
) -> Figure:
    """Truth, forecast and error of the first forecast from ``start`` that the data verifies.

    Parameters
    ----------
    run, data, steps, level, member
        As in :func:`so3gpu.predict`. The last step is shown.
    target
        By default the run's first.
    **look
        ``flow``, ``title`` and ``centre``, as in :func:`comparison`.
    """
    forecaster = as_forecaster(run, None)
    with forecaster.meet(data, level, member, steps, with_targets=True) as (dataset, stepper):
        fields = {climate.field.name: climate.field for climate in stepper.targets.climates}
    field = fields[curves.choose_target(list(fields), target)]
    lead, history = forecaster.settings.lead, forecaster.settings.history
    frames = find_samples(dataset, lead, history, steps, start)[0]
    forecast = forecaster.predict(dataset.isel(time=frames[:history]), steps=steps)
    title = curves.describe(field.name, format_duration(steps * parse_duration(lead)))
    if has_dates(dataset):
        title += f", valid {format_time(dataset['time'].values[frames[-1]])}"
    names = list(field.variables)
    truth = dataset[names].isel(time=frames[-1])
    return _compare(truth, forecast[names].isel(step=-1), **{"title": title} | look)


def write_report(
    evaluation: Evaluation,
    path: str | os.PathLike,
    forecaster: Forecaster | None = None,
    overwrite: bool = False,
) -> Path:
    """Save the scores and all their pictures as one HTML file that loads nothing else.

    With the ``forecaster``, the page also has its filters and its settings.
    """
    check_report(path, overwrite)
    page = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>so3gpu evaluation</title><style>{_STYLE}</style></head><body>",
        *_sections(evaluation, forecaster),
        f"<p>Made by so3gpu {__version__}.</p></body></html>\n",
    ]
    with atomic_write(path, overwrite) as partial:
        partial.write_text("\n".join(page), encoding="utf-8")
    return Path(path).expanduser()


def check_report(path: str | os.PathLike, overwrite: bool = False) -> None:
    """Refuse now a path that :func:`write_report` would refuse."""
    if check_writable(path, overwrite).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page: end the name {path} in .html")


def _sections(evaluation: Evaluation, forecaster: Forecaster | None) -> Iterator[str]:
    yield _text("h1", "Evaluation")
    yield _text("pre", str(evaluation))
    if evaluation.unrotated:
        yield _text("p", "Maps, and errors by latitude and by scale, are of the unrotated fields.")
    for target in evaluation.units:
        yield _text("h2", target)
        charts = [curves.error_by_latitude, curves.error_by_degree]
        charts += [curves.error_by_lead] * (len(evaluation.leads) > 1)
        images = [_image(chart(evaluation, target)) for chart in charts]
        details = evaluation.details[target]
        title = f"The first pair: {curves.describe(target, evaluation.leads[0].lead)}"
        yield _image(_compare(details.truth, details.forecast, title=title))
        yield from images
        pair = {name: tuple(getattr(details, name).values()) for name in ("truth", "forecast")}
        if not pair["truth"][0].isnull().any():  # A field with a mask has no spectrum.
            yield _image(curves.spectra(pair, title="Power spectra of the first pair"))
    yield _text("h2", "Training")
    if evaluation.history:
        yield _image(curves.learning_curves(evaluation))
    if forecaster:
        if filter_layers(forecaster.model):
            yield _image(learned_filters(forecaster.model))
        yield _text("pre", forecaster.settings.to_toml())


def _compare(truth: xr.Dataset, forecast: xr.Dataset, **look: Any) -> Figure:
    fields: Any = (tuple(one.values()) for one in (truth, forecast))
    return comparison(*fields, **look)


def _text(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def _image(figure: Figure) -> str:
    source = "data:image/png;base64," + b64encode(encode(figure, "png")).decode()
    kind = "wide" if figure.get_figwidth() > 8 else "chart"
    return f'<img class="{kind}" alt="{escape(figure.get_suptitle())}" src="{source}">'
