"""Ultra HDR: a plain JPEG, followed by a grey one that says how much brighter each pixel can be.

The gain map is described twice, in XMP for Android and in ISO 21496-1 for newer readers. CIPA's
Multi-Picture Format and Google's container XMP both say where it lies.
"""

import math
import struct
from dataclasses import replace
from itertools import takewhile
from typing import BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray

from isp_sdk.core.capture import Exif, Tag
from isp_sdk.core.errors import OutputError
from isp_sdk.core.frame import Frame
from isp_sdk.core.geometry import upright
from isp_sdk.core.tone_gains import HdrBoost
from isp_sdk.io.jpeg import segments_of
from isp_sdk.io.tiff_reader import LONG, UNDEFINED
from isp_sdk.io.tiff_writer import encode_directories, field

MOST_STOPS = math.log2(10000 / 203)
"""From the plain picture's white to the brightest that an HDR signal holds, both in cd/m²."""

_LEAST_STOPS = 0.1  # the format needs a range, even for a picture that uses none
_OFFSET = 1 / 4096  # small, or a boost would raise the blacks beside a highlight
_DENOMINATOR = 2**20
_APP0, _APP1, _APP2, _LAST_APP = 0xE0, 0xE1, 0xE2, 0xEF
_ISO = b"urn:iso:std:iso:ts:21496:-1\0" + bytes(4)  # with the reader's and the writer's version
_IN_BASE_COLOR_SPACE = 0x40
_MPF_VERSION, _MPF_COUNT, _MPF_ENTRIES, _PRIMARY_PICTURE = 0xB000, 0xB001, 0xB002, 0x030000
_XMP = (
    "http://ns.adobe.com/xap/1.0/\0"
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about=""'
    ' xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"{}'
    "</rdf:RDF></x:xmpmeta>"
)
_CONTAINER = (
    ' xmlns:Container="http://ns.google.com/photos/1.0/container/"'
    ' xmlns:Item="http://ns.google.com/photos/1.0/container/item/"><Container:Directory><rdf:Seq>'
    '<rdf:li rdf:parseType="Resource">'
    '<Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li>'
    '<rdf:li rdf:parseType="Resource">'
    '<Container:Item Item:Semantic="GainMap" Item:Mime="image/jpeg" Item:Length="{}"/></rdf:li>'
    "</rdf:Seq></Container:Directory></rdf:Description>"
)


def write_ultra_hdr(stream: BinaryIO, plain: bytes, frame: Frame, quality: int) -> None:
    """`plain` is the frame's own JPEG."""
    assert frame.metadata.hdr_boost
    stops = _fitted(frame.metadata.hdr_boost, frame)
    top = max(float(stops.max()), _LEAST_STOPS)
    codes = cv2.convertScaleAbs(stops, alpha=255 / top)
    codes = np.ascontiguousarray(upright(codes, frame.metadata.orientation), np.uint8)
    # A range that no display has is squeezed, as a display with less headroom squeezes it again.
    gain_map = _gain_map(codes, min(top, MOST_STOPS), quality)

    head, tail = _split(plain)
    head += _segment(_APP1, _XMP.format(_CONTAINER.format(len(gain_map))).encode())
    head += _segment(_APP2, _ISO)
    size = len(head) + len(_index(0, 0, 0)) + len(tail)
    # Offsets count from the index's own byte order mark, after its marker, length and name.
    stream.writelines([head, _index(size, len(gain_map), size - len(head) - 8), tail, gain_map])


def _fitted(boost: HdrBoost, frame: Frame) -> NDArray[np.float32]:
    """On the frame's own pixels, which may have been cut, resized or stretched since `tone`."""
    metadata, shape = frame.metadata, frame.samples.shape[:2]
    if boost.placement.exact and not metadata.placement.exact:
        raise OutputError("a stage after tone has moved its pixels. Put it earlier, or omit --hdr.")
    spans = []
    for axis, size in enumerate(shape):
        edges = boost.placement.own(metadata.placement.captured([-0.5, size - 0.5], axis), axis)
        start, stop = np.rint(edges + 0.5).astype(int).clip(0)
        spans.append(slice(start, max(stop, start + 1)))
    stops = boost.stops[*spans].astype(np.float32)
    shown = replace(metadata, crop=None).framing(shape).stretched_shape
    if stops.shape == shown:
        return stops
    return np.asarray(cv2.resize(stops, shown[::-1], interpolation=cv2.INTER_AREA))


def _gain_map(codes: NDArray[np.uint8], stops: float, quality: int) -> bytes:
    """At full size: the boost can step by stops at a window's edge, and would glow if blurred."""
    values = {  # in the order of ISO 21496-1
        "HDRCapacityMin": 0,
        "HDRCapacityMax": stops,
        "GainMapMin": 0,
        "GainMapMax": stops,
        "Gamma": 1,
        "OffsetSDR": _OFFSET,
        "OffsetHDR": _OFFSET,
    }
    xmp = "".join(f' hdrgm:{name}="{value:.7f}"' for name, value in values.items())
    xmp += ' hdrgm:BaseRenditionIsHDR="False"/>'
    fractions = (struct.pack(">II", round(v * _DENOMINATOR), _DENOMINATOR) for v in values.values())
    iso = _ISO + bytes([_IN_BASE_COLOR_SPACE]) + b"".join(fractions)
    head, tail = _split(
        cv2.imencode(".jpg", codes, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
    )
    return head + _segment(_APP1, _XMP.format(xmp).encode()) + _segment(_APP2, iso) + tail


def _index(plain_size: int, map_size: int, map_offset: int) -> bytes:
    pictures = (_PRIMARY_PICTURE, plain_size, 0), (0, map_size, map_offset)
    tags = {
        _MPF_VERSION: Tag(UNDEFINED, b"0100"),
        _MPF_COUNT: field(LONG, len(pictures)),
        _MPF_ENTRIES: Tag(UNDEFINED, b"".join(struct.pack("<3I4x", *each) for each in pictures)),
    }
    return _segment(_APP2, b"MPF\0" + encode_directories(Exif(tags)))


def _split(picture: bytes) -> tuple[bytes, bytes]:
    """After its application segments."""
    own = takewhile(lambda segment: _APP0 <= segment[1] <= _LAST_APP, segments_of(picture))
    end = 2 + sum(map(len, own))
    return picture[:end], picture[end:]


def _segment(marker: int, data: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data
