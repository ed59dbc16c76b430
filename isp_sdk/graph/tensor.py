"""Tensors that record ONNX nodes as they are computed with.

A `Tensor` has the arithmetic of a NumPy array, so one function serves both: what is known at
export stays an array, and is folded into a constant.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

_END = 2**31 - 1  # of any axis


class Node(NamedTuple):
    operator: str
    inputs: tuple[str, ...]
    output: Tensor
    attributes: dict[str, Any]


@dataclass
class Body:
    """The nodes of a graph or of one branch, with the constants that they use."""

    nodes: list[Node] = field(default_factory=list)
    constants: dict[tuple[str, Shape, bytes], str] = field(default_factory=dict)
    """From each one's type, shape and data to its name."""


class Graph:
    """Collects nodes of ONNX's opset 17.

    >>> graph = Graph()
    >>> (2 * graph.input("x", (1, 3)) + np.ones(3)).shape
    (1, 3)
    >>> [node.operator for node in graph.body.nodes]
    ['Mul', 'Add']
    """

    def __init__(
        self, *, live: bool = False, outline: bool = False, resizable: bool = False
    ) -> None:
        self.resizable = resizable
        """Whether its tensors' shapes are only an example: see `sizes.py`."""
        self.open_sizes: dict[str, tuple[int | str, ...]] = {}
        """The shapes of a resizable graph's inputs and result, with names for the free sizes."""
        self.stored: dict[str, Array] = {}
        """Constants that keep their names."""
        self.live = live
        """Whether it is for the frames of a run, each with its own values, and not for export."""
        self.offers_looks = False
        """Whether every part of the look is a control, and not only those that are set."""
        self._outline = outline
        self.body = Body()
        self.inputs: dict[str, Tensor] = {}
        self.defaults: dict[str, Array] = {}
        self._numbers = count()

    def input(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
        return self.inputs.setdefault(name, Tensor(self, name, shape, np.dtype(dtype)))

    def control(self, name: str, default: ArrayLike) -> Tensor:
        """An input that a host may leave out. The first default given for a name holds."""
        if self.live:  # each stage gets its own value
            name = f"{name}_{len(self.defaults)}"
        value = self.defaults.setdefault(name, np.asarray(default, np.float32))
        return self.input(name, value.shape)

    def stored_tensor(self, name: str) -> Tensor:
        return Tensor(self, name, self.stored[name].shape, self.stored[name].dtype)

    def variable(self, value: ArrayLike) -> Value:
        """What may change from frame to frame: an input in a run, and a constant in an export."""
        return self.control("variable", value) if self.live else np.asarray(value)

    def part(self, build: Callable[..., Tensor], shape: Shape, *arguments: object) -> Tensor:
        """`build(*arguments)`, for many nodes that depend on nothing else.

        An outline only names the call, so that it is quick to make and to compare.
        """
        if self._outline:
            return self.node("Part", [], shape, build=build, arguments=arguments)
        return build(*arguments)

    def node(
        self,
        operator: str,
        inputs: Sequence[Tensor | ArrayLike],
        shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        **attributes: Any,
    ) -> Tensor:
        """Any operator with one result, whose shape and type the caller states.

        Among the inputs, an int64 array stays one. Any other number or array becomes float32.
        """
        name = f"{operator}_{next(self._numbers)}"
        output = Tensor(self, name, tuple(map(int, shape)), np.dtype(dtype))
        self.body.nodes.append(Node(operator, tuple(map(self._name, inputs)), output, attributes))
        return output

    def choose(
        self, flag: Tensor, if_set: Callable[[], Tensor], if_clear: Callable[[], Tensor]
    ) -> Tensor:
        """Runs one of two branches, by a single value that is 1 or 0."""
        condition, outer = flag.astype(np.bool_), self.body
        branches = {}
        for name, build in {"then_branch": if_set, "else_branch": if_clear}.items():
            branches[name] = self.body = Body()
            result = build()
            if not (self.body.nodes and self.body.nodes[-1].output is result):
                self.node("Identity", [result], result.shape)  # a branch gives its last node
        self.body = outer
        return self.node("If", [condition], result.shape, np.float32, **branches)

    def _name(self, value: Tensor | ArrayLike) -> str:
        if isinstance(value, Tensor):
            return value.name
        is_index = isinstance(value, np.ndarray) and value.dtype == np.int64
        array = np.asarray(value, np.int64 if is_index else np.float32)
        key = array.dtype.str, array.shape, array.tobytes()
        return self.body.constants.setdefault(key, f"constant_{next(self._numbers)}")


def indices(*values: int) -> Array:
    return np.array(values, np.int64)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a `Graph`. Arithmetic broadcasts, and indexing takes slices alone."""

    graph: Graph = field(repr=False)
    name: str
    shape: Shape
    dtype: np.dtype[Any] = field(repr=False)

    __array_ufunc__ = None  # so that `array * tensor` comes to `__rmul__`

    def __add__(self, other: Operand) -> Tensor:
        return self if _is_number(other, 0) else self.elementwise("Add", self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return self if _is_number(other, 1) else self.elementwise("Mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Operand) -> Tensor:
        return self if _is_number(other, 0) else self.elementwise("Sub", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return self.elementwise("Sub", other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return self.elementwise("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self.elementwise("Div", other, self)

    def __pow__(self, power: Operand) -> Tensor:
        if _is_number(power, 2):
            return self * self
        return self.map("Sqrt") if _is_number(power, 0.5) else self.elementwise("Pow", self, power)

    def __rpow__(self, base: float) -> Tensor:
        return (self * math.log(base)).map("Exp")

    def __neg__(self) -> Tensor:
        return self * -1

    def __abs__(self) -> Tensor:
        return self.map("LeakyRelu", alpha=-1.0)  # Core ML's provider lacks Abs

    def __matmul__(self, other: Value) -> Tensor:
        return self._product(self, other)

    def __rmatmul__(self, other: Array) -> Tensor:
        return self._product(other, self)

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Tensor:
        parts = key if isinstance(key, tuple) else (key,)
        kept = [range(size)[part] for size, part in zip(self.shape, parts, strict=False)]
        shape = (*map(len, kept), *self.shape[len(kept) :])
        if shape == self.shape:
            return self
        # As they were written, since in a resizable graph an end is not a number.
        cuts = [
            (part.start or 0, _END if part.stop is None else part.stop, axis, part.step or 1)
            for axis, part in enumerate(parts)
            if shape[axis] != self.shape[axis]
        ]
        bounds = zip(*cuts, strict=True)
        return self.graph.node("Slice", [self, *(indices(*b) for b in bounds)], shape, self.dtype)

    def clip(self, low: float = -np.inf, high: float = np.inf) -> Tensor:
        largest = float(np.finfo(np.float32).max)
        return self.graph.node("Clip", [self, max(low, -largest), min(high, largest)], self.shape)

    def mean(self, axis: int) -> Tensor:
        """The axis stays, with a length of 1."""
        shape = list(self.shape)
        shape[axis] = 1
        return self.graph.node("ReduceMean", [self], shape, axes=[axis % len(shape)])

    def reshape(self, *shape: int) -> Tensor:
        known = np.broadcast_to(0, self.shape).reshape(shape).shape
        if known == self.shape:
            return self
        stated = indices(*(shape if self.graph.resizable else known))
        return self.graph.node("Reshape", [self, stated], known, self.dtype)

    def transpose(self, *axes: int) -> Tensor:
        shape = [self.shape[axis] for axis in axes]
        return self.graph.node("Transpose", [self], shape, self.dtype, perm=axes)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self.graph.node("Cast", [self], self.shape, dtype, to=np.dtype(dtype))

    def map(self, operator: str, **attributes: Any) -> Tensor:
        """An operator of one input that keeps the shape, such as Exp or Sigmoid."""
        return self.graph.node(operator, [self], self.shape, np.float32, **attributes)

    def elementwise(self, operator: str, first: Operand, second: Operand) -> Tensor:
        """An operator of two float inputs that broadcast."""
        pair = [_as_floats(first), _as_floats(second)]
        return self.graph.node(operator, pair, np.broadcast_shapes(pair[0].shape, pair[1].shape))

    def _product(self, left: Value, right: Value) -> Tensor:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        shape = (*batch, left.shape[-2], right.shape[-1])
        return self.graph.node("MatMul", [_as_floats(left), _as_floats(right)], shape)


Value = Tensor | Array
Operand = Tensor | Array | float


def _as_floats(value: Operand) -> Value:
    return value if isinstance(value, Tensor) else np.asarray(value, np.float32)


def _is_number(value: object, number: float) -> bool:
    return isinstance(value, int | float) and value == number
