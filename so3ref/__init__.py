"""The oracle: slow, exact float64 NumPy that reads like the formulas.

It shares no code and no table with :mod:`so3gpu`, which is tested against it.
"""

from so3ref.activations import ACTIVATIONS, activate, magnitude_relu
from so3ref.fft_route import fft_analysis, fft_synthesis
from so3ref.integrals import (
    inner_product,
    left_convolution_integral,
    left_translate,
    right_covariance_integral,
    right_translate,
    smoothing_integral,
)
from so3ref.layers import (
    convolution,
    degree_power,
    group_layer,
    invariant_features,
    right_covariance_layer,
    smoothing_layer,
    spin_weighted_layer,
)
from so3ref.lifts import from_tensor, from_vector, lift, lower, to_tensor, to_vector
from so3ref.operators import (
    column,
    left_action,
    left_convolution,
    right_action,
    right_covariance,
    rotate,
    smooth,
)
from so3ref.quadrature import EulerGrid, circle, gauss_grid, layer_grid
from so3ref.spectra import conjugate, embed, random_signal, squared_norm, support
from so3ref.transforms import (
    evaluate,
    so3_analysis,
    so3_synthesis,
    sphere_analysis,
    sphere_synthesis,
)
from so3ref.wigner import euler_angles, orders, wigner_D, wigner_d, wigner_delta

__all__ = [
    "ACTIVATIONS",
    "EulerGrid",
    "activate",
    "circle",
    "column",
    "conjugate",
    "convolution",
    "degree_power",
    "embed",
    "euler_angles",
    "evaluate",
    "fft_analysis",
    "fft_synthesis",
    "from_tensor",
    "from_vector",
    "gauss_grid",
    "group_layer",
    "inner_product",
    "invariant_features",
    "layer_grid",
    "left_action",
    "left_convolution",
    "left_convolution_integral",
    "left_translate",
    "lift",
    "lower",
    "magnitude_relu",
    "orders",
    "random_signal",
    "right_action",
    "right_covariance",
    "right_covariance_integral",
    "right_covariance_layer",
    "right_translate",
    "rotate",
    "smooth",
    "smoothing_integral",
    "smoothing_layer",
    "so3_analysis",
    "so3_synthesis",
    "sphere_analysis",
    "sphere_synthesis",
    "spin_weighted_layer",
    "squared_norm",
    "support",
    "to_tensor",
    "to_vector",
    "wigner_D",
    "wigner_d",
    "wigner_delta",
]
