import numpy as np

# ITU-R BT.709's Y, Cb and Cr, with the 8-bit spans of 219, 224 and 224 codes.
_TO_YCBCR = np.array([[46.559, 156.629, 15.812], [-25.664, -86.336, 112], [112, -101.730, -10.270]])


def yuv420(rgb):
    """The three planes of a picture of even size, before rounding."""
    ycbcr = rgb / 255 @ _TO_YCBCR.T + [16, 128, 128]
    chroma = ycbcr.reshape(len(rgb) // 2, 2, -1, 2, 3).mean(axis=(1, 3))
    return ycbcr[..., 0], chroma[..., 1], chroma[..., 2]
