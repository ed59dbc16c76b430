"""Functions of tensors. All stay within float16's range and precision.

For an accelerator they use only operators that Core ML's provider takes, since it hands any other
back to the CPU, which cuts the graph in two. It lacks comparisons, Min, Log and Floor.
"""

from collections.abc import Sequence

import numpy as np

from isp_sdk.graph.tensor import Array, Operand, Tensor, Value
from isp_sdk.network.architecture import GELU_SLOPE

_SMALL_POWER = 1 / 32


def at_least(values: Tensor, threshold: Operand, dtype: type = np.float32) -> Tensor:
    """1 where `values` reach the threshold, and otherwise 0. Only a CPU has another `dtype`."""
    if not values.graph.for_cpu:
        return (threshold - values).map("Ceil").map("HardSigmoid", alpha=-1.0, beta=1.0)
    shape = np.broadcast_shapes(values.shape, getattr(threshold, "shape", ()))
    return values.graph.node("GreaterOrEqual", [values, threshold], shape, np.bool_).astype(dtype)


def maximum(first: Tensor, second: Operand) -> Tensor:
    return first.elementwise("Max", first, second)


def largest(values: Tensor) -> Tensor:
    """Along the last axis, which stays with a length of 1."""
    return values.max(-1)


def log(values: Tensor) -> Tensor:
    """The natural logarithm. For an accelerator, to within 0.00001 from 0.0001 to 10,000."""
    if values.graph.for_cpu:
        return values.map("Log")
    power = values**_SMALL_POWER
    guess = (power - 1 / power) * (0.5 / _SMALL_POWER)  # sinh(ε·ln x) / ε
    root = values**0.5 * (guess * -0.5).map("Exp")  # near 1, so that the same series is close
    rest = root - 1 / root
    return guess + rest * (1 - rest**2 * (1 / 24))


def softplus(values: Tensor) -> Tensor:
    if not values.graph.for_cpu:
        return values.map("Softplus")
    return values.clip(0) + log(1 + (-abs(values)).map("Exp"))  # Softplus is not vectorised there


def gelu(values: Tensor) -> Tensor:
    return values * (values * GELU_SLOPE).map("Sigmoid")


def blend(first: Operand, second: Tensor, share: Value) -> Tensor:
    """`first` where the share is 0, and `second` where it is 1."""
    return (second - first) * share + first


def concatenate(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return parts[0].graph.node("Concat", parts, shape, parts[0].dtype, axis=axis % len(shape))


def convolve(
    planes: Tensor,
    kernel: Value,
    bias: Array | None = None,
    *,
    stride: Sequence[int] = (1, 1),
    padding: int | Sequence[int] = 0,
    dilation: int = 1,
) -> Tensor:
    """(batch, inputs, H, W) with a kernel of (outputs, inputs of a group, rows, columns).

    `padding` is zeros: one count, or top, left, bottom and right.
    """
    pads = (padding,) * 4 if isinstance(padding, int) else tuple(padding)
    spans = np.add(planes.shape[2:], pads[:2]) + pads[2:]
    size = (spans - dilation * np.subtract(kernel.shape[2:], 1) - 1) // stride + 1
    given = [values for values in (kernel, bias) if values is not None]
    weights = [each if isinstance(each, Tensor) else each.astype(np.float32) for each in given]
    return planes.graph.node(
        "Conv",
        [planes, *weights],
        (planes.shape[0], kernel.shape[0], *size),
        kernel_shape=kernel.shape[2:],
        strides=tuple(stride),
        pads=pads,
        dilations=(dilation, dilation),
        group=planes.shape[1] // kernel.shape[1],
    )


def mix(planes: Tensor, matrix: Value, bias: Array | None = None) -> Tensor:
    """Each pixel's channels through a matrix of (outputs, inputs)."""
    return convolve(planes, matrix.reshape(matrix.shape[0], -1, 1, 1), bias)


def by_channel(values: Array) -> Array:
    return values.reshape(1, -1, 1, 1)


def to_blocks(pixels: Tensor, side: int) -> Tensor:
    """The inverse of `to_pixels`."""
    _, channels, rows, columns = pixels.shape
    shape = (1, channels * side**2, rows // side, columns // side)
    if pixels.graph.resizable:
        return pixels.graph.node("SpaceToDepth", [pixels], shape, blocksize=side)
    # Core ML's provider lacks that.
    by_site = pixels.reshape(channels, shape[2], side, shape[3], side).transpose(2, 4, 0, 1, 3)
    return by_site.reshape(*shape)


def to_pixels(blocks: Tensor, side: int) -> Tensor:
    """From a channel for each (row, column, colour) of a square block."""
    _, channels, rows, columns = blocks.shape
    shape = (1, channels // side**2, rows * side, columns * side)
    return blocks.graph.node("DepthToSpace", [blocks], shape, blocksize=side)
