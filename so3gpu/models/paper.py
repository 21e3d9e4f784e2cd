"""The paper's networks, at the sizes of its authors' public configuration.

``degrees`` are those of each level at the paper's resolution, and scale with ``frame.lmax``.
``channels`` are those of each hidden block in turn, half of them scalars and half vectors.
"""

from collections.abc import Callable, Sequence
from typing import Any

from so3gpu.errors import InputError
from so3gpu.layers import Bottleneck, Convolution, Layer, Skip, SmoothingLayer, SpinWeightedLayer
from so3gpu.models.autoencoder import Autoencoder
from so3gpu.models.model import Frame, Model, hidden_spins

PAPER_LMAX = 179
Spins = tuple[int, ...]
Block = Callable[[int, Spins, int], Any]
"""Makes a hidden layer from its degree, its input's spins and its number of channels."""


def unet(
    frame: Frame,
    degrees: Sequence[int] = (179, 100, 50),
    channels: Sequence[int] = (2, 8, 30, 8),
    dropout: float = 0.2,
    oversample: float = 1.0,
) -> Model:
    """Full-order smoothing layers down the ``degrees`` and up again, with skips between mirrors."""
    return _unet(frame, _smoothing(frame, dropout, oversample), degrees, channels)


def spin_weighted_unet(
    frame: Frame,
    degrees: Sequence[int] = (179, 150, 100, 50),
    channels: Sequence[int] = (4, 32, 128, 256, 48, 16),
    oversample: float = 1.5,
) -> Model:
    """The same shape of spin-weighted layers, with more channels to match the weights."""
    return _unet(frame, _spin_weighted(frame, oversample), degrees, channels)


def autoencoder(
    frame: Frame,
    degrees: Sequence[int] = (179, 100, 50, 5),
    channels: Sequence[int] = (2, 4, 7, 7, 4, 2),
    dropout: float = 0.0,
    oversample: float = 1.0,
) -> Autoencoder:
    """Full-order smoothing layers with no skips. The last degree, the latent's, does not scale."""
    return _autoencoder(frame, _smoothing(frame, dropout, oversample), degrees, channels)


def spin_weighted_autoencoder(
    frame: Frame,
    degrees: Sequence[int] = (179, 100, 50, 5),
    channels: Sequence[int] = (16, 48, 96, 7, 96, 48),
    oversample: float = 1.5,
) -> Autoencoder:
    """That latent between spin-weighted layers, with about as many weights as the paper's."""
    return _autoencoder(frame, _spin_weighted(frame, oversample), degrees, channels)


def _smoothing(frame: Frame, dropout: float, oversample: float) -> Block:
    options = {"activation": "leaky_relu", "normalize": True, "dropout": dropout}
    return lambda lmax, spins, width: frame.make(
        SmoothingLayer, lmax, spins, hidden_spins(width), oversample=oversample, **options
    )


def _spin_weighted(frame: Frame, oversample: float) -> Block:
    return lambda lmax, spins, width: frame.make(
        SpinWeightedLayer, lmax, spins, hidden_spins(width), oversample=oversample, normalize=True
    )


def _levels(frame: Frame, degrees: Sequence[int], channels: Sequence[int], least: int) -> list[int]:
    """The degree of each level: the first is the frame's, and none falls below ``least``."""
    if len(degrees) < 2 or len(channels) != 2 * len(degrees) - 2 or min(*degrees, *channels) < 1:
        raise InputError(
            "give two or more degrees, and channels for each block down them and back up but the "
            f"last, all positive: {list(degrees)} and {list(channels)} do not fit"
        )
    return [max(least, round(degree * frame.lmax / degrees[0])) for degree in degrees]


def _unet(frame: Frame, block: Block, degrees: Sequence[int], channels: Sequence[int]) -> Model:
    levels, widths = _levels(frame, degrees, channels, 1), iter(channels)

    def level(depth: int, spins: Spins) -> tuple[list[Layer], Spins]:
        """The layers at a depth and below it, and the spins that come out."""
        lmax = levels[depth]
        down = block(lmax, spins, next(widths))
        if depth == len(levels) - 1:
            return [down], down.out_spins
        inner, deep = level(depth + 1, down.out_spins)
        skip = Skip(frame.pool(levels[depth + 1]), *inner, frame.pool(lmax))
        joined = deep + down.out_spins
        if depth:
            up = block(lmax, joined, next(widths))
        else:
            up = frame.make(Convolution, lmax, joined, frame.out_spins)
        return [down, skip, up], up.out_spins

    return Model(*level(0, frame.in_spins)[0])


def _autoencoder(
    frame: Frame, block: Block, degrees: Sequence[int], channels: Sequence[int]
) -> Autoencoder:
    narrowest = min([frame.lmax, *degrees[-1:]])
    down = [*_levels(frame, degrees, channels, narrowest)[:-1], narrowest]
    spins, blocks = frame.in_spins, []
    for lmax, width in zip([*down, *down[-2:0:-1]], channels, strict=True):
        blocks += [frame.pool(lmax), block(lmax, spins, width)]
        spins = hidden_spins(width)
    middle, hidden = 2 * len(down), hidden_spins(channels[len(down) - 1])
    kept = [range(narrowest + 1)] * len(hidden)
    latent = Bottleneck(hidden, kept, False, frame.device, frame.dtype)
    last = frame.make(Convolution, frame.lmax, spins, frame.out_spins)
    # The first block needs no pooling, and without it an input of another degree is refused.
    return Autoencoder(blocks[1:middle], latent, [*blocks[middle:], frame.pool(frame.lmax), last])
