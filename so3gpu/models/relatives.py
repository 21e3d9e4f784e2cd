"""Small networks of the layers that the paper compares its own with, and an invariant one."""

from collections.abc import Sequence
from itertools import pairwise

from so3gpu.errors import InputError
from so3gpu.layers import (
    GroupLayer,
    InvariantHead,
    Lift,
    RightCovarianceLayer,
    Sequential,
    Smooth,
    SmoothingLayer,
)
from so3gpu.models.model import Frame, Model, hidden_spins, seeds_from


def full_group(
    frame: Frame,
    blocks: int = 2,
    channels: int = 4,
    order: int | None = 2,
    activation: str = "silu",
    oversample: float = 1.5,
) -> Model:
    """Blocks whose signals stay on SO(3), then a convolution that is smoothed once."""
    lift = Lift(frame.lmax, frame.in_spins, frame.device, frame.dtype)
    smooth = Smooth(frame.lmax, frame.out_spins, frame.device, frame.dtype)
    stages = [(len(lift.spins), lift.order), *[(channels, order)] * blocks]
    stages.append((len(smooth.spins), smooth.order))
    layers = [
        frame.make(
            GroupLayer,
            *(frame.lmax, inputs, outputs, in_order, out_order),
            activation=activation if k < blocks else None,
            oversample=oversample,
        )
        for k, ((inputs, in_order), (outputs, out_order)) in enumerate(pairwise(stages))
    ]
    return Model(lift, *layers, smooth)


def right_covariance(
    frame: Frame, blocks: int = 2, channels: int = 4, oversample: float = 1.5
) -> Model:
    """Right-covariance layers, the last of them linear. It is not equivariant."""
    spins = set(frame.in_spins + frame.out_spins)
    if len(spins) > 1 or 0 in spins:
        raise InputError(
            f"a right-covariance network keeps one spin other than 0, and these fields have "
            f"{sorted(spins)}: use vectors alone, or choose another model"
        )
    widths = [len(frame.in_spins), *[channels] * blocks, len(frame.out_spins)]
    layers = [
        frame.make(RightCovarianceLayer, frame.lmax, *spins, *pair, k < blocks, oversample)
        for k, pair in enumerate(pairwise(widths))
    ]
    return Model(*layers)


def invariant_network(
    lmax: int,
    in_spins: Sequence[int],
    outputs: int,
    blocks: int = 1,
    channels: int = 8,
    seed: int = 0,
    device: str = "cpu",
    dtype: str = "float32",
) -> Sequential:
    """Smoothing layers and an invariant head, from spectra to ``[batch, outputs]``.

    Examples
    --------
    >>> from so3gpu.spectrum import random_spectra
    >>> invariant_network(7, in_spins=[1], outputs=2)(random_spectra(7, [1], batch=3)).shape
    (3, 2)
    """
    frame = Frame(lmax, tuple(in_spins), (), seeds_from(seed), device, dtype)
    stages = [frame.in_spins, *[hidden_spins(channels)] * blocks]
    options = {"order": 2, "knots": 6, "conjugates": True}
    layers = [frame.make(SmoothingLayer, lmax, *pair, **options) for pair in pairwise(stages)]
    return Sequential(*layers, frame.make(InvariantHead, lmax, stages[-1], outputs))
