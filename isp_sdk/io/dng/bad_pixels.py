"""Stores a frame's bad pixels.

FixBadPixelsList is defined for 16-bit Bayer mosaics alone: other readers would repair a quad's
pixel from the wrong colours, and Adobe's refuses it on RGB. For those the same opcode goes into
DNGPrivateData, behind a name and a version, where only we look.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.capture import Tag
from isp_sdk.core.cfa import FAMILIES
from isp_sdk.core.errors import InputError
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.opcodes import encode_bad_pixels, encode_list
from isp_sdk.io.tiff_reader import BYTE, UNDEFINED, Directory
from isp_sdk.io.tiff_tags import T

_NAME = b"isp-sdk bad pixels "
_HEADER = _NAME + b"1\0"


def bad_pixel_tags(metadata: Metadata, codes: NDArray[Any]) -> dict[int, Tag]:
    if metadata.defects is None:
        return {}
    phase = metadata.cfa and metadata.cfa.phase_in(FAMILIES["bayer"])
    row, column = phase or (0, 0)
    listing = encode_list([encode_bad_pixels(metadata.defects, bayer_phase=2 * row + column)])
    if phase and codes.dtype == np.uint16:
        return {T.OpcodeList1: Tag(UNDEFINED, listing)}
    return {T.DNGPrivateData: Tag(BYTE, _HEADER + listing)}


def private_bad_pixels(main: Directory) -> bytes:
    """An opcode list; empty if the private data is another program's."""
    if main.opening(T.DNGPrivateData, len(_NAME)) != _NAME:
        return b""
    data = main.data(T.DNGPrivateData)
    if not data.startswith(_HEADER):
        raise InputError("its bad pixels are stored in a newer version. Upgrade isp-sdk.")
    return data.removeprefix(_HEADER)
