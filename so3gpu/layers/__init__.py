"""Equivariant layers on spectra ``[batch, channel, l, m + lmax]``, with manual gradients."""

from so3gpu.layers.base import Backward, Layer
from so3gpu.layers.bottleneck import Bottleneck
from so3gpu.layers.containers import Residual, Sequential, Skip
from so3gpu.layers.convolution import Convolution
from so3gpu.layers.covariance import RightCovarianceLayer
from so3gpu.layers.group import GroupLayer, Lift, Smooth
from so3gpu.layers.invariant import Dense, InvariantHead, Invariants
from so3gpu.layers.normalization import Dropout, Normalize
from so3gpu.layers.parameters import Parameter
from so3gpu.layers.pooling import Pool
from so3gpu.layers.smoothing import SmoothingLayer
from so3gpu.layers.spin_weighted import SpinWeightedLayer

__all__ = [
    "Backward",
    "Bottleneck",
    "Convolution",
    "Dense",
    "Dropout",
    "GroupLayer",
    "InvariantHead",
    "Invariants",
    "Layer",
    "Lift",
    "Normalize",
    "Parameter",
    "Pool",
    "Residual",
    "RightCovarianceLayer",
    "Sequential",
    "Skip",
    "Smooth",
    "SmoothingLayer",
    "SpinWeightedLayer",
]
