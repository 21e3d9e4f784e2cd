"""Check names and keywords against the installed CuPy, which imports without a GPU."""

import inspect
import re
from functools import cache, reduce

try:
    import cupy
    import cupyx.scipy.fft
except ImportError:
    cupy = cupyx = None


@cache
def resolve(path):
    """The real object with a dotted name. AttributeError says that CuPy has none."""
    root, *names = path.split(".")
    return reduce(getattr, names, {"cupy": cupy, "cupyx": cupyx}[root])


@cache
def parameters(path):
    """The names of a function's parameters, or None if it takes any or does not tell."""
    target = resolve(path)
    if isinstance(target, cupy.ufunc):
        return (*(f"x{k}" for k in range(target.nin)), "out", "dtype", "casting")
    try:
        listed = str(inspect.signature(target))
    except (TypeError, ValueError):
        listed = "(*args)"
    if "*args" in listed:  # Compiled functions have their signature in their docstring.
        listed = (target.__doc__ or "").partition("\n")[0]
    if "(" not in listed or re.search(r"\*\w", listed):
        return None
    inside = re.sub(r"\([^()]*\)|\[[^][]*\]", "", listed[listed.index("(") + 1 :]).split(")")[0]
    names = (re.split("[=:]", part)[0].split() for part in inside.split(","))
    return tuple(words[-1] for words in names if words and words[-1] not in ("self", "*", "/"))


def check(path, positional=0, keywords=()):
    """Refuse a call that CuPy would refuse. Without CuPy there is nothing to check against."""
    if cupy is None or (names := parameters(path)) is None:
        return
    if unknown := set(keywords) - set(names):
        raise TypeError(f"{path} has no keyword {sorted(unknown)} in CuPy")
    if positional > len(names):
        raise TypeError(f"{path} takes at most {len(names)} arguments in CuPy")
