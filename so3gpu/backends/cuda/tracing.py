"""Turn formulas that are written with Python's operators into C, by running them on symbols."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "xor": "^", "and": "&"}
_OPERATORS |= {"rshift": ">>"}
_COMPARISONS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


class Trace:
    """C statements on numbers of one type. It also supplies the functions that formulas call."""

    def __init__(self, kind: str) -> None:
        self.kind, self.lines = kind, list[str]()

    def text(self, value: Any) -> str:
        """A symbol's name, or a constant that does not promote the trace's type."""
        return value.name if isinstance(value, Symbol) else f"{self.kind}({value!r})"

    def define(self, template: str, *operands: Any) -> Symbol:
        """A new variable, which a formula may compute for a result that is then left out."""
        name, value = f"t{len(self.lines)}", template.format(*map(self.text, operands))
        self.lines.append(f"[[maybe_unused]] const auto {name} = {value};")
        return Symbol(self, name)

    def sqrt(self, x: Any) -> Symbol:
        return self.define("square_root({})", x)

    def sigmoid(self, x: Any) -> Symbol:
        return self.define("sigmoid({})", x)

    def where(self, condition: Any, a: Any, b: Any) -> Symbol:
        return self.define("{} ? {} : {}", condition, a, b)

    def maximum(self, a: Any, b: Any) -> Symbol:
        return self.define("{0} < {1} ? {1} : {0}", a, b)

    def function(self, head: str, parameters: Sequence[str]) -> str:
        """The statements so far as a C function."""
        body = "".join(f"    {line}\n" for line in self.lines)
        return f"{head}({', '.join(parameters)}) {{\n{body}}}\n"


class Symbol:
    """A C expression that records what is done with it."""

    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name

    def __neg__(self) -> Symbol:
        return self.trace.define("-{}", self)

    def __bool__(self) -> bool:
        raise TypeError("a traced formula cannot branch on its values: use `where`")


class Element(Symbol):
    """An array's element in a kernel. Operators that work in place store into it."""

    def __setitem__(self, _: Any, value: Any) -> None:
        self.trace.lines.append(f"{self.name} = {self.trace.text(value)};")


def _binary(sign: str, reflected: bool) -> Callable[[Symbol, Any], Symbol]:
    template = f"{{1}} {sign} {{0}}" if reflected else f"{{0}} {sign} {{1}}"
    return lambda a, b: a.trace.define(template, a, b)


def _in_place(sign: str) -> Callable[[Element, Any], Element]:
    def update(a: Element, b: Any) -> Element:
        a[...] = _binary(sign, False)(a, b)
        return a

    return update


for _name, _sign in _COMPARISONS.items():
    setattr(Symbol, f"__{_name}__", _binary(_sign, False))
for _name, _sign in _OPERATORS.items():
    setattr(Symbol, f"__{_name}__", _binary(_sign, False))
    setattr(Symbol, f"__r{_name}__", _binary(_sign, True))
    setattr(Element, f"__i{_name}__", _in_place(_sign))


def device_function(
    name: str, formula: Callable[..., Any], kind: str, inputs: int, outputs: Sequence[str]
) -> str:
    """C for ``formula(trace, *inputs)``, with results by reference, of the ``outputs`` types."""
    trace = Trace(kind)
    results = formula(trace, *(Symbol(trace, f"x{k}") for k in range(inputs)))
    for k, result in enumerate(results if len(outputs) > 1 else [results]):
        trace.lines.append(f"y{k} = {trace.text(result)};")
    parameters = [f"{kind} x{k}" for k in range(inputs)]
    parameters += [f"{output}& y{k}" for k, output in enumerate(outputs)]
    return trace.function(f"INLINE void {name}", parameters)


def update_kernel(formula: Callable[..., None], ranks: Sequence[int | None]) -> str:
    """The kernel ``update`` for ``formula(*operands, trace)``.

    An operand of rank 1 is a vector, one of rank 0 a number on the device, and ``None`` a float.
    """
    trace, parameters, operands = Trace("real"), ["i64 count"], []
    trace.lines += ["const i64 i = Thread().rest;", "if (i >= count) return;"]
    for k, rank in enumerate(ranks):
        if rank is None:
            parameters.append(f"double x{k}")
            operands.append(Symbol(trace, f"real(x{k})"))
        else:
            parameters.append(f"real* ONLY x{k}")
            operands.append(Element(trace, f"x{k}[i]") if rank else Symbol(trace, f"x{k}[0]"))
    formula(*operands, trace)
    return trace.function("KERNEL update", parameters)
