"""Learned filters, as the fields on the sphere that they stand for."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle

from so3gpu.errors import InputError
from so3gpu.grid import Grid
from so3gpu.layers import Layer
from so3gpu.layers.filters import FilterLayer
from so3gpu.plots.canvas import FAINT, INK, colour_bar, new_figure
from so3gpu.plots.maps import ERROR, SIGNED
from so3gpu.plots.surface import Surface
from so3gpu.spectrum import conjugate, support
from so3gpu.transforms import SphereTransform

_KINDS = {0: "scalar", 1: "vector"}
_SHOWN = 6


def filter_layers(model: Layer) -> list[FilterLayer]:
    """The convolutions of a network, in order."""
    return [inner for _, inner in model.named_layers() if isinstance(inner, FilterLayer)]


def filter_spectrum(layer: FilterLayer, output: int, source: int) -> np.ndarray:
    """The spectrum of ``psi``, a field with the spin of the input channel ``source``.

    That channel adds the area mean of ``Re(x conj(psi))`` to the real part of the convolution's
    channel ``output`` at the north pole. Conjugated inputs are included.
    """
    lmax, spin = layer.lmax, layer.in_spins[source]
    with layer.backend.current():
        w = layer.backend.to_host(layer.filter()[output, source :: len(layer.in_spins)])
    has_order = layer.weight.value.ndim == 4
    first = lmax + (-(w.shape[-1] // 2) if has_order else layer.out_spins[output])
    c = np.zeros((len(w), lmax + 1, 2 * lmax + 1), complex)
    c[..., first : first + w.shape[-1]] = w
    both = c[0] + conjugate(c[1], spin) if layer.conjugates else c[0]
    return (2 * np.arange(lmax + 1)[:, None] + 1) * both.conj() * support(lmax, spin)


def learned_filters(
    model: Layer,
    layer: int = 0,
    outputs: Sequence[int] | None = None,
    inputs: Sequence[int] | None = None,
    radius: float | None = None,
    title: str | None = None,
) -> Figure:
    """Filters of a layer on globes seen from above their centres, an input channel to a row.

    Each is the pattern that its output responds to: see :func:`filter_spectrum`. A scalar shows
    its real part, a vector its length and arrows, and any other spin its length.

    Parameters
    ----------
    model, layer
        A layer or a network, and which of its convolutions, counted from 0 or back from -1.
    outputs, inputs
        The channels, by default up to six of each, evenly spread.
    radius
        How far from the centre to show, in degrees up to 90. By default it narrows with lmax.
    """
    found = filter_layers(model)
    chosen = found[_indices([layer], len(found), "layer")[0]]
    outputs = _indices(outputs, len(chosen.out_spins), "output")
    inputs = _indices(inputs, len(chosen.in_spins), "input")
    radius = min(90, round(900 / (chosen.lmax + 1) + 1)) if radius is None else radius
    if not 0 < radius <= 90:
        raise InputError(f"the radius must be above 0 and at most 90 degrees, not {radius}")

    title = f"Filters of layer {layer}, to {radius:g}° from the centre" if title is None else title
    figure = new_figure(max(6, 1.7 * len(outputs) + 1.5), 1.7 * len(inputs) + 0.7, title)
    table = figure.subplots(len(inputs), len(outputs), squeeze=False)
    grid = Grid.equiangular(min(max(181, 4 * chosen.lmax + 1), 2 * chosen.lmax + 181))
    for row, source in zip(table, inputs, strict=True):
        spin = chosen.in_spins[source]
        spectra = np.stack([filter_spectrum(chosen, output, source) for output in outputs])
        values = SphereTransform(grid, chosen.lmax, spin).synthesis(spectra)
        values = values if spin else values.real
        top = float(abs(values).max()) or 1.0
        for axes, psi in zip(row, values, strict=True):
            image = _draw_globe(axes, Surface(psi, grid), spin, radius, top)
        row[0].set_ylabel(f"input {source}\n{_KINDS.get(spin, f'spin {spin}')}", color=INK)
        colour_bar(
            figure, image, row, "length" if spin else "weight", shrink=0.85, aspect=12, pad=0.015
        )
    for axes, output in zip(table[0], outputs, strict=True):
        axes.set_title(f"output {output}", color=INK, size=10)
    return figure


def _indices(wanted: Sequence[int] | None, count: int, name: str) -> list[int]:
    if not wanted:
        return np.linspace(0, count - 1, min(count, _SHOWN)).round().astype(int).tolist()
    for index in wanted:
        if not -count <= index < count:
            raise InputError(f"there is no {name} {index}: there are {count}, counted from 0")
    return [index % count for index in wanted]


def _draw_globe(axes: Axes, psi: Surface, spin: int, radius: float, top: float) -> AxesImage:
    """An orthographic view of the north pole, which reaches 1 at ``radius``."""

    def sample(count: int) -> tuple[np.ndarray, np.ndarray]:
        axis = (np.arange(count) + 0.5) * 2 / count - 1
        place = axis + 1j * axis[:, None]
        sine = np.minimum(abs(place) * np.sin(np.radians(radius)), 1)
        values = psi.at(np.degrees(np.arccos(sine)), np.angle(place, deg=True))
        # The real part of a vector points south, which is outwards, and the imaginary part east.
        return place, values * np.exp(1j * np.angle(place)) if spin else values

    values = sample(200)[1]
    shown = (
        (abs(values), ERROR, Normalize(0, top)) if spin else (values, SIGNED, Normalize(-top, top))
    )
    image = axes.imshow(*shown, origin="lower", extent=(-1, 1, -1, 1))
    rim = Circle((0, 0), 1, fill=False, edgecolor=INK, linewidth=0.7)
    image.set_clip_path(axes.add_patch(rim))
    for share in (1 / 3, 2 / 3):
        ring = np.sin(np.radians(share * radius)) / np.sin(np.radians(radius))
        axes.add_patch(Circle((0, 0), ring, fill=False, edgecolor=FAINT, linewidth=0.4, alpha=0.6))
    if spin == 1:
        place, flow = sample(15)
        place, flow = place[abs(place) < 0.95], flow[abs(place) < 0.95]
        flow = np.sqrt(abs(flow) / top) * np.exp(1j * np.angle(flow))
        axes.quiver(
            place.real, place.imag, flow.real, flow.imag, color=INK, pivot="middle", scale=11
        )
    axes.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), xticks=[], yticks=[], frame_on=False)
    return image
