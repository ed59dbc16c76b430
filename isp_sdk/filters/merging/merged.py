"""What the merge of several frames hands to a demosaicer."""

from typing import NamedTuple

from isp_sdk.filters.borders import Floats


class Merged(NamedTuple):
    """Beside the merged mosaic, in the reference frame's place and light."""

    pixels: Floats | None
    """H × W × 3, linear: the average of the aligned frames in all three colours.

    Only a network that has learned to take it in is given it.
    """
    frames: Floats
    """For each square of `FRAMES_CELL` pixels, how many frames' worth of samples went in.

    It is 1 where the reference stands alone, and divides the variance of the mosaic's noise.
    """

    def viewed(self, transposed: bool, swapped: bool) -> "Merged":
        """`swapped` exchanges red and blue."""
        pixels, frames = self
        if pixels is not None:
            pixels = pixels[..., ::-1] if swapped else pixels
            pixels = pixels.swapaxes(0, 1) if transposed else pixels
        return Merged(pixels, frames.T if transposed else frames)


FRAMES_CELL = 4
