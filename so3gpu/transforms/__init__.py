"""Exact transforms on the sphere and on SO(3), and rotation of spectra."""

from so3gpu.transforms.group import SO3Transform
from so3gpu.transforms.rotation import rotate
from so3gpu.transforms.sphere import SphereTransform

__all__ = ["SO3Transform", "SphereTransform", "rotate"]
