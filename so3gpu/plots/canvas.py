"""What all pictures share: figures outside pyplot, literal text, and atomic saving."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from so3gpu.atomic import atomic_write, check_writable
from so3gpu.errors import InputError

INK = "#2b2f36"
FAINT = "#8a919c"
# Okabe and Ito's colours, which stay distinct for colour-blind readers.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
FORMATS = ("png", "pdf", "svg", "jpg", "jpeg", "webp")
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Picture(Figure):
    """A Matplotlib figure that pyplot does not track, and that a notebook shows all the same."""

    def _repr_png_(self) -> bytes:
        return encode(self, "png")


def new_figure(width: float, height: float, title: str | None = None) -> Figure:
    """An empty figure of this size in inches."""
    figure = Picture((width, height), dpi=130, layout="constrained", facecolor="white")
    FigureCanvasAgg(figure)
    if title:
        figure.suptitle(literal(title), color=INK, fontsize=13, fontweight="bold")
    return figure


def colour_bar(
    figure: Figure, image: AxesImage, beside: Sequence[Axes], label: str, **place: Any
) -> None:
    """A labelled colour bar without a frame."""
    bar = figure.colorbar(image, ax=list(beside), **place)
    bar.set_label(label, color=INK)
    bar.ax.tick_params(color=FAINT, labelcolor=INK, labelsize=9)
    bar.ax.spines[:].set_visible(False)


def degrees(angle: int, negative: str, positive: str) -> str:
    """A latitude or a longitude, such as ``30°S``."""
    return f"{abs(angle)}°{(positive if angle > 0 else negative) if angle % 180 else ''}"


def literal(text: object) -> str:
    """Text that Matplotlib draws as it is, and never as mathematics."""
    return "".join(c if c.isprintable() else " " for c in str(text)).replace("$", r"\$")


def with_units(name: str, units: str) -> str:
    """A label such as ``speed (m s⁻¹)``."""
    power = r"(?<=[a-zA-Z)])(?:\*\*|\^)?(-?\d)\b"
    units = re.sub(power, lambda match: match[1].translate(_RAISED), units)
    return literal(name if units in ("", "1") else f"{name} ({units})")


def encode(figure: Figure, kind: str) -> bytes:
    """The contents of a picture's file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    return buffer.getvalue()


def check_picture(path: str | os.PathLike, overwrite: bool = False) -> str:
    """The format that a path asks for. A path that :func:`save` would refuse is refused now."""
    kind = check_writable(path, overwrite).suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise InputError(f"{path} names no picture format: end it in .{', .'.join(FORMATS)}")
    return kind


def save(figure: Figure, path: str | os.PathLike, overwrite: bool = False) -> Path:
    """Write a figure atomically, as PNG, PDF, SVG, JPEG or WebP by the end of its name."""
    contents = encode(figure, check_picture(path, overwrite))
    with atomic_write(path, overwrite) as partial:
        partial.write_bytes(contents)
    return Path(path).expanduser()
