"""Ready-made networks."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from so3gpu.backends import get_backend
from so3gpu.errors import InputError
from so3gpu.layers.base import check_spins
from so3gpu.models import default, paper, relatives
from so3gpu.models.autoencoder import Autoencoder, helmholtz_autoencoder
from so3gpu.models.model import Frame, Model, Recipe, seeds_from
from so3gpu.models.relatives import invariant_network
from so3gpu.wigner import check_degree

__all__ = [
    "PRESETS",
    "Autoencoder",
    "Model",
    "Preset",
    "Recipe",
    "autoencoder_for",
    "invariant_network",
    "preset",
]


@dataclass(frozen=True)
class Preset:
    """A network's builder, its usual degree and spins, and how it trains.

    ``static_fields`` says whether training adds sin(latitude) and each field's mean and spread.
    """

    build: Callable[..., Model]
    lmax: int
    in_spins: tuple[int, ...] = (1,)
    out_spins: tuple[int, ...] = (1,)
    static_fields: bool = False
    recipe: Recipe = field(default_factory=Recipe)


_PAPER = partial(Preset, lmax=paper.PAPER_LMAX, recipe=Recipe(learning_rate=0.003))
PRESETS = {
    "default": Preset(
        default.residual_stack,
        79,
        static_fields=True,
        recipe=Recipe(epochs=16, batch_size=4, learning_rate=0.015, weight_decay=0.3, mirror=True),
    ),
    "autoencoder": Preset(helmholtz_autoencoder, 47, recipe=Recipe(epochs=15, mirror=True)),
    "paper-wind": _PAPER(paper.unet),
    "paper-temperature": _PAPER(paper.unet, in_spins=(0,)),
    "paper-autoencoder": _PAPER(paper.autoencoder),
    "spin-weighted": _PAPER(paper.spin_weighted_unet),
    "spin-weighted-autoencoder": _PAPER(paper.spin_weighted_autoencoder),
    "full-group": Preset(relatives.full_group, 31),
    "right-covariance": Preset(relatives.right_covariance, 15),
}
_AUTOENCODERS = {
    "default": "autoencoder",
    "paper-wind": "paper-autoencoder",
    "paper-temperature": "paper-autoencoder",
    "spin-weighted": "spin-weighted-autoencoder",
}


def autoencoder_for(name: str) -> str:
    """The preset to use where the target is the input, which any model with skips would copy."""
    return _AUTOENCODERS.get(name, name)


def preset(
    name: str = "default",
    lmax: int | None = None,
    in_spins: Sequence[int] | None = None,
    out_spins: Sequence[int] | None = None,
    seed: int = 0,
    device: str = "cpu",
    dtype: str = "float32",
    **options: Any,
) -> Model:
    """Build a network by name, for any spins and degree.

    ``options`` go to its builder: ``blocks``, ``channels``, ``activation`` and so on.

    Examples
    --------
    >>> model = preset("default", lmax=15, in_spins=[1, 0], out_spins=[1], channels=4)
    >>> model.settings["channels"], model.in_spins
    (4, (1, 0))
    """
    if name not in PRESETS:
        raise InputError(f"no model {name!r}: choose from {', '.join(PRESETS)}")
    chosen = PRESETS[name]
    known = dict(list(inspect.signature(chosen.build).parameters.items())[1:])
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"{name} has no option {unknown[0]!r}: choose from {', '.join(known)}")
    options = {key: parameter.default for key, parameter in known.items()} | options
    lmax = check_degree(chosen.lmax if lmax is None else lmax)
    ins = check_spins(chosen.in_spins if in_spins is None else in_spins, lmax)
    outs = check_spins(chosen.out_spins if out_spins is None else out_spins, lmax)
    with get_backend(device, dtype).current():
        model = chosen.build(Frame(lmax, ins, outs, seeds_from(seed), device, dtype), **options)
    model.lmax, model.in_spins, model.out_spins = lmax, ins, outs
    ends = {"name": name, "lmax": lmax, "in_spins": ins, "out_spins": outs, "seed": seed}
    model.settings = ends | options
    return model
