"""Equivariant layers on spectra ``[batch, channel, l, m + lmax]``, with manual gradients."""

from so3gpu.layers.base import Backward, Layer
from so3gpu.layers.containers import Residual, Sequential, Skip
from so3gpu.layers.convolution import Convolution
from so3gpu.layers.normalization import Dropout, Normalize
from so3gpu.layers.parameters import Parameter
from so3gpu.layers.pooling import Pool
from so3gpu.layers.smoothing import SmoothingLayer

__all__ = [
    "Backward",
    "Convolution",
    "Dropout",
    "Layer",
    "Normalize",
    "Parameter",
    "Pool",
    "Residual",
    "Sequential",
    "Skip",
    "SmoothingLayer",
]
