"""Our transforms, layers and models inside PyTorch, through DLPack and the manual gradients.

On a GPU, DLPack also orders the two libraries' streams: an import makes CuPy's stream wait for
PyTorch's, and an export the reverse. So every pass imports first and exports last.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from operator import attrgetter
from threading import RLock
from typing import TYPE_CHECKING, Any

from so3gpu import transforms
from so3gpu.backends import Backend, get_backend
from so3gpu.errors import InputError, require
from so3gpu.layers import Backward, Layer, Sequential
from so3gpu.spectrum import Array
from so3gpu.transforms.base import Transform

if TYPE_CHECKING:
    import torch
    from scipy.spatial.transform import Rotation
else:
    torch = require("torch", "torch")

__all__ = ["Module", "rotate"]

_ADJOINTS = {"analysis": "adjoint_analysis", "synthesis": "adjoint_synthesis"}
_ADJOINTS |= {adjoint: name for name, adjoint in _ADJOINTS.items()}
_BORROWING = RLock()  # Copies of a module take turns with one layer.


class Module(torch.nn.Module):
    """A layer, a model, or one operation of a transform, as an ordinary ``nn.Module``.

    Parameters keep their names and share memory with the layer's, so training the module trains
    the layer. A complex one is stored as real pairs, with a last axis of length 2.

    Parameters
    ----------
    source
        A layer or a model; a transform's method, such as ``sphere.synthesis``; or a transform,
        which stands for its ``analysis``. Its device and precision are the module's for good.
    """

    def __init__(self, source: Layer | Transform | Callable[[Array], Array]) -> None:
        super().__init__()
        self._map = _Map(_as_layer(source))
        self._names = list(self._map.parameters)
        with self._map.on_device():
            for name, parameter in self._map.parameters.items():
                owner, (*path, leaf) = self, name.split(".")
                for step in path:
                    if not hasattr(owner, step):
                        owner.add_module(step, torch.nn.Module())
                    owner = getattr(owner, step)
                shared = _as_real(torch.from_dlpack(parameter.value))
                owner.register_parameter(leaf, torch.nn.Parameter(shared))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """The source's output. Dropout follows ``train()`` and PyTorch's seed."""
        weights = [attrgetter(name)(self) for name in self._names]
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self._map)(x, weights, self.training)
        return self._map(x, weights, self.training)

    def _apply(self, fn: Callable, recurse: bool = True) -> Module:
        """All of ``to``, ``double`` and ``cuda`` come here. Tables cannot follow them."""
        probe = fn(torch.empty(0, dtype=self._map.dtype, device=self._map.device))
        if (probe.dtype, probe.device) != (self._map.dtype, self._map.device):
            raise InputError(
                f"an so3gpu module cannot move to {probe.dtype} on {probe.device}: build its "
                "source with that device= and dtype=, and carry the weights over by state_dict"
            )
        return super()._apply(fn, recurse)


def rotate(c: torch.Tensor, rotation: Rotation | Sequence[Rotation]) -> torch.Tensor:
    """:func:`so3gpu.rotate` for tensors, differentiable in ``c``."""
    inverse = [r.inv() for r in rotation] if isinstance(rotation, Sequence) else rotation.inv()
    backend = get_backend(str(c.device), str(c.real.dtype).removeprefix("torch."))
    forth, back = (partial(transforms.rotate, rotation=turn) for turn in (rotation, inverse))
    return _Map(_Linear(backend, forth, back))(c, [], training=False)


class _Linear(Layer):
    """A linear map and its adjoint, as a layer."""

    def __init__(self, backend: Backend, apply: Backward, adjoint: Backward) -> None:
        super().__init__(backend.device, backend.dtype)
        self.apply, self.adjoint = apply, adjoint

    def forward(self, x: Array, training: bool = True) -> tuple[Array, Backward]:
        return self.apply(x), self.adjoint


class _Map:
    """A layer as a pure function of tensors: its input and its weights."""

    def __init__(self, layer: Layer) -> None:
        self.layer, self.backend, self.parameters = layer, layer.backend, layer.parameters()
        self.dtype = getattr(torch, self.backend.dtype)
        with self.backend.current():
            self.device = torch.from_dlpack(self.backend.asarray([0.0])).device
            _ = layer.flat  # Move the parameters now, before PyTorch holds views of them.

    def __deepcopy__(self, memo: dict) -> _Map:
        return self

    def __reduce__(self) -> Any:
        raise InputError("an so3gpu module cannot be pickled whole: save its state_dict()")

    def __call__(self, x: torch.Tensor, weights: list, training: bool) -> torch.Tensor:
        for tensor in (x, *weights):
            if not torch.is_tensor(tensor):
                raise InputError(f"the input must be a torch.Tensor, not {type(tensor).__name__}")
            if (tensor.real.dtype, tensor.device) != (self.dtype, self.device):
                raise InputError(
                    f"this module works in {self.backend.dtype} on {self.device}, and got "
                    f"{tensor.dtype} on {tensor.device}: convert the tensor, or build the source "
                    "with another device= and dtype="
                )
        step = int(torch.randint(2**62, (), device="cpu")) if training else None
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *weights)):
            return _Function.apply(self, step, x, *weights)
        return self.forward(x, weights, step, keep=False)[0]

    def forward(
        self, x: torch.Tensor, weights: Sequence, step: int | None, keep: bool = True
    ) -> tuple[torch.Tensor, Backward]:
        """``step`` picks the dropout masks, and ``None`` turns dropout off."""
        layer, training = self.layer, step is not None
        with self.on_device():
            array = self._import(x)
            with self._holding(weights), nullcontext() if training else _without_dropout(layer):
                if step is not None:
                    layer.seek(step)
                y, backward = layer.forward(array, training or keep)
            return self._export(y), backward

    def backward(self, closure: Backward, dy: torch.Tensor, weights: Sequence) -> list:
        """The gradients of the input and of each weight."""
        with self.on_device():
            array = self._import(dy)
            with self._holding(weights):
                dx = closure(array)
                gradients = [parameter.grad.copy() for parameter in self.parameters.values()]
            return [self._export(dx), *(_as_real(self._export(grad)) for grad in gradients)]

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Make the layer's GPU the current one of both libraries."""
        theirs = torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()
        with theirs, self.backend.current():
            yield

    @contextmanager
    def _holding(self, weights: Sequence) -> Iterator[None]:
        """Lend the layer these weights and zero gradients. They need not be its own memory."""
        with _BORROWING:
            arrays, flat = [self._import(weight).copy() for weight in weights], self.layer.flat
            kept = [part.copy() for part in flat]
            try:
                for parameter, array in zip(self.parameters.values(), arrays, strict=True):
                    parameter.value = array.view(parameter.dtype).reshape(parameter.shape)
                flat.grad[...] = 0
                yield
            finally:
                flat.value[...], flat.grad[...] = kept

    def _import(self, tensor: torch.Tensor) -> Array:
        # DLPack has no flag for a conjugation or a negation that PyTorch has put off.
        return self.backend.xp.from_dlpack(tensor.detach().resolve_conj().resolve_neg())

    def _export(self, array: Array) -> torch.Tensor:
        return torch.from_dlpack(self.backend.xp.ascontiguousarray(array))


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, source: _Map, step: int | None, x: Any, *weights: Any) -> torch.Tensor:
        ctx.save_for_backward(x, *weights)  # PyTorch then notices if they change in place.
        ctx.source, ctx.step = source, step
        y, ctx.closure = source.forward(x, weights, step)
        return y

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple:
        if torch.is_grad_enabled():
            raise InputError("so3gpu has first derivatives only: leave out create_graph=True")
        x, *weights = ctx.saved_tensors
        # Free what the pass kept, as PyTorch does. A retained graph repeats the pass instead.
        closure, ctx.closure = ctx.closure or ctx.source.forward(x, weights, ctx.step)[1], None
        dx, *gradients = ctx.source.backward(closure, dy, weights)
        return None, None, dx if x.is_complex() else dx.real, *gradients


def _as_layer(source: Any) -> Layer:
    if isinstance(source, Layer):
        return source
    method = source.analysis if isinstance(source, Transform) else source
    transform = getattr(method, "__self__", None)
    if not isinstance(transform, Transform) or method.__name__ not in _ADJOINTS:
        raise InputError(
            f"cannot wrap {source!r}: give a layer, a model, a transform, or one of a "
            f"transform's methods {', '.join(_ADJOINTS)}"
        )
    return _Linear(transform.backend, method, getattr(transform, _ADJOINTS[method.__name__]))


def _as_real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


@contextmanager
def _without_dropout(model: Layer) -> Iterator[None]:
    """Hold all but the containers in inference. Only in training do those keep a way back."""
    held = {
        layer
        for _, layer in model.named_layers()
        if not any(isinstance(inner, Sequential) for _, inner in layer.named_layers())
    }
    for layer in held:
        vars(layer)["forward"] = lambda x, training=True, run=layer.forward: run(x, False)
    try:
        yield
    finally:
        for layer in held:
            del vars(layer)["forward"]
