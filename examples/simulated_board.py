"""A flawed HybridEVS board to try calibration on: writes its dumps to the current folder.

They are 640x480 RAW10, in quads that start at green (quad-grbg).
"""

import warnings
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import isp_sdk

with warnings.catch_warnings(action="ignore"), np.printoptions():
    import colour

# From linear sRGB to the sensor's red, green and blue.
DAYLIGHT = np.array([[0.36, 0.15, 0.03], [0.13, 0.72, 0.15], [0.02, 0.17, 0.45]])
TUNGSTEN = np.array([[0.60, 0.20, 0.02], [0.19, 0.70, 0.11], [0.02, 0.13, 0.19]])


@dataclass
class Board:
    size: tuple[int, int] = (640, 480)
    tile: str = "GGRR/GGRR/BBGG/BBGG"
    event_tile: str = "..../...E/..../E..."
    event_values: str = "random"  # or zero, white, middle, black
    bits: int = 10
    corner_light: float = 0.4
    imbalance: float = 0.06
    defect_share: float = 0.002
    black_spread: float = 3.0  # codes, at 10 bits
    shot_noise: float = 1e-4  # variance = shot × signal + read², with white at 1
    read_noise: float = 1e-3
    seed: int = 0

    def __post_init__(self):
        random = self.random = np.random.default_rng(self.seed)
        self.white = 2**self.bits - 1
        self.colours = self._repeated([["RGB".index(c) for c in r] for r in self.tile.split("/")])
        self.events = self._repeated([[c == "E" for c in r] for r in self.event_tile.split("/")])
        offsets = random.uniform(-self.black_spread, self.black_spread, (4, 4))
        period = len(self.tile.split("/"))
        self.black = self._repeated((64 + offsets[:period, :period]) * 2.0 ** (self.bits - 10))

        gains = self._repeated(1 + random.uniform(-self.imbalance, self.imbalance, (period,) * 2))
        for own in (self.colours == c for c in range(3)):
            gains[own] /= gains[own & ~self.events].mean()
        width, height = self.size
        y, x = np.indices((height, width)) + 0.5
        radius = np.hypot(y - 0.48 * height, x - 0.53 * width) / np.hypot(height / 2, width / 2)
        falloff = (self.corner_light**-0.5 - 1) * np.array([1.15, 1, 0.9])[self.colours]
        self.response = gains / (1 + falloff * radius**2) ** 2

        lots = random.random((height, width)) / max(self.defect_share, 1e-12)
        self.hot, self.dead = (~self.events & (lots // 0.5 == half) for half in (0, 1))
        self.response[self.dead] *= random.choice([0, 0.5], self.dead.sum())
        self.leak = self.hot * random.uniform(0.05, 1, (height, width))

    def _repeated(self, tile):
        tile = np.array(tile)
        y, x = np.indices(self.size[::-1])
        return tile[y % tile.shape[0], x % tile.shape[1]]

    def capture(self, scene, light=DAYLIGHT):
        """Codes, from linear sRGB: one colour, or a picture of the board's size."""
        seen = np.broadcast_to(np.asarray(scene) @ light.T, (*self.colours.shape, 3))
        signal = np.take_along_axis(seen, self.colours[..., None], 2)[..., 0].clip(0)
        signal = signal * self.response + self.leak
        signal = self.random.normal(signal, np.sqrt(self.shot_noise * signal + self.read_noise**2))
        codes = self.black + signal * (self.white - self.black.mean())
        meaningless = {
            "random": self.random.integers(0, self.white + 1, codes.shape),
            "black": self.random.normal(self.black, 1),
            "zero": 0,
            "middle": self.white // 2,
            "white": self.white,
        }[self.event_values]
        return np.where(self.events, meaningless, codes).round().clip(0, self.white).astype("<u2")

    def chart(self, degrees=4, share=0.6, surround=0.2):
        """A ColorChecker as linear sRGB, turned, and as wide as this share of the frame."""
        checker = colour.CCS_COLOURCHECKERS["ColorChecker24 - After November 2014"]
        xyz = colour.xyY_to_XYZ(list(checker.data.values()))
        patches = colour.XYZ_to_RGB(xyz, "sRGB", checker.illuminant, "Bradford")
        card = np.full((440, 640, 3), 0.02)
        for index, patch in enumerate(patches):
            top, left = 28 + 100 * (index // 6), 28 + 100 * (index % 6)
            card[top : top + 84, left : left + 84] = patch
        place = cv2.getRotationMatrix2D((320, 220), degrees, share * self.size[0] / 640)
        place[:, 2] += np.divide(self.size, 2) - (320, 220)
        return cv2.warpAffine(card, place, self.size, borderValue=(surround,) * 3)


def raw10(codes):
    groups = codes.reshape(-1, 4)
    low_bits = ((groups & 3) << (0, 2, 4, 6)).sum(axis=1)
    return np.column_stack([groups >> 2, low_bits]).astype(np.uint8).tobytes()


if __name__ == "__main__":
    board = Board()
    settings = {"tone.curve": "none", "demosaic.model": "bmtnet-fast"}
    example = isp_sdk.read(Path(__file__).with_name("raw.dng"))
    photo = isp_sdk.Pipeline.load("hybridevs.yaml", settings).run(example).to_uint8()
    scene = colour.cctf_decoding(cv2.resize(photo, board.size, interpolation=cv2.INTER_AREA) / 255)
    dumps = {
        "dark1": board.capture([0] * 3),
        "dark2": board.capture([0] * 3),
        "flat1": board.capture([0.75] * 3),
        "flat2": board.capture([0.75] * 3),
        "chart": board.capture(0.9 * board.chart()),
        "chart-tungsten": board.capture(0.9 * board.chart(), TUNGSTEN),
        "scene": board.capture(0.9 * scene),
    }
    for name, codes in dumps.items():
        Path(f"{name}.raw").write_bytes(raw10(codes))
