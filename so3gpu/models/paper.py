"""The paper's networks, at the sizes of its authors' public configuration."""

from collections.abc import Sequence

from so3gpu.layers import Convolution, Layer, Skip, SmoothingLayer
from so3gpu.models.model import Frame, Model, hidden_spins

PAPER_LMAX = 179


def unet(
    frame: Frame,
    degrees: Sequence[int] = (179, 100, 50),
    channels: Sequence[int] = (2, 8, 30, 8),
    dropout: float = 0.2,
) -> Model:
    """Full-order blocks down the ``degrees`` and up again, which scale with ``frame.lmax``."""
    levels = [max(1, round(degree * frame.lmax / PAPER_LMAX)) for degree in degrees]
    widths = iter(channels)
    options = {"activation": "leaky_relu", "oversample": 1, "normalize": True, "dropout": dropout}

    def block(lmax: int, spins: tuple[int, ...]) -> SmoothingLayer:
        return frame.make(SmoothingLayer, lmax, spins, hidden_spins(next(widths)), **options)

    def level(depth: int, spins: tuple[int, ...]) -> tuple[list[Layer], tuple[int, ...]]:
        """The layers at a depth and below it, and the spins that come out."""
        lmax = levels[depth]
        down = block(lmax, spins)
        if depth == len(levels) - 1:
            return [down], down.out_spins
        inner, deep = level(depth + 1, down.out_spins)
        skip = Skip(frame.pool(levels[depth + 1]), *inner, frame.pool(lmax))
        joined = deep + down.out_spins
        up = (
            block(lmax, joined) if depth else frame.make(Convolution, lmax, joined, frame.out_spins)
        )
        return [down, skip, up], up.out_spins

    return Model(*level(0, frame.in_spins)[0])
