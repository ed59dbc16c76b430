"""A DNG's ProfileGainTableMap and ProfileGainTableMap2, which hold a camera's own local tone."""

import struct

import numpy as np

from isp_sdk.core.capture import Tag
from isp_sdk.core.errors import damaged
from isp_sdk.core.framing import Shape
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.tone_gains import GainTable
from isp_sdk.io.tiff_reader import UNDEFINED, Directory
from isp_sdk.io.tiff_tags import T

_HEADER = "2I4dI5f"  # nodes, spacing, origin, levels, weights
_EXTENSION = "I3f"  # of the second tag: data type, gamma, the gains of code 0 and of the last code
_DATA_TYPES, _FLOAT32 = ("u1", "u2", "f2", "f4"), 3
_LARGEST_GAIN, _GAMMAS = 4096, (0.125, 8)


def read_gain_table(main: Directory, image: Directory, shape: Shape) -> GainTable | None:
    """`shape` is ActiveArea's. The second tag supersedes the first."""
    for tag in (T.ProfileGainTableMap2, T.ProfileGainTableMap):
        for directory in (main, image):
            if tag in directory:
                return _parsed(tag, directory.data(tag), directory.file.order, shape)
    return None


def _parsed(tag: T, data: bytes, order: str, shape: Shape) -> GainTable:
    is_extended = tag is T.ProfileGainTableMap2
    header = struct.Struct(order + _HEADER + _EXTENSION * is_extended)
    if len(data) < header.size:
        raise damaged(f"its {tag.name} is cut short")
    values = header.unpack_from(data) + (() if is_extended else (_FLOAT32, 1, 0, 0))
    counts, (spacing, origin) = (*values[:2], values[6]), np.reshape(values[2:6], (2, 2))
    weights, (data_type, gamma, least, most) = values[7:12], values[12:]
    if data_type >= len(_DATA_TYPES):
        raise damaged(f"its {tag.name} has the unknown data type {data_type}")
    kind, count = np.dtype(order + _DATA_TYPES[data_type]), counts[0] * counts[1] * counts[2]
    if not 0 < count * kind.itemsize <= len(data) - header.size:
        raise damaged(f"its {tag.name} does not hold the {count:,} gains that it claims")
    with np.errstate(all="ignore"):
        gains = np.frombuffer(data, kind, count, header.size).astype(np.float32).reshape(counts)
        if kind.kind == "u":
            gains = least + gains * ((most - least) / np.iinfo(kind).max)
        is_single = np.equal(counts[:2], 1)  # along such an axis, spacing and origin mean nothing
        spacing, origin = np.where(is_single, [[1], [0]], [spacing, origin]) * shape
        is_sound = np.isfinite([*spacing, *origin, *weights]).all() and spacing.min() > 1e-6
    is_sound &= _GAMMAS[0] <= gamma <= _GAMMAS[1] and max(map(abs, weights)) <= _LARGEST_GAIN
    if not (is_sound and 0 <= gains.min() <= gains.max() <= _LARGEST_GAIN):
        raise damaged(f"its {tag.name} is out of range")
    return GainTable(gains, tuple(origin - 0.5), tuple(spacing), weights, gamma)


def gain_table_tags(metadata: Metadata, shape: Shape) -> dict[int, Tag]:
    """For samples of this shape, wherever they lay in the captured frame."""
    if not (table := metadata.gain_table):
        return {}
    placement = metadata.placement
    spacing = np.divide(table.spacing, placement.scale) / shape
    origin = [(placement.own(table.origin[axis], axis) + 0.5) / shape[axis] for axis in (0, 1)]
    rows, columns, levels = table.gains.shape
    data = struct.pack("<" + _HEADER, rows, columns, *spacing, *origin, levels, *table.weights)
    tag = T.ProfileGainTableMap if table.gamma == 1 else T.ProfileGainTableMap2
    if tag is T.ProfileGainTableMap2:
        data += struct.pack("<" + _EXTENSION, _FLOAT32, table.gamma, 1, 1)
    return {tag: Tag(UNDEFINED, data + table.gains.astype("<f4").tobytes())}
