"""The planar baselines in PyTorch, which treat the latitude-longitude grid as an image."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

LEVELS = 4


class Wrapped(nn.Conv2d):
    """A convolution that is circular in longitude and padded with zeros past the poles."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        self.margin = (size - stride) // 2
        super().__init__(inputs, outputs, size, stride, padding=(self.margin, 0))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.cat([x[..., -self.margin :], x, x[..., : self.margin]], dim=-1)
        return super().forward(x.contiguous(memory_format=torch.channels_last))


def _block(inputs: int, outputs: int) -> nn.Module:
    layers = ((Wrapped(n, outputs), nn.GroupNorm(4, outputs), nn.SiLU()) for n in (inputs, outputs))
    return nn.Sequential(*(layer for triple in layers for layer in triple))


def _zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _enlarge(x: torch.Tensor, factor: int = 2) -> torch.Tensor:
    """Bilinear, and circular in longitude."""
    x = torch.cat([x[..., -1:], x, x[..., :1]], dim=-1)
    return functional.interpolate(x, scale_factor=factor, mode="bilinear")[..., factor:-factor]


class UNet(nn.Module):
    """Four levels of two 3 x 3 convolutions. As in our default model, the last layer starts at
    zero and also sees the inputs.
    """

    def __init__(self, inputs: int, outputs: int, lmax: int, width: int, deepest: int) -> None:
        super().__init__()
        step = 2 ** (LEVELS - 1)
        self.rows = -(-(lmax + 1) // step) * step
        widths = [*(width << level for level in range(LEVELS - 1)), deepest]
        self.down = nn.ModuleList(_block(*pair) for pair in pairwise([inputs, *widths]))
        self.up = nn.ModuleList(_block(a + b, b) for a, b in pairwise(widths[::-1]))
        self.last = _zeroed(Wrapped(width + inputs, outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(functional.avg_pool2d(skips[-1], 2)))
        hidden = skips.pop()
        for block in self.up:
            hidden = block(torch.cat([_enlarge(hidden), skips.pop()], dim=1))
        return self.last(torch.cat([hidden, x], dim=1))


class Autoencoder(nn.Module):
    """Down to a small map of at most 512 numbers and up again.

    Each half has a linear path beside its blocks, as our default autoencoder has.
    """

    def __init__(self, inputs: int, outputs: int, lmax: int, width: int, deepest: int) -> None:
        super().__init__()
        halvings = max(1, (lmax + 1).bit_length() - 3)
        self.factor = factor = 2**halvings
        small = -(-(lmax + 1) // factor)
        self.rows, latent = small * factor, 512 // (2 * small**2)
        self.latent_size = 2 * small**2 * latent
        widths = [*(min(width << level, deepest) for level in range(halvings)), deepest]
        self.down = nn.ModuleList(_block(*pair) for pair in pairwise([inputs, *widths]))
        self.up = nn.ModuleList(_block(*pair) for pair in pairwise([latent, *widths[::-1]]))
        self.narrow, self.last = _zeroed(Wrapped(deepest, latent)), _zeroed(Wrapped(width, outputs))
        self.linear_down = Wrapped(inputs, latent, 2 * factor, factor)
        self.linear_up = Wrapped(latent, outputs * factor**2)

    def encode(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.down[0](x)
        for block in self.down[1:]:
            hidden = block(functional.avg_pool2d(hidden, 2))
        return self.narrow(hidden) + self.linear_down(x)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        latent = self.encode(x)
        hidden = self.up[0](latent)
        for block in self.up[1:]:
            hidden = block(_enlarge(hidden))
        return self.last(hidden) + functional.pixel_shuffle(self.linear_up(latent), self.factor)
