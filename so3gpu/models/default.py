"""The default model: a residual stack of small-order smoothing layers."""

from so3gpu.layers import Convolution, Residual, Skip, SmoothingLayer
from so3gpu.models.model import Frame, Model, hidden_spins


def residual_stack(
    frame: Frame,
    blocks: int = 4,
    channels: int = 16,
    order: int = 2,
    knots: int = 6,
    activation: str = "silu",
    oversample: float = 1.5,
    dropout: float = 0.0,
) -> Model:
    """Blocks that each see the hidden channels and the inputs, then a convolution of both."""
    hidden = hidden_spins(channels)
    state = hidden + frame.in_spins
    filters = {"knots": knots, "conjugates": True}
    options = filters | {"activation": activation, "oversample": oversample, "dropout": dropout}

    def block(spins: tuple[int, ...]) -> SmoothingLayer:
        return frame.make(
            SmoothingLayer, frame.lmax, spins, hidden, order, normalize=True, **options
        )

    stack = [Skip(block(frame.in_spins)), *(Residual(block(state)) for _ in range(blocks - 1))]
    last = frame.make(Convolution, frame.lmax, state, frame.out_spins, **filters)
    last.weight.value = 0
    return Model(*stack, last)
