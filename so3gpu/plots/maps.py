"""World maps in the Equal Earth projection, on which an error looks as large as it scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Polygon

from so3gpu.errors import InputError
from so3gpu.plots.canvas import FAINT, INK, colour_bar, degrees, literal, new_figure, with_units
from so3gpu.plots.surface import Field, Surface

FLOWS = ("streamlines", "arrows", "none")
# Maps that stop short of black, so that dark lines show on all their colours.
SPEED = ListedColormap(colormaps["YlGnBu"](np.linspace(0, 0.88, 256)))
ERROR = ListedColormap(colormaps["OrRd"](np.linspace(0, 0.95, 256)))
SIGNED = colormaps["RdBu_r"]
SCALAR = colormaps["viridis"]
_MISSING = "#c9ccd1"
# Savric, Patterson and Jenny (2019): y as a polynomial in an auxiliary angle.
_EQUAL_EARTH = np.polynomial.Polynomial([0, 1.340264, 0, -0.081106, 0, 0, 0, 0.000893, 0, 0.003796])


def field_map(
    field: Field, flow: str = "streamlines", title: str | None = None, centre: float = 0.0
) -> Figure:
    """A map of a scalar, or of a vector's speed and direction. Missing values are grey.

    Parameters
    ----------
    field
        One frame: a DataArray, or the pair ``(u, v)``, in any layout.
    flow
        ``"streamlines"``, which thicken downstream, ``"arrows"`` or ``"none"``.
    title
        By default the frame's time.
    centre
        The longitude in the middle.
    """
    surface = Surface.of(field)
    figure = new_figure(10, 5.9, surface.time if title is None else title)
    axes = figure.subplots()
    image = _draw(axes, surface, _scale([surface]), flow, centre, detail=1.0)
    _colour_bar(figure, image, [axes], with_units(surface.name, surface.units), shrink=0.55)
    return figure


def comparison(
    truth: Field,
    forecast: Field,
    flow: str = "streamlines",
    title: str | None = None,
    centre: float = 0.0,
) -> Figure:
    """Truth, forecast and error side by side, the first two on one scale.

    The error is the forecast less the truth, and for a vector the length of that difference.
    The parameters are those of :func:`field_map`.
    """
    true = Surface.of(truth)
    predicted = Surface.of(forecast, like=true)
    error = replace(true, values=predicted.values - true.values)
    if np.isnan(error.values).all():
        raise InputError("the truth and the forecast have values at no common point")
    figure = new_figure(15, 3.75, true.time if title is None else title)
    left, middle, right = figure.subplots(1, 3)
    scale = _scale([true, predicted])
    for axes, surface, name in ((left, true, "Truth"), (middle, predicted, "Forecast")):
        image = _draw(axes, surface, scale, flow, centre, detail=0.62)
        axes.set_title(name, color=INK)
    _colour_bar(figure, image, [left, middle], with_units(true.name, true.units), shrink=0.45)

    top = _extent([abs(error.values)])[1]
    scale = (ERROR, Normalize(0, top)) if true.is_vector else (SIGNED, Normalize(-top, top))
    image = _draw(right, error, scale, "none", centre, detail=0.62)
    right.set_title(literal(f"Error (rmse {error.rms:.3g})"), color=INK)
    label = "length of the vector error" if true.is_vector else "forecast less truth"
    _colour_bar(figure, image, [right], with_units(label, true.units), shrink=0.9)
    return figure


def project(latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equal Earth coordinates of points in degrees, with longitudes from the map's middle."""
    angle = np.arcsin(np.sqrt(3) / 2 * np.sin(np.radians(latitude)))
    x = 2 / np.sqrt(3) * np.radians(longitude) * np.cos(angle) / _EQUAL_EARTH.deriv()(angle)
    return x, _EQUAL_EARTH(angle) + 0 * x


def streamlines(surface: Surface, count: int, length: float, steps: int = 16) -> np.ndarray:
    """Paths ``[latitude or longitude, path, step]`` along the flow, through even seeds.

    The fastest run ``length`` degrees. They are traced in space, so the poles need no care.
    """
    top = _extent([surface.shade])[1]

    def velocity(point: np.ndarray) -> np.ndarray:
        latitude, longitude = _angles(point)
        flow = np.nan_to_num(surface.at(latitude, longitude)) / top
        flow /= np.maximum(abs(flow), 1e-9) ** 0.5  # Slow flow still shows its direction.
        east = np.stack(
            [-np.sin(np.radians(longitude)), np.cos(np.radians(longitude)), 0 * latitude]
        )
        return flow.real * east + flow.imag * np.cross(point, east, axis=0)

    def advance(point: np.ndarray, step: float) -> np.ndarray:
        point = point + step * velocity(point + step / 2 * velocity(point))
        return point / np.linalg.norm(point, axis=0)

    # A Fibonacci spiral.
    z, turn = (np.arange(count) + 0.5) * 2 / count - 1, np.arange(count) * np.pi * (3 - np.sqrt(5))
    path = [np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z])]
    step = np.radians(length) / steps
    for _ in range(steps // 2):
        path = [advance(path[0], -step), *path, advance(path[-1], step)]
    return _angles(np.stack(path, axis=-1))


def _angles(point: np.ndarray) -> np.ndarray:
    x, y, z = point
    return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def _extent(arrays: Sequence[np.ndarray]) -> tuple[float, float]:
    """The range of the values, without the few extremes that would wash out all the rest."""
    for tail in (0.2, 0):
        low, high = np.nanpercentile(np.stack(arrays), [tail, 100 - tail])
        if low < high:
            return float(low), float(high)
    return float(low), float(high + (abs(high) or 1))


def _scale(surfaces: Sequence[Surface]) -> tuple[Colormap, Normalize]:
    low, high = _extent([surface.shade for surface in surfaces])
    if surfaces[0].is_vector:
        return SPEED, Normalize(0, high)
    top = max(-low, high)
    if min(-low, high) > top / 4:
        return SIGNED, Normalize(-top, top)
    return SCALAR, Normalize(low, high)


def _draw(
    axes: Axes,
    surface: Surface,
    scale: tuple[Colormap, Normalize],
    flow: str,
    centre: float,
    detail: float,
) -> AxesImage:
    if flow not in FLOWS:
        raise InputError(f"flow must be {', '.join(FLOWS[:-1])} or {FLOWS[-1]}, not {flow!r}")
    if not np.isfinite(centre):
        raise InputError(f"the centre must be a longitude in degrees, not {centre}")
    meridian = np.linspace(-90, 90, 361)
    edge, height = project(meridian, np.array(180))
    outline = np.stack([np.append(edge, -edge[::-1]), np.append(height, height[::-1])], axis=1)
    world = Polygon(outline, facecolor="none", edgecolor=INK, linewidth=0.7, zorder=4)
    axes.add_patch(world)

    right, top, rows = edge.max(), height.max(), round(600 * detail)
    x, y = ((np.arange(n) + 0.5) * 2 / n - 1 for n in (2 * rows, rows))
    latitude = np.interp(top * y, height, meridian)[:, None]
    longitude = centre + right * x / project(latitude, np.array(1))[0]
    pixels = replace(surface, values=surface.shade).at(latitude, longitude)
    colours, norm = scale[0].with_extremes(bad=_MISSING), scale[1]
    image = axes.imshow(pixels, colours, norm, origin="lower", extent=(-right, right, -top, top))
    image.set_clip_path(world)

    if surface.is_vector and flow != "none":
        (_draw_arrows if flow == "arrows" else _draw_streamlines)(
            axes, surface, norm, centre, detail
        )
        axes.collections[-1].set_clip_path(world)
    _draw_graticule(axes, centre, detail)
    axes.set(xlim=(-1.01 * right, 1.01 * right), ylim=(-1.02 * top, 1.02 * top))
    axes.set_axis_off()
    return image


def _draw_streamlines(
    axes: Axes, surface: Surface, norm: Normalize, centre: float, detail: float
) -> None:
    latitude, longitude = streamlines(surface, round(2600 * detail**2), 17 / detail)
    speed = abs(surface.at(latitude, longitude))[:, 1:]
    longitude = (longitude - centre + 180) % 360 - 180
    points = np.stack(project(latitude, longitude), axis=-1)
    # A step over the seam or past a pole would be drawn as a long line.
    shown = (abs(np.diff(longitude)) < 20) & (speed > 0)
    segments = np.stack([points[:, :-1], points[:, 1:]], axis=2)[shown]
    along = np.broadcast_to(np.linspace(0.1, 1, shown.shape[1]), shown.shape)[shown]
    lines = LineCollection(list(segments), colors=_contrast(speed[shown], norm))
    lines.set(linewidth=(0.15 + 0.85 * along) * detail**0.5, alpha=0.25 + 0.5 * along)
    axes.add_collection(lines)


def _draw_arrows(
    axes: Axes, surface: Surface, norm: Normalize, centre: float, detail: float
) -> None:
    rows, columns = round(22 * detail), round(46 * detail)
    latitude = np.degrees(np.arcsin((np.arange(rows) + 0.5) * 2 / rows - 1))[:, None]
    longitude = (np.arange(columns) + 0.5) * 360 / columns - 180
    flow, (x, y) = surface.at(latitude, longitude + centre), project(latitude, longitude)
    speed = abs(flow)
    # The projection shears, so an arrow points to where a short step along the flow lands.
    step = 0.01 * np.exp(1j * np.angle(flow))
    ahead = project(latitude + step.imag, longitude + step.real / np.cos(np.radians(latitude)))
    arrow = speed * np.exp(1j * np.arctan2(ahead[1] - y, ahead[0] - x))
    shown = speed >= 0
    arrows = axes.quiver(
        *(part[shown] for part in (x, y, arrow.real, arrow.imag)),
        color=_contrast(speed[shown], norm),
        pivot="middle",
        scale=0.7 * columns * norm.inverse(1),
        width=0.0014 / detail**0.7,
        headwidth=4,
    )
    key = float(f"{0.7 * norm.inverse(1):.1g}")
    label = with_units(f"{key:g}", surface.units).replace("(", "").replace(")", "")
    axes.quiverkey(
        arrows, 0.94, 0.08, key, label, color=INK, labelpos="S", fontproperties={"size": 8}
    )


def _contrast(speed: np.ndarray, norm: Normalize) -> np.ndarray:
    """Dark on the light end of the scale, and white on the dark end."""
    return ListedColormap(["#14284b", "white"])(1 * (np.asarray(norm(speed)) > 0.62))


def _draw_graticule(axes: Axes, centre: float, detail: float) -> None:
    style = {"color": FAINT, "linewidth": 0.4, "alpha": 0.6, "zorder": 1}
    size = 8 * detail**0.3
    for latitude in range(-60, 61, 30):
        x, y = project(np.array(latitude), np.array([-180, 180]))
        axes.plot(x, y, **style)  # type: ignore[arg-type]
        label = degrees(latitude, "S", "N")
        axes.text(
            x[0] - 0.05 - abs(latitude) / 900,
            y[0],
            label,
            size=size,
            color=FAINT,
            ha="right",
            va="center",
        )
    for longitude in range(-180, 180, 60):
        if abs(place := (longitude - centre + 180) % 360 - 180) < 175:
            x, y = project(np.linspace(-90, 90, 61), np.array(place))
            axes.plot(x, y, **style)  # type: ignore[arg-type]
            label = degrees(longitude, "W", "E")
            axes.text(x[0], y[0] - 0.05, label, size=size, color=FAINT, ha="center", va="top")


def _colour_bar(
    figure: Figure, image: AxesImage, under: list[Axes], label: str, shrink: float
) -> None:
    ends = "max" if image.norm.vmin == 0 else "both"
    place = {"location": "bottom", "aspect": 38, "pad": 0.03}
    colour_bar(figure, image, under, label, shrink=shrink, extend=ends, **place)
