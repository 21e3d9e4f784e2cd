"""The default model: a residual stack of small-order smoothing layers."""

import numpy as np

from so3gpu.errors import InputError
from so3gpu.layers import Convolution, Residual, Skip, SmoothingLayer
from so3gpu.layers.filters import Knots
from so3gpu.models.model import Frame, Model, hidden_spins

# The last filter sets the damping of each scale, which is worth a finer curve.
_MORE_LAST_KNOTS = 3


def residual_stack(
    frame: Frame,
    blocks: int = 8,
    channels: int = 16,
    order: int = 1,
    knots: Knots = 5,
    activation: str = "squareplus",
    oversample: float = 1.75,
    normalize: bool | None = None,
    dropout: float = 0.1,
) -> Model:
    """Blocks that each see the hidden channels and the inputs, then a convolution of both.

    A count of ``knots`` is spaced as the squares, since most energy is at low degrees. Without
    normalisation the amplitude of the weather reaches every block, which validates better. Only
    the quadratic activation has it by default, because a stack of squares would overflow.
    """
    if blocks < 1 or channels < 2:
        raise InputError(f"a stack needs 1 block and 2 channels, not {blocks} and {channels}")
    hidden = hidden_spins(channels)
    state = hidden + frame.in_spins
    options = {"activation": activation, "oversample": oversample, "dropout": dropout}
    options["normalize"] = activation == "quadratic" if normalize is None else normalize

    def filters(more: int = 0) -> dict:
        if not isinstance(knots, int) or knots < 1:
            return {"knots": knots, "conjugates": True}
        degrees = frame.lmax * np.linspace(0, 1, min(knots + more, frame.lmax + 1)) ** 2
        return {"knots": degrees.tolist(), "conjugates": True}

    def block(spins: tuple[int, ...]) -> SmoothingLayer:
        layer = frame.make(SmoothingLayer, frame.lmax, spins, hidden, order, **filters(), **options)
        # The sum of the blocks starts at about the same size, whatever the depth.
        (layer.gain if layer.normalize else layer.weight).value *= min(1, 2 / blocks**0.5)
        return layer

    stack = [Skip(block(frame.in_spins)), *(Residual(block(state)) for _ in range(blocks - 1))]
    last = frame.make(Convolution, frame.lmax, state, frame.out_spins, **filters(_MORE_LAST_KNOTS))
    last.weight.value = 0
    return Model(*stack, last)
