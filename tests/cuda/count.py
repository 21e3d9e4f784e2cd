"""Count a training step's work on the stand-in device: `python -m tests.cuda.count`."""

import numpy as np

from so3gpu.losses import spectral_mse
from so3gpu.models import PRESETS, preset
from so3gpu.optimizers import Adam
from so3gpu.spectrum import random_spectra

from .standin.module import installed

MODELS = {"paper-wind": 1, "default": PRESETS["default"].recipe.batch_size}


def count_step(name, batch, **options):
    """The counts of a forward pass, the loss, a backward pass and Adam, with tables built."""
    with installed(dry=True) as ledger, np.errstate(all="ignore"):
        held = ledger.held
        model = preset(name, device="cuda", **options)
        adam = Adam(model, clip=1.0)
        x, target = (
            model.backend.asarray(random_spectra(model.lmax, spins, batch))
            for spins in (model.in_spins, model.out_spins)
        )
        for _ in range(2):
            with ledger.counting() as counts:
                y, backward = model.forward(x)
                backward(spectral_mse(y, target)[1])
                adam.step()
                del y, backward
        counts.peak -= held
        return counts, model.memory(batch)


if __name__ == "__main__":
    for name, batch in MODELS.items():
        counts, estimate = count_step(name, batch)
        print(
            f"{name}, batch {batch}: {counts.launches.total()} launches, "
            f"{counts.bytes / 1e9:.2f} GB moved, {counts.peak / 1e9:.2f} GB held at the peak "
            f"(estimate {estimate / 1e9:.2f}), {counts.uploads} uploads, {len(counts.waits)} waits"
        )
        print("   ", ", ".join(f"{kind} {n}" for kind, n in counts.launches.most_common()))
