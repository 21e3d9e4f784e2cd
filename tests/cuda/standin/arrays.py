"""Arrays that compute with NumPy, and refuse what CuPy refuses."""

import math
import operator
from types import SimpleNamespace

import numpy as np

from . import signatures
from .ledger import Device, current, ledger

MARGIN = 256
# The size of their result depends on the data, so CuPy must wait for it.
WAITING = {"nonzero", "flatnonzero", "argwhere", "unique", "compress", "extract", "bincount"}
addressed = {}


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, host, base=None, margins=()):
        self._host, self.base = host, base
        self._id = current.id if base is None else base._id
        self._margins = margins if base is None else base._margins
        if base is None:
            ledger.allocate(host.nbytes)
            self._last_use = current.stream.follow()

    def __del__(self, ledger=ledger):
        if self.base is None:
            ledger.held -= self._host.nbytes

    def _view(self, host):
        return ndarray(host, self if self.base is None else self.base)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if method != "__call__":
            return NotImplemented
        return function(ufunc.__name__)(*inputs, **options)

    def __array_function__(self, func, types, arguments, options):
        if any(kind is not ndarray for kind in types):
            return NotImplemented
        name = ".".join([*func.__module__.split(".")[1:], func.__name__])
        return function(name)(*arguments, **options)

    @property
    def __cuda_array_interface__(self):
        return self._host.__array_interface__

    @property
    def device(self):
        return Device(self._id)

    @property
    def data(self):
        addressed[self._host.ctypes.data] = self._host.dtype, self._host.shape, self._host.strides
        require_current(self)
        return SimpleNamespace(ptr=self._host.ctypes.data)

    def __dlpack__(self, **options):
        return self._host.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._host.__dlpack_device__()

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __repr__(self):
        return f"<stand-in array {self.shape} of {self.dtype}>"

    def get(self):
        ledger.wait("get")
        return self._host.copy()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides", "flags"):
            return getattr(self._host, name)
        if name in ("T", "mT", "real", "imag"):
            return compute(name, operator.attrgetter(name), [self])
        method = getattr(np.ndarray, name)

        def call(*arguments, **options):
            signatures.check(f"cupy.ndarray.{name}", len(arguments), options)
            return compute(name, method, [self, *arguments], options)

        return call

    def __getitem__(self, key):
        key, fancy = _index(key)
        if not fancy:
            return self._view(self._host[key])
        require_current(self)
        result = ndarray(np.array(self._host[key], order="C"))
        ledger.launch("take", 2 * result.nbytes)
        return result

    def __setitem__(self, key, value):
        (key, fancy), source = _index(key), unwrap(value, [])
        if isinstance(value, list | tuple):
            raise ValueError("CuPy cannot fill an array from a list")
        require_current(self, *[value] * isinstance(value, ndarray))
        target = self._host[key]
        if not fancy and getattr(source, "__array_interface__", 0) == target.__array_interface__:
            return
        self._host[key] = source
        ledger.launch("copy", target.nbytes + getattr(source, "nbytes", 0))


def _operator(ufunc, reflected=False, in_place=False):
    def apply(self, *others):
        operands = (*others, self) if reflected else (self, *others)
        return function(ufunc)(*operands, **({"out": self} if in_place else {}))

    return apply


def _download(convert):
    def apply(self, *arguments):
        ledger.wait(convert)
        return getattr(self._host, convert)(*arguments)

    return apply


_BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide"}
_BINARY |= {"floordiv": "floor_divide", "mod": "remainder", "pow": "power", "matmul": "matmul"}
_BINARY |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}
_BINARY |= {"lshift": "left_shift", "rshift": "right_shift"}
_PLAIN = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal"}
_PLAIN |= {"ne": "not_equal", "neg": "negative", "abs": "absolute", "invert": "invert"}
for _name, _ufunc in (_BINARY | _PLAIN).items():
    setattr(ndarray, f"__{_name}__", _operator(_ufunc))
for _name, _ufunc in _BINARY.items():
    setattr(ndarray, f"__r{_name}__", _operator(_ufunc, reflected=True))
    setattr(ndarray, f"__i{_name}__", _operator(_ufunc, in_place=True))
for _name in ("__bool__", "__int__", "__float__", "__complex__", "__format__", "item", "tolist"):
    setattr(ndarray, _name, _download(_name))


def require_current(*arrays):
    for array in arrays:
        if array._id != current.id:
            raise ValueError(f"the array is on device {array._id}, but {current.id} is current")
        owner = array if array.base is None else array.base
        owner._last_use = current.stream.follow(owner._last_use)


def unwrap(value, found):
    """The host's version of an argument. The device's arrays in it join `found`."""
    if isinstance(value, ndarray):
        found.append(value)
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(unwrap(item, found) for item in value)
    return value


def _index(key):
    """A NumPy index that never gives a scalar, and whether it gathers."""
    parts, fancy = [], False
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, ndarray | np.ndarray | list | tuple):
            if not isinstance(part, ndarray):
                ledger.upload()
            part, fancy = np.asarray(getattr(part, "_host", part)), True
            if part.dtype == bool:
                ledger.wait("a boolean index")
        parts.append(part)
    return (*parts, *[...] * all(part is not ... for part in parts)), fancy


def compute(name, operation, arguments, options=None):
    """Run a NumPy operation. A new result is in C order, and costs what CuPy would launch."""
    found = []
    options = {key: unwrap(value, found) for key, value in (options or {}).items()}
    result = operation(*unwrap(list(arguments), found), **options)
    if name in WAITING or (name == "where" and len(arguments) == 1):
        ledger.wait(name)

    def wrap(host):
        if not isinstance(host, np.ndarray | np.generic):
            return host
        same = next((array for array in found if host is array._host), None)
        if same is not None and "out" not in options:
            return same
        if same is None:
            for array in found:
                if isinstance(host, np.ndarray) and np.may_share_memory(host, array._host):
                    return array._view(host)
        require_current(*found)
        moved = sum(array.nbytes for array in found) + (same is None) * host.nbytes
        ledger.launch(name, moved, _launches(name, found))
        return ndarray(np.asarray(host, order="C")) if same is None else same

    if result is None:
        require_current(*found)
        ledger.launch(name, sum(array.nbytes for array in found))
    return type(result)(map(wrap, result)) if type(result) in (tuple, list) else wrap(result)


def _launches(name, operands):
    if name in ("concatenate", "stack"):
        return len(operands)
    if name != "matmul":
        return 1
    # CuPy copies strided operands, and builds arrays of pointers for a broadcast batch.
    a, b = operands[:2]
    pointers = 3 * (max(a.ndim, b.ndim) - 2) * (a.shape[:-2] != b.shape[:-2])
    return 1 + pointers + sum(not x.flags.c_contiguous for x in (a, b))


def empty(shape, dtype=float, order="C"):
    """Memory full of NaN, between margins that show a kernel's stray writes."""
    dtype, shape = np.dtype(dtype), tuple(np.atleast_1d(shape).astype(int).tolist())
    size = math.prod(shape) * dtype.itemsize + 2 * MARGIN
    raw = np.zeros(size, np.uint8) if ledger.dry else np.full(size, 255, np.uint8)
    host = raw[MARGIN:-MARGIN].view(dtype).reshape(shape, order=order)
    return ndarray(host, margins=(raw[:MARGIN], raw[-MARGIN:]))


def empty_like(prototype, dtype=None, order="K", shape=None):
    return empty(prototype.shape if shape is None else shape, dtype or prototype.dtype)


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray) and a._id == current.id:
        return compute("astype", np.asarray, [a, dtype, order])
    ledger.upload()
    return ndarray(np.array(getattr(a, "_host", a), dtype, order=order or "K"))


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def from_dlpack(array):
    host = np.from_dlpack(array)
    return ndarray(host[:0] if host.ndim else host)._view(host)


_OWN = {f.__name__: f for f in (empty, empty_like, asarray, asnumpy, from_dlpack)}


def function(name):
    """The stand-in for `cupy.<name>`."""
    operation = _OWN.get(name) or operator.attrgetter(name)(np)
    if signatures.cupy:
        signatures.resolve(f"cupy.{name}")
    if isinstance(operation, type) or not callable(operation):
        return operation

    def call(*arguments, **options):
        if isinstance(options.get("out"), tuple):
            (options["out"],) = options["out"]
        signatures.check(f"cupy.{name}", len(arguments), options)
        if name in _OWN:
            return operation(*arguments, **options)
        elementwise = isinstance(operation, np.ufunc) or name == "where"
        if elementwise and any(isinstance(a, list | tuple) for a in arguments):
            raise TypeError("Unsupported type <class 'list'>")
        return compute(name, operation, arguments, options)

    return call
