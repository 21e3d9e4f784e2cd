"""A whole network, and the plan from which a preset builds one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from so3gpu.layers import Layer, Pool, Sequential


@dataclass(frozen=True)
class Recipe:
    """How a preset trains unless the user says otherwise.

    With ``mirror``, half of the samples are reflected in the equator, which gives weather that
    obeys the same equations. ``average`` is the decay of a moving average of the weights, or 0.
    """

    epochs: int = 30
    batch_size: int = 2
    learning_rate: float = 0.01
    weight_decay: float = 0.0
    clip: float = 1.0
    mirror: bool = False
    average: float = 0.0


class Model(Sequential):
    """Layers from spectra of ``in_spins`` to spectra of ``out_spins``, both of degree ``lmax``.

    Attributes
    ----------
    settings
        Plain values with which ``preset(**settings)`` builds the same network again.
    """

    lmax: int
    in_spins: tuple[int, ...]
    out_spins: tuple[int, ...]
    settings: dict[str, Any]


@dataclass
class Frame:
    """What every preset is told: the ends of the network, and where it runs."""

    lmax: int
    in_spins: tuple[int, ...]
    out_spins: tuple[int, ...]
    seeds: Iterator[int]
    device: str
    dtype: str

    def make(self, kind: type[Layer], *arguments: Any, **options: Any) -> Any:
        """A layer with the next seed, on this device."""
        options |= {"seed": next(self.seeds), "device": self.device, "dtype": self.dtype}
        return kind(*arguments, **options)

    def pool(self, lmax: int) -> Pool:
        return Pool(lmax, self.device, self.dtype)


def seeds_from(seed: int) -> Iterator[int]:
    """A seed for each layer."""
    generator = np.random.default_rng(seed)
    while True:
        yield int(generator.integers(2**32))


def hidden_spins(channels: int) -> tuple[int, ...]:
    """Half scalars and half vectors, with the odd one a vector."""
    return (0,) * (channels // 2) + (1,) * (channels - channels // 2)
