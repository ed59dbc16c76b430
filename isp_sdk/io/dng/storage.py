"""Puts the stored image together from its strips or tiles."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.errors import InputError, damaged
from isp_sdk.core.geometry import check_size
from isp_sdk.io.dng.codecs import JPEG_XL, UNCOMPRESSED, Codec
from isp_sdk.io.tiff_reader import Directory
from isp_sdk.io.tiff_tags import FLOAT_SAMPLES, T

_ORDINARY_TILE = 4096 * 4096


def read_samples(image: Directory) -> NDArray[Any]:
    """(rows, columns, planes), masked borders included."""
    height, width = image.integer(T.ImageLength), image.integer(T.ImageWidth)
    check_size(height, width)
    planes, codec = image.integer(T.SamplesPerPixel, 1), _codec(image)
    if planes not in (1, 3, 4):
        raise InputError(
            f"it has {planes} samples a pixel. Only mosaics, RGB and monochrome are read."
        )
    together = planes if image.integer(T.PlanarConfiguration, 1) == 1 else 1

    tiled = T.TileOffsets in image
    if tiled:
        rows, columns = image.integer(T.TileLength), image.integer(T.TileWidth)
    else:
        rows, columns = min(image.integer(T.RowsPerStrip, height) or height, height), width
    if min(rows, columns) < 1 or rows * columns > max(4 * height * width, _ORDINARY_TILE):
        raise damaged(f"tiles of {columns}×{rows} don't suit a picture of {width}×{height}")
    starts = range(0, planes, together), range(0, height, rows), range(0, width, columns)
    count = len(starts[0]) * len(starts[1]) * len(starts[2])
    offsets = image.integers(T.TileOffsets if tiled else T.StripOffsets, count)
    sizes = image.integers(T.TileByteCounts if tiled else T.StripByteCounts, count)
    if not (offsets and sizes):
        raise damaged("it does not say where its pixels are")
    if codec.compression == UNCOMPRESSED:
        # Some writers state a whole strip's size for the short last one.
        heights = (rows if tiled else min(rows, height - top) for _, top, _ in product(*starts))
        sizes = [
            min(size, codec.stored_size((n, columns, together)))
            for size, n in zip(sizes, heights, strict=True)
        ]
    for offset, size in zip(offsets, sizes, strict=True):
        image.file.check_range(offset, size)
    if codec.compression == UNCOMPRESSED and sum(sizes) < codec.stored_size(
        (height, width, planes)
    ):
        raise damaged(f"it holds too few bytes for {width}×{height} pixels")

    samples = np.empty((height, width, planes), codec.dtype)
    block = image.integers(T.SubTileBlockSize, 2) or [1, 1]
    for (plane, top, left), offset, size in zip(product(*starts), offsets, sizes, strict=True):
        target = samples[top : top + rows, left : left + columns, plane : plane + together]
        shape, needed = (rows, columns, together), len(target)
        if codec.compression == JPEG_XL and not tiled:
            shape = target.shape
        segment = codec.decode(
            image.file.read(offset, size), shape, needed + -needed % max(block[0], 1)
        )
        target[:] = _from_blocks(segment, *block)[: len(target), : target.shape[1]]
    for axis, code in enumerate((T.RowInterleaveFactor, T.ColumnInterleaveFactor)):
        samples = _deinterleave(samples, axis, image.integer(code, 1))
    return samples


def _codec(image: Directory) -> Codec:
    sample_format = image.integer(T.SampleFormat, 1)
    if sample_format not in (1, FLOAT_SAMPLES) or len(set(image.integers(T.BitsPerSample))) > 1:
        raise InputError(
            "its samples are signed or of mixed depth, which DNG forbids. Convert it again."
        )
    return Codec(
        compression=image.integer(T.Compression, UNCOMPRESSED),
        predictor=image.integer(T.Predictor, 1),
        bits=image.integer(T.BitsPerSample),
        floating=sample_format == FLOAT_SAMPLES,
        order=image.file.order,
        jpeg_tables=image.data(T.JPEGTables),
        white_code=_white_code(image),
    )


def _white_code(image: Directory) -> float:
    """WhiteLevel applies after a LinearizationTable, so with one, its top entry says."""
    if (table := image.numbers(T.LinearizationTable)).size:
        return float(table.argmax())
    white = image.numbers(T.WhiteLevel)
    return float(white.max()) if white.size else 2.0 ** min(image.integer(T.BitsPerSample), 32) - 1


def _from_blocks(segment: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    height, width, planes = segment.shape
    if min(rows, columns) < 1 or height % rows or width % columns:
        raise damaged("its SubTileBlockSize does not divide its tiles")
    blocks = segment.reshape(height // rows, width // columns, rows, columns, planes)
    return blocks.swapaxes(1, 2).reshape(segment.shape)


def _deinterleave(samples: NDArray[Any], axis: int, factor: int) -> NDArray[Any]:
    """Lines 0, n, 2n and so on are stored first, then lines 1, n + 1…"""
    if factor <= 1:
        return samples
    stored_lines = np.argsort(np.arange(samples.shape[axis]) % factor, kind="stable")
    return samples.take(np.argsort(stored_lines), axis)
