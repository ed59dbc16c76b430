"""The figures in docs/calibration.md. Each goes through the commands, and judges their output.

python benchmarks/calibrated.py DATA [chart] [flat] [dark] [simulated]
"""

import shlex
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from click.testing import CliRunner

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
from simulated_board import DAYLIGHT, Board, colour

import isp_sdk
from isp_sdk.cli.main import isp as command

DUMP = shlex.split("--size 1920x1080 --format u16 --bits 12 --cfa bggr")
FLAT_DUMP = shlex.split("--size 1160x800 --format raw10 --stride 1472 --cfa bggr --black 64")
# The centres of the real chart's corner patches, as (x, y): dark skin, bluish green, black, white.
CORNER_PATCHES = [(572, 441), (1295, 449), (1274, 866), (583, 855)]
BOARDS = {
    "random values at 1,1;3,2": Board(),
    "zeros, two in one quad": Board(
        tile="BGGB/GRRG/GRRG/BGGB", event_tile="..../.E../..E./....", event_values="zero", seed=1
    ),
    "white, in an 8×8 tile, 12 bits": Board(
        tile="RRGG/RRGG/GGBB/GGBB",
        event_tile="..E...../......../.....E../......../......../E......./......../......E.",
        event_values="white",
        bits=12,
        seed=2,
    ),
}


def isp(*arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def chart_errors(picture, edition="After"):
    """CIEDE2000 of each patch of the real chart, at the best exposure that clips none."""
    grid = np.float32([(0, 0), (5, 0), (5, 3), (0, 3)])
    cells = np.float32([(column, row) for row in range(4) for column in range(6)])
    to_picture = cv2.getPerspectiveTransform(grid, np.float32(CORNER_PATCHES))
    centres = cv2.perspectiveTransform(cells[None], to_picture)[0].round().astype(int)
    windows = np.array([picture[y - 20 : y + 20, x - 20 : x + 20] for x, y in centres])
    assert windows.mean(axis=(1, 2)).max() < 250
    patches = colour.cctf_decoding(windows / 255).mean(axis=(1, 2))
    checker = colour.CCS_COLOURCHECKERS[f"ColorChecker24 - {edition} November 2014"]
    white = checker.illuminant
    reference = colour.XYZ_to_Lab(colour.xyY_to_XYZ(list(checker.data.values())), white)
    exposed = np.linspace(0.5, 1, 101)[:, None, None] * patches / patches.max()
    lab = colour.XYZ_to_Lab(colour.RGB_to_XYZ(exposed, "sRGB", white, "Bradford"), white)
    return min(colour.delta_E(lab, reference), key=np.mean)


def chart(data):
    capture = data / "raw/chart_1920x1080_12bit_bggr.raw"
    isp("calibrate", "color", capture, *DUMP, "-o", "chart.yaml")
    # At the capture's own exposure, the yellows would clip.
    settings = ["--set", "tone.curve=none", "--set", "tone.exposure=-0.5"]
    isp("run", capture, "--sensor", "chart.yaml", *settings, "-o", "chart.png")
    for edition in ("After", "Before"):
        errors = chart_errors(cv2.imread("chart.png")[..., ::-1], edition)
        print(f"chart, values of {edition} 2014: mean {errors.mean():.2f}, max {errors.max():.1f}")


def corrected(capture, profile):
    stages = [isp_sdk.stages.BlackLevel(), isp_sdk.stages.LensShading()]
    return isp_sdk.Pipeline(stages).run(isp_sdk.read(capture, sensor=profile)).samples


def unevenness(plane, side=10):
    """The largest departure of a block's mean from the plane's."""
    blocks = plane.reshape(len(plane) // side, side, -1, side).mean(axis=(1, 3))
    return np.abs(blocks / blocks.mean() - 1).max()


def flat(data):
    capture = data / "raw/flat_1160x800_raw10_bggr.raw"
    isp("calibrate", "flat", capture, *FLAT_DUMP, "-o", "flat.yaml")
    mosaic = corrected(capture, "flat.yaml")
    for name, site in zip(("blue", "green", "green", "red"), np.ndindex(2, 2), strict=True):
        print(f"flat, {name}: within {unevenness(mosaic[site[0] :: 2, site[1] :: 2]):.2%}")


def dark(data):
    capture = data / "raw/dark_1920x1080_12bit_bggr.raw"
    isp("calibrate", "dark", capture, *DUMP, "-o", "dark.yaml")
    frame = isp_sdk.read(capture, sensor="dark.yaml")
    hot, listed = frame.samples > 64, frame.metadata.defects
    print(f"dark: {(hot & listed).sum()} of {hot.sum()} samples over 64, {listed.sum()} listed")
    print(
        f"dark: peak {frame.samples.max()}, then {corrected(capture, 'dark.yaml').max() * 4092:.0f}"
    )


def simulated(data, size=(384, 256), photos=6):
    """The flawless board has the same event sites and noise, and is given its true colour."""
    paths = sorted((data / "test/kodak").iterdir())
    wide = (picture for picture in map(cv2.imread, map(str, paths)) if picture.shape[1] == 768)
    truths = [next(wide)[128:384, 192:576, ::-1] for _ in range(photos)]
    neutral = DAYLIGHT.sum(axis=1)
    true_colour = {
        "white_balance.gains": 1 / neutral,
        "color_correction.matrix": np.linalg.inv(DAYLIGHT) * neutral,
    }
    for index, (name, board) in enumerate(BOARDS.items()):
        board = replace(board, size=size)
        flawless = replace(board, corner_light=1, imbalance=0, defect_share=0, black_spread=0)
        profile = f"board{index}.yaml"
        flags = ["--bits", board.bits, "--cfa", board.tile, "-o", profile]
        for step, scene in (
            ("dark", [0] * 3),
            ("flat", [0.75] * 3),
            ("color", 0.9 * board.chart()),
        ):
            np.save(
                "frames.npy", [board.capture(scene) for _ in range(1 if step == "color" else 2)]
            )
            isp("calibrate", step, "frames.npy", *flags)
        sensor = isp_sdk.Sensor.load(profile)
        pattern = sensor.frame(board.capture([0] * 3)).metadata.cfa
        right = np.array_equal(pattern.holes(*size[::-1]), board.events)

        def bare(codes, board=board, pattern=pattern):
            return isp_sdk.Frame.from_array(codes, pattern, 2 ** (board.bits - 4), board.white)

        runs = {
            "flawless": (flawless, bare, true_colour),
            "calibrated": (board, sensor.frame, {}),
            "uncalibrated": (board, bare, true_colour),
        }
        scores = {}
        for run, (camera, wrap, settings) in runs.items():
            pipeline = isp_sdk.Pipeline.load("hybridevs.yaml", {"tone.curve": "none", **settings})
            errors = [
                pipeline.run(wrap(camera.capture(colour.cctf_decoding(truth / 255)))).to_uint8()
                - truth.astype(float)
                for truth in truths
            ]
            scores[run] = np.mean([10 * np.log10(255**2 / np.mean(e**2)) for e in errors])
        figures = ", ".join(f"{run} {score:.2f} dB" for run, score in scores.items())
        print(f"{name}: sites {'right' if right else 'WRONG'}; {figures}")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for measure in (chart, flat, dark, simulated):
            if measure.__name__ in sys.argv[2:] or not sys.argv[2:]:
                measure(folder)
