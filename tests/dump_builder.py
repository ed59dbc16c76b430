"""Packs codes as cameras do. It shares no code with the reader."""

import numpy as np


def pack(row, name):
    """Byte by byte, as the CSI-2 diagrams show it."""
    if name.startswith("u"):
        return row.astype({"u8": "u1", "u16": "<u2", "u16be": ">u2"}[name]).tobytes()
    out, group = [], 2 if name == "raw12" else 4
    for p in np.pad(row, (0, -len(row) % group)).reshape(-1, group).tolist():
        if name == "raw10":
            out += [v >> 2 for v in p] + [
                p[0] & 3 | (p[1] & 3) << 2 | (p[2] & 3) << 4 | (p[3] & 3) << 6
            ]
        elif name == "raw12":
            out += [p[0] >> 4, p[1] >> 4, p[0] & 15 | (p[1] & 15) << 4]
        else:
            a, b, c, d = (v & 63 for v in p)
            out += [v >> 6 for v in p] + [a | (b & 3) << 6, b >> 2 | (c & 15) << 4, c >> 4 | d << 2]
    return bytes(out)


def packed(codes, name, padding=0):
    return np.array([list(pack(row, name) + bytes(padding)) for row in codes], np.uint8)
