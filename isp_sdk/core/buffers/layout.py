"""What a headerless dump can't say about itself."""

import re
from dataclasses import dataclass
from typing import Any

from isp_sdk.core.arguments import check_type, whole_number, wrong_argument
from isp_sdk.core.buffers.format_names import CONTAINER_BITS as CONTAINER_BITS
from isp_sdk.core.buffers.format_names import parse_format
from isp_sdk.core.errors import ConfigError, suggest

GROUPS = {
    "u8": (1, 1), "u16": (1, 2), "u16be": (1, 2), "u32": (1, 4), "u32be": (1, 4),
    "raw10": (4, 5), "raw12": (2, 3), "raw14": (4, 7), "pisp_comp1": (8, 8),
    "lsb10": (4, 5), "lsb12": (2, 3), "lsb14": (4, 7), "gige10": (2, 3), "gige12": (2, 3),
}  # fmt: skip
"""The pixels that each format stores together, and the bytes that they take."""
OF_ANY_DEPTH = (None, "u16", "u16be", "u32", "u32be")
"""The formats that don't tell a sample's depth."""
_ALIGNMENTS = ("low", "high", "high14")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How samples lie in a headerless dump or a camera's buffer.

    >>> layout = Layout(size=(1920, 1080), format="RG10")
    >>> layout.format, layout.bits, layout.pattern, layout.row_bytes
    ('u16', 10, 'rggb', 3840)
    """

    size: tuple[int, int] | None = None
    """(width, height)"""
    format: str | None = None
    """`u8`, `u16`, `u16be`, `u32`, `u32be`, CSI-2's `raw10`, `raw12` and `raw14`, `pisp_comp1`,
    or GenICam's `lsb10`, `lsb12`, `lsb14`, `gige10` and `gige12`.

    Other systems' names become one of these, and may fill `bits` and `pattern`.
    """
    bits: int | None = None
    """That a sample uses. Needed for the words of 16 and 32 bits."""
    align: str | None = None
    """Whether they are the word's `low` or `high` bits, or `high14`: the top of its lower 14.

    By default the values tell.
    """
    stride: int | None = None
    """Bytes from one row to the next."""
    offset: int | None = None
    """Bytes before the first frame."""
    frame: int | None = None
    """Which of several, from 0."""
    pattern: str | None = None
    """What the format's name implies. Like a file's tag, it yields to `cfa` and to a profile."""

    def __post_init__(self) -> None:
        for name, value in self._normalised().items():
            object.__setattr__(self, name, value)
        if self.size and min(self.size) < 1:
            raise ConfigError("--size needs a width and a height of at least 1.")
        if min(self.offset or 0, self.frame or 0) < 0:
            raise ConfigError("--offset and --frame can't be negative.")
        room = CONTAINER_BITS.get(self.format or "", 32)
        if self.bits is not None and not 1 <= self.bits <= room:
            raise ConfigError(
                f"--bits must be between 1 and {room} for {self.format or 'any format'}."
            )
        if self.size and self.format and self.stride is not None and self.stride < self.row_bytes:
            raise ConfigError(
                f"a row of {self.size[0]} {self.format} samples takes {self.row_bytes} bytes, "
                f"more than --stride {self.stride}. The stride is in bytes, not pixels."
            )

    def _normalised(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("bits", "stride", "offset", "frame")}
        values: dict[str, Any] = {
            name: whole_number(name, count) for name, count in counts.items() if count is not None
        }
        for name in ("format", "align", "pattern"):
            check_type(name, getattr(self, name), str | None, "its name as text")
        if self.size is not None:
            values["size"] = _size(self.size)
        if self.align is not None:
            values["align"] = self.align.lower()
            if values["align"] not in _ALIGNMENTS:
                remedy = suggest(self.align, _ALIGNMENTS)
                raise ConfigError(f"--align can't be '{self.align}'. {remedy}")
        if self.format is not None:
            # libcamera prints a stream as 4608x2592-SBGGR10_CSI2P.
            if stream := re.fullmatch(r"\s*(\d+x\d+)-(.+)", self.format):
                values.setdefault("size", parse_size(stream[1]))
            named = parse_format(stream[2] if stream else self.format)
            values |= {"format": named.format, "pattern": named.pattern or self.pattern}
            values.setdefault("bits", named.bits)
        return values

    @property
    def row_bytes(self) -> int:
        """Without padding. Packed rows hold whole groups of pixels."""
        if not (self.size and self.format):
            return 0
        pixels, size = GROUPS[self.format]
        return -(-self.size[0] // pixels) * size


def _size(given: Any) -> tuple[int, int]:
    if isinstance(given, str):
        return parse_size(given)
    try:
        width, height = given
    except (TypeError, ValueError) as error:
        raise wrong_argument("size", given, "(width, height)") from error
    return whole_number("size", width), whole_number("size", height)


def parse_size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*[xX×*,]\s*(\d{1,9})\s*", text)):
        raise ConfigError(f"--size can't be '{text}'. Write the width, then the height: 1920x1080.")
    return int(found[1]), int(found[2])
