"""Arithmetic on a picture's few planes, for which a runtime's convolutions are slow."""

from collections.abc import Sequence
from functools import reduce
from operator import add

from isp_sdk.graph.operators import concatenate, maximum
from isp_sdk.graph.tensor import Tensor, Value


def channels(pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return pixels[:, :1], pixels[:, 1:2], pixels[:, 2:]


def least(first: Tensor, *others: Value) -> Tensor:
    if not first.graph.for_cpu:  # Core ML's provider lacks Min
        return -most(-first, *(-other for other in others))
    for other in others:
        first = first.elementwise("Min", first, other)
    return first


def most(first: Tensor, *others: Value) -> Tensor:
    for other in others:
        first = maximum(first, other)
    return first


def weighted(planes: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    return reduce(add, (each * float(w) for each, w in zip(planes, weights, strict=True)))


def edged(planes: Tensor, down: int, across: int) -> Tensor:
    """With its outermost rows and columns repeated."""
    planes = concatenate([planes[:, :, :1]] * down + [planes] + [planes[:, :, -1:]] * down, 2)
    sides = planes[:, :, :, :1], planes[:, :, :, -1:]
    return (
        concatenate([sides[0]] * across + [planes] + [sides[1]] * across, 3) if across else planes
    )
