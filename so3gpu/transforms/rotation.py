"""Exact rotation of spectra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from so3gpu.backends import backend_of, on_device
from so3gpu.errors import InputError
from so3gpu.spectrum import Array, lmax_of
from so3gpu.wigner import check_degree

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation


@on_device
def rotate(c: Array, rotation: Rotation | Sequence[Rotation]) -> Array:
    """Rotate fields of any spin by ``B``: ``x(A)`` becomes ``x(B^-1 A)``.

    ``c[l] -> conj(D^l(B)) @ c[l]``

    Parameters
    ----------
    c
        Spectra ``[..., l, m + lmax]``. The result has their device and precision.
    rotation
        A SciPy ``Rotation``, or one for each entry of the first axis.

    Examples
    --------
    >>> from scipy.spatial.transform import Rotation
    >>> height = np.array([[0, 0, 0], [0, 1, 0]], complex)
    >>> upside_down = rotate(height, Rotation.from_euler("y", 180, degrees=True))
    >>> bool(np.allclose(upside_down, -height))
    True
    """
    backend = backend_of(c)
    c = backend.checked(c, ("...", "l", "m"), "spectra")
    lmax = check_degree(lmax_of(c))
    alpha, beta, gamma = _euler_angles(rotation, c.shape[:-2])
    # Y(beta) = Z(-pi/2) Y(-pi/2) Z(beta) Y(pi/2) Z(pi/2) leaves one fixed real matrix a degree.
    angles = np.stack([gamma + np.pi / 2, beta, alpha - np.pi / 2])
    turns = np.exp(1j * angles[..., None] * np.arange(-lmax, lmax + 1))
    fields = backend.asarray(c, backend.complex).reshape(beta.size, -1, lmax + 1, 2 * lmax + 1)
    return backend.rotate(fields, turns).reshape(c.shape)


def _euler_angles(rotation: Rotation | Sequence[Rotation], batch: tuple[int, ...]) -> np.ndarray:
    """ZYZ angles ``[3, rotation]``, from quaternions so that they stay exact at the poles."""
    listed = isinstance(rotation, list | tuple)
    if not all(hasattr(r, "as_quat") for r in (rotation if listed else [rotation])):
        raise InputError("a rotation must be a SciPy Rotation: see Rotation.from_matrix")
    quaternions = np.array([r.as_quat() for r in rotation]) if listed else rotation.as_quat()  # type: ignore[union-attr]
    if quaternions.ndim > 1 and quaternions.shape[:-1] not in (batch[:1], (1,)):
        raise InputError(
            f"{len(quaternions)} rotations do not match spectra with the leading axes {batch}: "
            "give one rotation, or one for each sample"
        )
    x, y, z, w = quaternions.reshape(-1, 4).T
    mean, half_gap = np.arctan2(z, w), np.arctan2(-x, y)
    beta = 2 * np.arctan2(np.hypot(x, y), np.hypot(z, w))
    return np.stack([mean + half_gap, beta, mean - half_gap])
