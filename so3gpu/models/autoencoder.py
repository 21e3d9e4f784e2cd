"""Autoencoders, whose latent is a few low degrees of a few fields and so rotates with the input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from so3gpu.errors import InputError
from so3gpu.layers import Bottleneck, Convolution, Layer, Residual, Sequential
from so3gpu.models.default import residual_stack
from so3gpu.models.model import Frame, Model
from so3gpu.spectrum import Array, resize, support


class Autoencoder(Model):
    """An encoder, a :class:`~so3gpu.layers.Bottleneck` and a decoder, with no way around them.

    Examples
    --------
    >>> from so3gpu.models import preset
    >>> from so3gpu.spectrum import random_spectra
    >>> model = preset("autoencoder", lmax=9, latent_size=64, channels=2)
    >>> numbers = model.pack(model.encode(random_spectra(9, [1])))
    >>> numbers.shape, model.decode(model.unpack(numbers)).shape
    ((1, 63), (1, 1, 10, 19))
    """

    def __init__(self, encoder: Sequence[Layer], latent: Bottleneck, decoder: Sequence[Layer]):
        super().__init__(Sequential(*encoder), latent, Sequential(*decoder))
        self.latent_size, self.latent_spins = latent.size, latent.spins
        self.pack, self.unpack = latent.pack, latent.unpack

    def encode(self, x: Array) -> Array:
        """Latent spectra, with ``latent_size`` independent real numbers in each sample."""
        return self.layers[1](self.layers[0](x))

    def decode(self, latent: Array) -> Array:
        """The fields that latent spectra stand for."""
        return self.layers[2](self.layers[1](latent))

    @property
    def truncation_degree(self) -> int:
        """The degree up to which the input itself has the nearest to ``latent_size`` numbers."""
        numbers = sum(support(self.lmax, p).sum(axis=1) * (2 if p else 1) for p in self.in_spins)
        return int(np.argmin(abs(np.cumsum(numbers) - self.latent_size)))

    def truncate(self, x: Array) -> Array:
        """The baseline of the same size: ``x`` without its degrees above the truncation degree."""
        return resize(resize(x, self.truncation_degree), self.lmax)


@dataclass
class _Part:
    """A real scalar field within a channel: ``Re(phase x)``, of the spectrum taken as spin 0."""

    channel: int
    phase: complex
    share: float
    degrees: range


def helmholtz_autoencoder(
    frame: Frame,
    latent_size: int = 512,
    divergent: float = 0.4,
    encoder_blocks: int = 2,
    blocks: int = 2,
    channels: int = 16,
    order: int = 2,
    knots: int = 6,
    activation: str = "silu",
    oversample: float = 1.5,
) -> Autoencoder:
    """Keep each field's rotational and divergent part to a degree of its own, between two stacks.

    Most of a wind's energy is rotational, so the divergent part is kept only to ``divergent`` times
    the other's degree. The network starts as that projection. A residual stack before it learns
    what else to put in the latent, and one after it restores what was cut.
    """
    if frame.in_spins != frame.out_spins:
        raise InputError(
            f"an autoencoder returns its input, but the spins {frame.in_spins} differ from "
            f"{frame.out_spins}: give the same fields as input and target, or choose another model"
        )
    parts = _allot(frame, latent_size, divergent)
    spins, degrees = (0,) * len(parts), [part.degrees for part in parts]
    latent = Bottleneck(spins, degrees, True, frame.device, frame.dtype)
    split = frame.make(Convolution, latent.lmax, frame.in_spins, spins)
    join = frame.make(Convolution, latent.lmax, spins, frame.out_spins)
    phases = np.zeros((len(parts), len(frame.in_spins), 1), complex)
    for k, part in enumerate(parts):
        phases[k, part.channel] = part.phase
    split.weight.value = split.backend.asarray(phases)
    join.weight.value = join.backend.asarray(phases.conj().swapaxes(0, 1))

    def correction(blocks: int) -> list[Layer]:
        options = {
            "order": order,
            "knots": knots,
            "activation": activation,
            "normalize": True,
            "dropout": 0,
        }
        options |= {"blocks": blocks, "channels": channels, "oversample": oversample}
        return [Residual(residual_stack(frame, **options))] if blocks else []  # type: ignore[arg-type]

    encoder = [*correction(encoder_blocks), frame.pool(latent.lmax), split]
    return Autoencoder(encoder, latent, [join, frame.pool(frame.lmax), *correction(blocks)])


def _allot(frame: Frame, size: int, divergent: float) -> list[_Part]:
    """Hand out whole degrees while they fit, each to the part furthest behind its share."""
    if not divergent > 0:
        raise InputError(f"divergent must be above 0, not {divergent!r}")
    parts = [
        _Part(channel, phase, share, range(abs(spin), abs(spin)))
        for channel, spin in enumerate(frame.in_spins)
        for phase, share in ([(-1j, 1.0), (1, divergent)] if spin else [(1, 1.0)])
    ]
    left = size
    while fitting := [p for p in parts if p.degrees.stop <= min(frame.lmax, (left - 1) // 2)]:
        part = min(fitting, key=lambda p: (p.degrees.stop + 0.5) / p.share)
        left -= 2 * part.degrees.stop + 1
        part.degrees = range(part.degrees.start, part.degrees.stop + 1)
    if {part.channel for part in parts if part.degrees} != set(range(len(frame.in_spins))):
        raise InputError(
            f"a latent of {size} numbers has no room for every field: raise latent_size"
        )
    return [part for part in parts if part.degrees]
