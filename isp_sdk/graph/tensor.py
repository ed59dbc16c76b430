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

UNKNOWN = -1
"""The length of an axis that depends on the samples."""
SMALLEST_HALF, LARGEST_HALF = 2.0**-14, 65504.0
"""The range that float16 holds in full."""
_END = 2**31 - 1  # of any axis


class Node(NamedTuple):
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[Tensor, ...]
    attributes: dict[str, Any]

    @property
    def bodies(self) -> list[Body]:
        return [value for value in self.attributes.values() if isinstance(value, Body)]

    @property
    def reads(self) -> set[str]:
        """Its inputs, and all that is named inside its bodies."""
        inner = (node.reads for body in self.bodies for node in body.nodes)
        return set(self.inputs).union(*inner)


@dataclass
class Body:
    """The nodes of a graph, of a branch or of a loop."""

    nodes: list[Node] = field(default_factory=list)
    inputs: Sequence[Tensor] = ()
    outputs: Sequence[Tensor] = ()

    @property
    def tensors(self) -> dict[str, Tensor]:
        results = (each for node in self.nodes for each in node.outputs)
        return {each.name: each for each in (*self.inputs, *results)}

    def prune(self) -> None:
        """Drops the nodes that no output needs."""
        wanted, kept = {each.name for each in self.outputs}, []
        for node in reversed(self.nodes):
            if any(each.name in wanted for each in node.outputs):
                for inner in node.bodies:
                    inner.prune()
                wanted |= node.reads
                kept.append(node)
        self.nodes = kept[::-1]


class Graph:
    """Collects nodes of ONNX's opset 17.

    >>> graph = Graph()
    >>> (2 * graph.input("x", (1, 3)) + np.ones(3)).shape
    (1, 3)
    >>> [node.operator for node in graph.body.nodes]
    ['Mul', 'Add']
    """

    def __init__(
        self,
        *,
        live: bool = False,
        outline: bool = False,
        resizable: bool = False,
        for_cpu: bool = False,
        int8: bool = False,
    ) -> None:
        self.for_cpu = for_cpu
        """Whether it may loop, and multiply integers. An accelerator wants neither."""
        self.int8 = int8
        """Whether a network's float layers are rounded to 8 bits, on a CPU."""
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
        self.for_camera = False
        """Whether its controls are plain inputs, and stages add their statistics to `outputs`."""
        self.remembers = False
        """Whether stages may `carry` values from one frame to the next."""
        self._outline = outline
        self.body = Body()
        self.constants: dict[tuple[str, Shape, bytes], str] = {}
        """From each one's type, shape and data to its name."""
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        """Those beside the picture."""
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

    def carried(self, name: str, shape: Shape) -> Tensor:
        """What `carry` gave for the frame before, and zeros at first. See `remembers`."""
        return self.input(name, shape)

    def carry(self, name: str, value: Tensor) -> None:
        """An output that the host hands back with the next frame."""
        self.outputs[f"next_{name}"] = value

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
        output = self.fresh(operator, shape, dtype)
        self.add(operator, inputs, [output], **attributes)
        return output

    def add(
        self,
        operator: str,
        inputs: Sequence[Tensor | ArrayLike | None],
        outputs: Sequence[Tensor],
        **attributes: Any,
    ) -> None:
        """An operator with any number of `fresh` results. An input of None is left out."""
        names = tuple("" if value is None else self._name(value) for value in inputs)
        self.body.nodes.append(Node(operator, names, tuple(outputs), attributes))

    def fresh(self, label: str, shape: Sequence[int], dtype: DTypeLike = np.float32) -> Tensor:
        """A tensor that no node gives yet."""
        name = f"{label}_{next(self._numbers)}"
        return Tensor(self, name, tuple(map(int, shape)), np.dtype(dtype))

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> Tensor:
        array = np.asarray(value, dtype)
        key = array.dtype.str, array.shape, array.tobytes()
        name = self.constants.setdefault(key, f"constant_{next(self._numbers)}")
        return Tensor(self, name, array.shape, array.dtype)

    def nested(self, build: Callable[..., Tensor], *inputs: Tensor) -> Body:
        """The nodes of `build(*inputs)`, for a branch or a loop."""
        outer, self.body = self.body, Body(inputs=inputs)
        result = build(*inputs)
        body, self.body = self.body, outer
        if not (body.nodes and body.nodes[-1].outputs == (result,)):  # it must be the body's own
            own = self.fresh("Identity", result.shape, result.dtype)
            body.nodes.append(Node("Identity", (result.name,), (own,), {}))
        body.outputs = body.nodes[-1].outputs
        return body

    def bypass(self, tensor: Tensor, earlier: Tensor) -> None:
        """The nodes that read `tensor` read `earlier` in its place."""
        self.body.nodes[:] = (
            node._replace(
                inputs=tuple(earlier.name if n == tensor.name else n for n in node.inputs)
            )
            for node in self.body.nodes
        )

    def choose(
        self, flag: Tensor, if_set: Callable[[], Tensor], if_clear: Callable[[], Tensor]
    ) -> Tensor:
        """Runs one of two branches, by a single value that is 1 or 0."""
        condition, first, second = flag.astype(np.bool_), self.nested(if_set), self.nested(if_clear)
        shape = first.outputs[0].shape
        return self.node("If", [condition], shape, then_branch=first, else_branch=second)

    def _name(self, value: Tensor | ArrayLike) -> str:
        if isinstance(value, Tensor):
            return value.name
        is_index = isinstance(value, np.ndarray) and value.dtype == np.int64
        return self.constant(value, np.int64 if is_index else np.float32).name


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
        return self if _is_number(other, 1) else self.elementwise("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self.elementwise("Div", other, self)

    def __pow__(self, power: Operand) -> Tensor:
        if _is_number(power, 2):
            return self * self
        if _is_number(power, 0.5):
            return self.map("Sqrt")
        if self.graph.for_cpu and isinstance(power, float) and not power.is_integer():
            return (self.map("Log") * power).map("Exp")  # Pow is not vectorised there
        return self.elementwise("Pow", self, power)

    def __rpow__(self, base: float) -> Tensor:
        return (self * math.log(base)).map("Exp")

    def __neg__(self) -> Tensor:
        return self * -1

    def __abs__(self) -> Tensor:
        if self.graph.for_cpu:
            return self.map("Abs")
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
        bounds = [max(low, -LARGEST_HALF), high] if math.isfinite(high) else [low]
        return self.graph.node("Clip", [self, *bounds], self.shape)

    def mean(self, axis: int) -> Tensor:
        """The axis stays, with a length of 1."""
        return self._reduced("ReduceMean", axis)

    def max(self, axis: int) -> Tensor:
        """The axis stays, with a length of 1."""
        return self._reduced("ReduceMax", axis)

    def take(self, places: Value, axis: int) -> Tensor:
        """As NumPy's."""
        places = places if isinstance(places, Tensor) else self.graph.constant(places, np.int32)
        shape = *self.shape[:axis], *places.shape, *self.shape[axis + 1 :]
        return self.graph.node("Gather", [self, places], shape, self.dtype, axis=axis)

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

    def _reduced(self, operator: str, axis: int) -> Tensor:
        shape = list(self.shape)
        shape[axis] = 1
        return self.graph.node(operator, [self], shape, axes=[axis % len(shape)])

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
