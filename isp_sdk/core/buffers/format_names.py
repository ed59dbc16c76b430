"""The names that V4L2, libcamera, Android and GenICam give to raw formats."""

import re
from typing import NamedTuple

from isp_sdk.core.errors import ConfigError, suggest

CONTAINER_BITS = {
    "u8": 8, "u16": 16, "u16be": 16, "raw10": 10, "raw12": 12, "raw14": 14, "pisp_comp1": 16,
    "lsb10": 10, "lsb12": 12, "lsb14": 14, "gige10": 10, "gige12": 12, "u32": 32, "u32be": 32,
}  # fmt: skip


class NamedFormat(NamedTuple):
    """One of our formats, with the depth and the pattern that its other name implies."""

    format: str
    bits: int | None = None
    pattern: str | None = None


_PATTERNS = ("rggb", "grbg", "gbrg", "bggr", "mono")
# From videodev2.h, in the order of _PATTERNS. Letter case is all that tells some apart.
_FOURCC_ROWS = {
    ("u8", None): "RGGB GRBG GBRG BA81 GREY",
    ("u16", 10): "RG10 BA10 GB10 BG10 Y10",
    ("u16", 12): "RG12 BA12 GB12 BG12 Y12",
    ("u16", 14): "RG14 GR14 GB14 BG14 Y14",
    ("u16", 16): "RG16 GR16 GB16 BYR2 Y16",
    ("raw10", None): "pRAA pgAA pGAA pBAA Y10P",
    ("raw12", None): "pRCC pgCC pGCC pBCC Y12P",
    ("raw14", None): "pREE pgEE pGEE pBEE Y14P",
    ("pisp_comp1", None): "PC1R PC1G PC1g PC1B PC1M",
}
_FOURCCS = {
    code: NamedFormat(*kind, pattern)
    for kind, codes in _FOURCC_ROWS.items()
    for code, pattern in zip(codes.split(), _PATTERNS, strict=True)
}
_PREFIX = r"^(.*(\.|::)|v4l2_pix_fmt_|media_bus_fmt_|aimage_format_|hal_pixel_format_)"
# Each camera maker's library has a prefix of its own, and some put underscores between the parts.
_GENICAM = re.compile(r".*(?:bayer(rg|gr|gb|bg)|mono)(\d+(?:p|packed)?)")
_GENICAM_STORAGE = {
    "8": ("u8", None),
    **{f"{bits}": ("u16", bits) for bits in (10, 12, 14, 16)},
    **{f"{bits}p": (f"lsb{bits}", None) for bits in (10, 12, 14)},
    **{f"{bits}packed": (f"gige{bits}", None) for bits in (10, 12)},
}


def _spelt_out_names() -> dict[str, NamedFormat]:
    names = {name: NamedFormat(name) for name in CONTAINER_BITS} | {
        "raw8": NamedFormat("u8"),
        # Android's words hold as many bits as the camera's white level says.
        "raw16": NamedFormat("u16"),
        "raw_sensor": NamedFormat("u16"),
        "y8": NamedFormat("u8", None, "mono"),
        "y16_be": NamedFormat("u16be", 16, "mono"),
    }
    for pattern in _PATTERNS:
        stem = "r" if pattern == "mono" else f"s{pattern}"
        names[f"{stem}8"] = NamedFormat("u8", None, pattern)
        for bits in (10, 12, 14, 16):
            names[f"{stem}{bits}"] = NamedFormat("u16", bits, pattern)
        for bits in (10, 12, 14):
            packed = NamedFormat(f"raw{bits}", None, pattern)
            names[f"{stem}{bits}p"] = names[f"{stem}{bits}_csi2p"] = packed
        compressed = NamedFormat("pisp_comp1", None, pattern)
        names[f"pisp_comp1_{pattern}"] = names[f"{pattern}_pisp_comp1"] = compressed
    return names


_NAMES = _spelt_out_names()


def parse_format(text: str) -> NamedFormat:
    """A name as it is pasted: with its constant's prefix, its quotes, or a description after it.

    >>> parse_format("'RG10' (10-bit Bayer RGRG/GBGB)")
    NamedFormat(format='u16', bits=10, pattern='rggb')
    >>> parse_format("formats::SBGGR12_CSI2P")
    NamedFormat(format='raw12', bits=None, pattern='bggr')
    >>> parse_format("PixelFormat_BayerGB12Packed")
    NamedFormat(format='gige12', bits=None, pattern='gbrg')
    """
    bare = re.sub(r"[\s'\"\u2018\u2019]", "", re.split(r"[(/]", text)[0]).replace("-", "_")
    bare = re.sub(_PREFIX, "", bare, flags=re.IGNORECASE)
    name = bare.lower().removesuffix("le")
    if known := _FOURCCS.get(bare) or _NAMES.get(name) or _genicam_format(name):
        return known
    alike = [code for code in _FOURCCS if code.lower() == name]
    if len(alike) == 1:
        return _FOURCCS[alike[0]]
    if alike:
        choices = " or ".join(f"{code} ({_FOURCCS[code].pattern})" for code in alike)
        remedy = f"Its letter case tells the pattern: give {choices}."
    elif bus := re.fullmatch(r"(s[rgb]{4}|y)(\d+)_1x\d+", name):
        remedy = (
            "That is a media bus code, which does not say how samples lie in memory. Give the "
            f"pixel format: {bus[1].upper()}{bus[2]}, with a P after it if the rows are packed."
        )
    elif re.fullmatch(r"(raw|u)1\d\w*", name):
        remedy = suggest(name, CONTAINER_BITS)
    else:
        # The nearest spelling is no help: it is often another packing, which reads as garbage.
        remedy = (
            f"Choose from {', '.join(CONTAINER_BITS)}, or give V4L2's, libcamera's, Android's or "
            "GenICam's name for one, such as RG10, SRGGB10_CSI2P, RAW_SENSOR or BayerRG12p."
        )
    raise ConfigError(f"--format can't be '{text}'. {remedy}")


def _genicam_format(name: str) -> NamedFormat | None:
    """Its Bayer patterns are named by their first two pixels."""
    parts = _GENICAM.fullmatch(name.replace("_", ""))
    if not parts or parts[2] not in _GENICAM_STORAGE:
        return None
    pattern = next(one for one in _PATTERNS if one.startswith(parts[1] or "mono"))
    return NamedFormat(*_GENICAM_STORAGE[parts[2]], pattern)
