"""A camera app's loop, on a simulated HybridEVS sensor whose light turns warmer."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import isp_sdk

WIDTH, HEIGHT, STRIDE = 600, 400, 768
LAYOUT = isp_sdk.Layout(size=(WIDTH, HEIGHT), format="raw10", stride=STRIDE)


def sensor(frames: int) -> Iterator[NDArray[np.uint8]]:
    """Fills one buffer again and again with packed RAW10 in padded rows, as a driver does."""
    scene = isp_sdk.read(Path(__file__).with_name("raw.dng")).samples / 16 - 32
    buffer = np.zeros((HEIGHT, STRIDE), np.uint8)
    groups = buffer[:, : WIDTH * 5 // 4].reshape(HEIGHT, -1, 5)
    for index in range(frames):
        light = np.ones((4, 4))
        light[2:, 2:] = 1 if index < frames // 2 else 0.6  # less blue
        codes = (32 + scene * np.tile(light, (HEIGHT // 4, WIDTH // 4))).astype(np.uint16)
        codes = codes.reshape(HEIGHT, -1, 4)
        groups[..., :4] = codes >> 2
        groups[..., 4] = ((codes & 3) << [0, 2, 4, 6]).sum(axis=2)
        yield buffer


def wrap(buffer: NDArray[np.uint8]) -> isp_sdk.Frame:
    return isp_sdk.Frame.from_array(buffer, cfa="hybridevs", black=32, layout=LAYOUT)


def main() -> None:
    buffers = sensor(frames=12)
    pipeline = isp_sdk.Pipeline.load("hybridevs.yaml", {"demosaic.model": "bmtnet-fast"})
    stream = pipeline.stream(wrap(next(buffers)), "nv12")
    for_encoder = np.empty(stream.shape, np.uint8)

    exposure = 0.0
    for buffer in buffers:
        applied = stream.process(wrap(buffer), for_encoder, exposure=exposure)
        luma = for_encoder[:HEIGHT].mean()
        exposure += np.log2(110 / luma)  # the app's own auto-exposure
        blue = applied["white_balance"]["gains"][2]
        print(
            f"luma {luma:5.1f}  exposure {applied['tone']['exposure']:+.2f}  blue gain {blue:.2f}"
        )


if __name__ == "__main__":
    main()
