"""Extends a mosaic past its edges without breaking the pattern."""

import numpy as np
from numpy.typing import NDArray

from isp_sdk.cfa import CFA

Floats = NDArray[np.float32]
Margins = tuple[tuple[int, int], tuple[int, int]]
"""(above, below), (left, right)"""


def extend(mosaic: Floats, cfa: CFA, period: tuple[int, int], margins: Margins) -> Floats:
    """Repeats the outermost whole period on each side."""
    shape = mosaic.shape
    if shape[0] < period[0] or shape[1] < period[1]:
        mosaic = _complete_period(mosaic, cfa, period)
    rows, columns = (
        _sources(np.arange(-before, size + after), have, step)
        for size, have, step, (before, after) in zip(
            shape, mosaic.shape, period, margins, strict=True
        )
    )
    out = np.empty((len(rows), len(columns)), np.float32)
    (top, _), (left, _) = margins
    inner_rows, inner_columns = slice(top, top + shape[0]), slice(left, left + shape[1])
    out[inner_rows, inner_columns] = mosaic[: shape[0], : shape[1]]
    for edge in (slice(0, top), slice(inner_rows.stop, None)):
        out[edge] = mosaic[np.ix_(rows[edge], columns)]
    for edge in (slice(0, left), slice(inner_columns.stop, None)):
        out[:, edge] = mosaic[np.ix_(rows, columns[edge])]
    return out


def _sources(positions: NDArray[np.intp], size: int, period: int) -> NDArray[np.intp]:
    beyond = size - period + (positions - size) % period
    return np.where(
        positions < 0, positions % period, np.where(positions < size, positions, beyond)
    )


def _complete_period(mosaic: Floats, cfa: CFA, period: tuple[int, int]) -> Floats:
    """For a frame thinner than its pattern: absent sites take their colour's local mean."""
    height, width = (size + -size % step for size, step in zip(mosaic.shape, period, strict=True))
    values, known = np.zeros((height, width), np.float32), np.zeros((height, width), np.bool_)
    present = np.s_[: mosaic.shape[0], : mosaic.shape[1]]
    values[present], known[present] = mosaic, ~cfa.holes(*mosaic.shape)
    colours = cfa.colours(height, width)
    rows, columns = np.indices((height, width))
    blocks = rows // period[0] * (width // period[1]) + columns // period[1]
    estimate = np.zeros((height, width))
    # From the vaguest estimate to the most local, each taking over where it has samples.
    for groups in (np.zeros_like(blocks), colours.astype(np.intp), blocks * 3 + colours):
        sums, counts = (
            np.bincount(groups.ravel(), w.ravel())[groups] for w in (values * known, known)
        )
        np.divide(sums, counts, out=estimate, where=counts > 0)
    return np.where(known, values, estimate).astype(np.float32)
