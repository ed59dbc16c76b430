"""The bit depth that a JPEG XL stream states (ISO/IEC 18181), which imagecodecs does not tell."""

import struct

_CODESTREAM = b"\xff\x0a"
_HEADER_BYTES = 32
_CODESTREAM_BOXES = {b"jxlc": 0, b"jxlp": 4}  # and the bytes that come before the stream in each


class _Bits:
    """Reads fields in turn, lowest bit first."""

    def __init__(self, data: bytes) -> None:
        self._left = int.from_bytes(data, "little")

    def take(self, count: int) -> int:
        self._left, value = divmod(self._left, 1 << count)
        return value

    def skip_size(self) -> None:
        small = self.take(1)
        self.take(5 if small else (9, 13, 18, 30)[self.take(2)])
        if self.take(3) == 0:  # no standard aspect ratio, so the width follows
            self.take(5 if small else (9, 13, 18, 30)[self.take(2)])


def stated_bits(data: bytes) -> int | None:
    """Of a stream or a container that decodes. None for floats, animations and previews.

    >>> stated_bits(bytes.fromhex("ff0a4f5040"))
    10
    """
    start = 0
    while not data.startswith(_CODESTREAM, start):
        size, kind = struct.unpack_from(">I4s", data, start)
        header = 16 if size == 1 else 8
        if kind in _CODESTREAM_BOXES:
            start += header + _CODESTREAM_BOXES[kind]
            break
        start += max(struct.unpack_from(">Q", data, start + 8)[0] if size == 1 else size, header)
    bits = _Bits(data[start + len(_CODESTREAM) : start + _HEADER_BYTES])
    bits.skip_size()
    if bits.take(1):  # all defaults
        return 8
    if bits.take(1):  # extra fields
        bits.take(3)  # orientation
        if bits.take(1):  # an intrinsic size
            bits.skip_size()
        if bits.take(2):  # a preview or an animation
            return None
    if bits.take(1):  # floats
        return None
    choice = bits.take(2)
    return (8, 10, 12)[choice] if choice < 3 else bits.take(6) + 1
