"""What a headerless dump can't say about itself."""

import re
from dataclasses import dataclass

from isp_sdk.errors import ConfigError, suggest

CONTAINER_BITS = {"u8": 8, "u16": 16, "u16be": 16, "raw10": 10, "raw12": 12, "raw14": 14}
PIXELS_A_GROUP = {"raw10": 4, "raw12": 2, "raw14": 4}


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How samples lie in a headerless dump. An `.npy` file takes `bits`, `align` and `frame`."""

    size: tuple[int, int] | None = None
    """(width, height)"""
    format: str | None = None
    """`u8`, `u16`, `u16be`, or CSI-2's `raw10`, `raw12` and `raw14`."""
    bits: int | None = None
    """That a sample uses. Needed for the 16-bit formats."""
    align: str | None = None
    """Whether they are the word's `low` or `high` bits. By default the values tell."""
    stride: int | None = None
    """Bytes from one row to the next."""
    offset: int | None = None
    """Bytes before the first frame."""
    frame: int | None = None
    """Which of several, from 0."""

    def __post_init__(self) -> None:
        for name, choices in (("format", CONTAINER_BITS), ("align", ("low", "high"))):
            if (value := getattr(self, name)) is not None:
                word = value.lower().removesuffix("le")
                if word not in choices:
                    raise ConfigError(f"--{name} can't be '{value}'. {suggest(value, choices)}")
                object.__setattr__(self, name, word)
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

    @property
    def row_bytes(self) -> int:
        """Without padding. CSI-2 rows hold whole groups of pixels."""
        if not (self.size and self.format):
            return 0
        width = self.size[0] + -self.size[0] % PIXELS_A_GROUP.get(self.format, 1)
        return width * CONTAINER_BITS[self.format] // 8


def parse_size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*[xX×*,]\s*(\d{1,9})\s*", text)):
        raise ConfigError(f"--size can't be '{text}'. Write the width, then the height: 1920x1080.")
    return int(found[1]), int(found[2])
