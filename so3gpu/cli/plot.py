"""The commands under ``so3gpu plot``."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from so3gpu.cli.options import (
    Choice,
    Device,
    Files,
    Overwrite,
    Run,
    Selection,
    Start,
    Steps,
    ungrouped,
)
from so3gpu.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

app = Typer(help="Draw fields, forecasts, errors and filters.", no_args_is_help=True)

Out = Annotated[Path, Option(metavar="FILE", help="The picture: .png, .pdf, .svg, .jpg or .webp.")]
Name = Annotated[
    str | None,
    Option(
        "--field",
        metavar="NAME",
        help="wind, temperature, a variable, or a pair such as uo,vo. [default: the only vector]",
    ),
]
Target = Annotated[str | None, Option(metavar="NAME", help="[default: the run's first target]")]
Flow = Annotated[str, Option(metavar="STYLE", help="streamlines, arrows or none.")]
Centre = Annotated[float, Option(metavar="DEGREES", help="The longitude in the middle.")]
Channels = Annotated[list[int] | None, Option(metavar="N", help="A channel, from 0. May repeat.")]


@app.command("map")
@ungrouped
def field_map(
    files: Files,
    choice: Choice,
    out: Out = Path("map.png"),
    field: Name = None,
    time: Annotated[
        str | None,
        Option("--time", "--from", metavar="DATE", help="Show the first frame from this date."),
    ] = None,
    frame: Annotated[
        int, Option(metavar="N", help="Or a later frame, counted from 0; -1 is the last.")
    ] = 0,
    step: Annotated[
        int | None, Option(metavar="N", help="The step to show of a forecast file, from 1.")
    ] = None,
    flow: Flow = "streamlines",
    centre: Centre = 0.0,
    overwrite: Overwrite = False,
) -> None:
    """Map a scalar, or a vector's speed and direction."""
    from so3gpu import data, plots

    def draw() -> "Figure":
        name, series = _open(_at_step(files, step), field, Selection(**vars(choice), start=time))
        if not -(count := series[0].sizes["time"]) <= frame < count:
            raise InputError(f"there is no frame {frame}: there are {count}, counted from 0")
        if data.has_dates(series[0]):
            name += f", {data.format_time(series[0]['time'].values[frame])}"
        shown: Any = tuple(component.isel(time=frame) for component in series)
        return plots.field_map(shown, flow, name, centre)

    _write(draw, out, overwrite)


@app.command()
@ungrouped
def spectra(
    files: Files,
    selection: Selection,
    out: Out = Path("spectra.png"),
    field: Name = None,
    lmax: Annotated[int | None, Option(metavar="N", help="[default: the grid's limit]")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a field's power by degree, averaged over time."""
    from so3gpu import plots

    def draw() -> "Figure":
        name, series = _open(files, field, selection)
        return plots.spectra(series, lmax, f"Power spectra: {name}")

    _write(draw, out, overwrite)


@app.command()
def learning(run: Run, out: Out = Path("learning.png"), overwrite: Overwrite = False) -> None:
    """Draw a run's training and validation loss."""
    from so3gpu import plots

    _write(lambda: plots.learning_curves(run), out, overwrite)


@app.command()
@ungrouped
def forecast(
    run: Run,
    files: Files,
    choice: Choice,
    out: Out = Path("forecast.png"),
    start: Start = None,
    steps: Steps = 1,
    target: Target = None,
    flow: Flow = "streamlines",
    centre: Centre = 0.0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Map truth, forecast and error side by side."""
    from so3gpu import Forecaster, plots

    def draw() -> "Figure":
        what = files, start, steps, target, choice.level, choice.member
        return plots.forecast_maps(Forecaster.load(run, device), *what, flow=flow, centre=centre)

    _write(draw, out, overwrite)


def _add_error_chart(name: str, default_steps: int, help: str) -> None:
    def command(
        run: Run,
        files: Files,
        selection: Selection,
        out: Out = Path(f"{name}.png"),
        steps: Annotated[
            int, Option(metavar="N", help="Steps of one lead each.", hidden=name != "lead")
        ] = default_steps,
        target: Target = None,
        device: Device = "auto",
        overwrite: Overwrite = False,
    ) -> None:
        from so3gpu import evaluate, plots

        def draw() -> "Figure":
            evaluation = evaluate(run, files, steps=steps, device=device, **vars(selection))
            return getattr(plots, f"error_by_{name}")(evaluation, target)

        _write(draw, out, overwrite)

    app.command(name, help=help)(ungrouped(command))


_add_error_chart("latitude", 1, "Draw the errors of a run and its baselines by latitude.")
_add_error_chart("degree", 1, "Draw the errors of a run and its baselines by scale.")
_add_error_chart("lead", 5, "Draw the errors of a run and its baselines through a rollout.")


@app.command()
def filters(
    run: Run,
    out: Out = Path("filters.png"),
    layer: Annotated[int, Option(metavar="N", help="Counted from 0; -1 is the last.")] = 0,
    output: Channels = None,
    input: Channels = None,
    radius: Annotated[
        float | None, Option(metavar="DEGREES", help="How far to show. [default: by lmax]")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a layer's learned filters on the sphere."""
    from so3gpu import Forecaster, plots

    def draw() -> "Figure":
        return plots.learned_filters(Forecaster.load(run).model, layer, output, input, radius)

    _write(draw, out, overwrite)


def _at_step(files: list[str], step: int | None) -> list:
    """Forecast files as the series of one of their steps."""
    from so3gpu.data.sources import open_sources

    if step is None:
        return files
    series = []
    for label, dataset in open_sources(files):
        if not 1 <= step <= (count := dataset.sizes.get("step", 0)):
            raise InputError(f"{label} has {count} steps, so there is no --step {step}")
        series.append(dataset.isel(step=[step - 1]))
    return series


def _open(files: list, name: str | None, selection: Selection) -> tuple[str, Any]:
    """A field's title, and its components in the chosen frames."""
    from so3gpu import data
    from so3gpu.data.times import require_frames

    dataset = data.open_fields(files, selection.level, selection.member)
    if name is None:
        fields = data.list_fields(dataset)
        fields = [field for field in fields if field.spin] or fields
        if len(fields) > 1:
            raise InputError(f"choose a --field from {', '.join(f.name for f in fields)}")
        name = fields[0].name
    field = data.find_field(dataset, name)
    frames = require_frames(dataset, selection.start, selection.until)
    title = field.quantity if field.spin and field.quantity else field.name
    title += f" at {field.level}" * bool(field.level)
    return title, tuple(dataset[variable].isel(time=frames) for variable in field.variables)


def _write(draw: Callable[[], "Figure"], out: Path, overwrite: bool) -> None:
    """Draw only once the picture is known to have a place."""
    from so3gpu.plots.canvas import check_picture, save

    check_picture(out, overwrite)
    print(f"wrote {save(draw(), out, overwrite)}")
