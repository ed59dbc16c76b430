"""A camera app's loop, closed on a simulated HybridEVS sensor that obeys two frames late.

The light falls by six stops, and later comes back warmer. Run it to see exposure and white balance
follow. Give it a file's name to keep a still that matches the viewfinder.
"""

import sys
from collections import deque
from pathlib import Path

import numpy as np

import isp_sdk

WIDTH, HEIGHT, STRIDE = 600, 400, 768
BLACK, WHITE = 64, 1023
LAYOUT = isp_sdk.Layout(size=(WIDTH, HEIGHT), format="raw10", stride=STRIDE)
LIGHTS = [(1, 1)] * 8 + [(1 / 64, 1)] * 12 + [(1, 0.6)] * 16  # brightness, and the share of blue


class SimulatedSensor:
    """Fills one buffer again and again with packed RAW10 in padded rows, as a driver does."""

    def __init__(self) -> None:
        codes = isp_sdk.read(Path(__file__).with_name("raw.dng")).samples
        self._electrons_a_second = (codes - 512.0).clip(0) * 100
        self._settings = deque([(0.001, 1.0)] * 3, maxlen=3)
        self.buffer = np.zeros((HEIGHT, STRIDE), np.uint8)
        self._random = np.random.default_rng(0)

    def ask(self, exposure_time: float, analogue_gain: float) -> None:
        """Two more frames come with the earlier settings."""
        self._settings.append((exposure_time, analogue_gain))

    def capture(self, brightness: float, blue: float) -> isp_sdk.Frame:
        time, gain = self._settings[0]
        light = np.full((4, 4), float(brightness))
        light[2:, 2:] *= blue
        electrons = self._electrons_a_second * time * np.tile(light, (HEIGHT // 4, WIDTH // 4))
        electrons += np.sqrt(electrons + 2**2) * self._random.standard_normal(electrons.shape)
        codes = np.rint(BLACK + electrons * gain / 8).clip(0, WHITE).astype(np.uint16)

        codes = codes.reshape(HEIGHT, -1, 4)
        groups = self.buffer[:, : WIDTH * 5 // 4].reshape(HEIGHT, -1, 5)
        groups[..., :4] = codes >> 2
        groups[..., 4] = ((codes & 3) << [0, 2, 4, 6]).sum(axis=2)
        # The frame states what it was exposed with, which is not what was last asked for.
        return isp_sdk.Frame.from_array(
            self.buffer, "hybridevs", BLACK, layout=LAYOUT, exposure_time=time, analogue_gain=gain
        )


def record(path: str | Path, count: int) -> None:
    """Saves so many of the driver's buffers as one dump, for camera_loop.yaml."""
    sensor = SimulatedSensor()
    with Path(path).open("wb") as dump:
        for _ in range(count):
            sensor.capture(5, 1)
            dump.write(sensor.buffer)


def main(still: str | None = None) -> None:
    sensor = SimulatedSensor()
    stream = isp_sdk.Pipeline.load("preview.yaml").stream(sensor.capture(*LIGHTS[0]), "nv12")
    for_display = np.empty(stream.shape, np.uint8)
    control = isp_sdk.AutoExposure(exposure_time=(1e-4, 1 / 30), analogue_gain=(1, 16), flicker=50)

    print("light   time, ms   gain   luma   clipped   blue gain")
    for brightness, blue in LIGHTS:
        frame = sensor.capture(brightness, blue)
        gains = stream.process(frame, for_display)["white_balance"]["gains"]
        seen = stream.statistics
        sensor.ask(*control.update(seen))

        luma = for_display[: len(for_display) * 2 // 3].mean()
        print(
            f"{brightness:5.3f} {1000 * frame.metadata.exposure_time:10.2f} "
            f"{seen.analogue_gain:6.2f} {luma:6.1f} {seen.clipped:9.1%} {gains[2]:11.2f}"
        )

    if still:
        isp_sdk.Pipeline.load("hybridevs.yaml").run(frame, gains=gains).save(still)


if __name__ == "__main__":
    main(*sys.argv[1:2])
