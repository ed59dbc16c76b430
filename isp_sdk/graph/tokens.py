"""Maps of tokens, as rows × columns × channels, and their windows, as windows × tokens × channels.

With the channels last, every layer is one matrix product, and the network keeps one layout.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isp_sdk.graph.operators import concatenate, convolve, to_blocks, to_pixels
from isp_sdk.graph.products import dense
from isp_sdk.graph.sizes import reshaped, size_of
from isp_sdk.graph.tensor import Array, Tensor, Value, indices
from isp_sdk.network.architecture import TOKEN, WINDOW, Grid

_FRAMED = WINDOW + 2
_INSIDE = np.pad(np.ones((WINDOW, WINDOW), np.bool_), 1).ravel()
_PLAIN = Grid(WINDOW)


def batched(values: Tensor) -> Tensor:
    return values.graph.node("Unsqueeze", [values, indices(0)], (1, *values.shape))


def unbatched(values: Tensor) -> Tensor:
    return values.graph.node("Squeeze", [values, indices(0)], values.shape[1:])


def as_planes(features: Tensor) -> Tensor:
    return batched(features).transpose(0, 3, 1, 2)


def as_map(planes: Tensor) -> Tensor:
    return unbatched(planes.transpose(0, 2, 3, 1))


def pixels_as_tokens(planes: Tensor) -> Tensor:
    """With a channel for each (row, column, colour) of a token."""
    _, colors, height, width = planes.shape
    if not planes.graph.for_cpu or colors > 1:
        return as_map(to_blocks(planes, TOKEN))
    lines = planes.reshape(height // TOKEN, TOKEN, -1, TOKEN)
    return lines.transpose(0, 2, 1, 3).reshape(height // TOKEN, width // TOKEN, -1)


def tokens_as_pixels(tokens: Tensor) -> Tensor:
    if not tokens.graph.for_cpu:
        return to_pixels(as_planes(tokens), TOKEN)
    rows, columns, _ = tokens.shape
    lines = tokens.reshape(rows, columns, TOKEN, -1).transpose(0, 2, 1, 3)
    by_color = lines.reshape(rows * TOKEN, columns * TOKEN, -1).transpose(2, 0, 1)
    return by_color.reshape(1, *by_color.shape)


def padded(features: Tensor, top: int, left: int, bottom: int, right: int) -> Tensor:
    """With zeros."""
    graph, (rows, columns, channels) = features.graph, features.shape
    if not graph.for_cpu:  # Core ML's provider lacks Pad
        each, margins = np.ones((channels, 1, 1, 1)), (top, left, bottom, right)
        return as_map(convolve(as_planes(features), each, padding=margins))
    shape = top + rows + bottom, left + columns + right, channels
    pads = indices(top, left, 0, bottom, right, 0)
    return graph.node("Pad", [features, pads], shape, features.dtype)


def to_windows(features: Tensor, grid: Grid = _PLAIN) -> Tensor:
    """Shifted windows overhang the map, and hold zeros there."""
    (side, top, left), channels = grid, features.shape[2]
    if grid.shifted:
        features = padded(features, top, left, side - top, side - left)
    cells = reshaped(features, -1, side, size_of(features, 1, per=side), side * channels)
    return cells.transpose(0, 2, 1, 3).reshape(-1, side * side, channels)


def to_map(windows: Tensor, like: Tensor, grid: Grid = _PLAIN) -> Tensor:
    (side, top, left), channels = grid, windows.shape[-1]
    columns, width = (size_of(like, 1, side, int(grid.shifted), times) for times in (1, side))
    cells = reshaped(windows, -1, columns, side, side * channels).transpose(0, 2, 1, 3)
    joined = reshaped(cells, -1, width, channels)
    return joined[top : top - side, left : left - side] if grid.shifted else joined


def frames_of(features: Tensor) -> Tensor:
    """The 20 tokens around each window, by rows, with zeros beyond the map."""
    around, channels = padded(features, 1, 1, 1, 1), features.shape[2]
    if features.graph.for_cpu:
        rows, columns = (
            sliding_window_view(np.arange(size), _FRAMED)[::WINDOW] for size in around.shape[:2]
        )
        places = np.arange(_FRAMED)[:, None] * around.shape[1] + columns[:, None]
        lines = around.take(rows, 0).reshape(len(rows), -1, channels)
        frames = lines.take(places.reshape(len(columns), -1)[:, ~_INSIDE], 1)
        return frames.reshape(-1, *frames.shape[2:])
    parts = [
        around[top : top - _FRAMED + 1 or None : WINDOW, left : left - _FRAMED + 1 or None : WINDOW]
        for top, left in np.argwhere(~_INSIDE.reshape(_FRAMED, _FRAMED)).tolist()
    ]
    return concatenate(parts, 2).reshape(-1, len(parts), channels)


class Neighbours(NamedTuple):
    """Tokens, with what a 3×3 layer sees around them."""

    tokens: Tensor
    frames: Tensor | None = None
    """Of windows. A map has zeros around it."""
    has_margin: bool = False
    """Whether the map's outermost tokens are only there to be seen."""

    def filtered(
        self, kernel: Value, bias: Array | None = None, product: Callable[..., Tensor] = dense
    ) -> Tensor:
        """Through a kernel of (outputs, 3, 3, channels)."""
        tokens = self.tokens
        if tokens.graph.for_cpu:
            return product(self.patches(), kernel.reshape(kernel.shape[0], -1), bias)
        kernel = kernel.transpose(0, 3, 1, 2)
        if self.frames is None:
            return as_map(convolve(as_planes(tokens), kernel, bias, padding=1 - self.has_margin))
        placing = np.eye(len(_INSIDE))[_places_in_frame()]
        framed = placing @ concatenate([tokens, self.frames], 1)
        planes = framed.transpose(0, 2, 1).reshape(-1, tokens.shape[2], _FRAMED, _FRAMED)
        result = convolve(planes, kernel, bias)
        return result.reshape(-1, kernel.shape[0], WINDOW**2).transpose(0, 2, 1)

    def patches(self) -> Tensor:
        """Each token's 3×3 side by side."""
        around, places = self._around()
        return self._gathered(around, _squares(places, 3), reach=2)

    def halfway_filtered(self, kernel: Array, product: Callable[..., Tensor]) -> Tensor:
        """Of tokens `by_quarter`, through a kernel of (outputs, 8, 8, colours) on their pixels.

        That is 2×2 tokens of a grid that is moved by half a token, so under half of the 3×3.
        """
        around, places = self._around()
        quarters = np.kron(4 * places, np.ones((2, 2), int))
        quarters += np.tile([[0, 1], [2, 3]], places.shape)
        corners = sliding_window_view(quarters[1:-1, 1:-1], (2, 2))[::2, ::2]
        if self.frames is None:
            corners = corners[:1]
        moved = self._gathered(around, corners.reshape(-1, 4), reach=1, parts=4)
        side = corners.shape[1]
        taps = _squares(np.arange(max(len(corners), 2) * side).reshape(-1, side), 2)
        matrix = kernel.reshape(len(kernel), *[2] * 6, -1).transpose(0, 1, 4, 2, 5, 3, 6, 7)
        return product(self._gathered(moved, taps, reach=1), matrix.reshape(len(kernel), -1))

    def _around(self) -> tuple[Tensor, Array]:
        """The tokens with those around them, and the places of three rows, or of one window."""
        if self.frames is not None:
            places = _places_in_frame().reshape(_FRAMED, _FRAMED)
            return concatenate([self.tokens, self.frames], 1), places
        around = self.tokens if self.has_margin else padded(self.tokens, 1, 1, 1, 1)
        return around, np.arange(3 * around.shape[1]).reshape(3, -1)

    def _gathered(self, around: Tensor, taps: Array, reach: int, parts: int = 1) -> Tensor:
        """The `taps` of each row or window, which count equal `parts` of tokens from its start.

        In a map they `reach` so many rows down.
        """
        graph, count = around.graph, around.shape[0] - reach * (self.frames is None)
        # As a sum, the places of all rows take no room in the file.
        starts = np.arange(count).reshape(-1, 1, 1) * around.shape[1] * parts
        terms = [graph.constant(each, np.int32) for each in (starts, taps)]
        every = graph.node("Add", terms, (count, *taps.shape), np.int32)
        pieces = around.reshape(-1, around.shape[2] // parts)
        return pieces.take(every, 0).reshape(count, len(taps), -1)


def _squares(places: Array, side: int) -> Array:
    return sliding_window_view(places, (side, side)).reshape(-1, side * side)


def by_quarter(colors: int) -> Array:
    """A token's channels, in the order in which each 2×2 quarter of its pixels lies together."""
    return np.arange(TOKEN**2 * colors).reshape(2, 2, 2, 2, -1).swapaxes(1, 2).ravel()


def _places_in_frame() -> Array:
    """For each place in a framed window, its number among the window's tokens and the frame's."""
    return np.argsort(np.argsort(~_INSIDE, kind="stable"))


def on_tokens(kernel: Value) -> Value:
    """A filter of (outputs, side, side, colours) on a token's pixels, as a 3×3 one on tokens."""
    outputs, side, _, colors = kernel.shape
    margin = (3 * TOKEN - side) // 2
    placing = np.eye(3 * TOKEN)[:, margin : margin + side]
    wide = placing @ kernel.transpose(0, 3, 1, 2) @ placing.T
    by_token = wide.reshape(outputs, colors, 3, TOKEN, 3, TOKEN).transpose(0, 2, 4, 3, 5, 1)
    return by_token.reshape(outputs, 3, 3, -1)
