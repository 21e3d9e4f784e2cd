"""Wiring. With these, a model needs no gradient code of its own."""

from so3gpu.errors import InputError
from so3gpu.layers.base import OUTER_SPARE, Backward, Layer
from so3gpu.spectrum import Array


class Sequential(Layer):
    """Apply layers one after another. They must share a device and a precision."""

    def __init__(self, *layers: Layer) -> None:
        if len({layer.backend for layer in layers}) != 1:
            raise InputError("a container needs at least one layer, all of one device and dtype")
        super().__init__(layers[0].backend.device, layers[0].backend.dtype)
        self.layers = layers
        _ = self.flat  # Move the parameters now, before anyone holds a view of them.

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        steps, outer = [], OUTER_SPARE.set(self.spare_memory(len(x), training))
        try:
            for layer in self.layers:
                if training:
                    x, step = layer.forward(x)
                    steps.append(step)
                else:
                    x = layer(x)
        finally:
            OUTER_SPARE.reset(outer)

        def backward(dy: Array) -> Array:
            if not training:
                raise InputError("a pass with training=False keeps nothing to take back")
            for step in reversed(steps):
                dy = step(dy)
            return dy

        return x, backward


class Residual(Sequential):
    """``x + layers(x)``.

    An output with fewer channels is added to the first channels of ``x``, whose spins it must
    have. The other channels pass through, so that every block of a stack can see the inputs.
    """

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x = self.backend.asarray(x, self.backend.complex)
        update, inner = super().forward(x, training)
        width = update.shape[1]
        if width > x.shape[1] or update.shape[2:] != x.shape[2:]:
            raise InputError(f"a residual of shape {update.shape} does not fit {x.shape}")
        y = self.backend.add_leading(x, update)

        def backward(dy: Array) -> Array:
            return inner(dy[:, :width]) + dy

        return y, backward


class Skip(Sequential):
    """The channels of ``layers(x)``, followed by those of ``x``."""

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        x = self.backend.asarray(x, self.backend.complex)
        y, inner = super().forward(x, training)
        width = y.shape[1]
        if y.shape[2:] != x.shape[2:]:
            raise InputError(f"a skip cannot join {y.shape} to {x.shape}: pool back to its lmax")

        def backward(dy: Array) -> Array:
            return inner(dy[:, :width]) + dy[:, width:]

        return self.backend.xp.concatenate([y, x], axis=1), backward
