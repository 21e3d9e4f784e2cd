"""A planar network as a layer on spectra, so that it trains and scores exactly as ours do."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from so3gpu import Grid, SphereTransform, limits
from so3gpu.errors import require
from so3gpu.layers import Backward, Layer, Parameter
from so3gpu.spectrum import Array


class Planar(Layer):
    """Synthesise onto a cell-centred grid, apply a CNN to the real components, and analyse.

    The CNN is the narrowest of its kind that has ``least_parameters``. It computes no gradient
    for its input, so it trains on single steps only.
    """

    def __init__(
        self,
        lmax: int,
        in_spins: Sequence[int],
        out_spins: Sequence[int],
        autoencoder: bool = False,
        least_parameters: int = 0,
        seed: int = 0,
        device: str = "cpu",
        dtype: str = "float32",
    ) -> None:
        super().__init__(device, dtype)
        self.torch = torch = require("torch", "torch")
        from validation.experiments import cnn

        torch.set_num_threads(limits.threads())
        self.lmax, self.in_spins, self.out_spins = lmax, tuple(in_spins), tuple(out_spins)
        kind: Any = cnn.Autoencoder if autoencoder else cnn.UNet
        ends = [sum(2 if spin else 1 for spin in spins) for spins in (in_spins, out_spins)]
        # Widen the deepest level first, where weights cost the least time.
        sizes = ((w, deepest) for w in count(16, 8) for deepest in range(4 * w, 16 * w, 2 * w))
        with torch.random.fork_rng([]):
            for size in sizes:
                torch.manual_seed(seed)
                self.network: Any = kind(*ends, lmax, *size)
                if sum(p.numel() for p in self.network.parameters()) >= least_parameters:
                    break
        for name, weights in self.network.named_parameters():
            setattr(self, name, Parameter(self.backend, weights.detach().numpy(), weights.ndim > 1))
        _ = self.flat
        grid = Grid.equiangular(self.network.rows, poles=False)
        self._spheres = {
            spin: SphereTransform(grid, lmax, spin, device, dtype)
            for spin in {*in_spins, *out_spins}
        }

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x = self.spectra(x, len(self.in_spins), self.lmax)
        y, inner = self.forward_on_grid(self.images(x, self.in_spins, "synthesis"), training)

        def backward(dy: Array) -> Array:
            inner(self.images(dy, self.out_spins, "adjoint_analysis"))
            return self.backend.xp.zeros_like(x)

        planes, fields = iter(y.swapaxes(0, 1)), []
        for spin in self.out_spins:
            values = next(planes) + 1j * next(planes) if spin else next(planes)
            fields.append(self._spheres[spin].analysis(values))
        return self.backend.xp.stack(fields, axis=1), backward

    def forward_on_grid(self, images: Array, training: bool = True) -> tuple[Array, Backward]:
        """The CNN alone, on real ``[batch, channel, latitude, longitude]``."""
        torch, xp, parameters = self.torch, self.backend.xp, self.parameters()
        weights = {k: torch.from_dlpack(p.value).requires_grad_() for k, p in parameters.items()}
        with torch.set_grad_enabled(training):
            y = torch.func.functional_call(self.network, weights, torch.from_dlpack(images))

        def backward(dy: Array) -> None:
            gradients = torch.autograd.grad(y, list(weights.values()), torch.from_dlpack(dy))
            for parameter, gradient in zip(parameters.values(), gradients, strict=True):
                parameter.grad += xp.from_dlpack(gradient)

        return xp.from_dlpack(y.detach()), backward

    def images(self, c: Array, spins: Sequence[int], operation: str = "synthesis") -> Array:
        """One real plane for each scalar, and two for each vector."""
        planes = []
        for channel, spin in enumerate(spins):
            values = getattr(self._spheres[spin], operation)(c[:, channel])
            planes += [values.real, values.imag] if spin else [values.real]
        return self.backend.xp.stack(planes, axis=1)
