"""Scores a pipeline on simulated noisy captures, at three sensor gains.

python benchmarks/noisy.py PHOTOS... [--pipeline hybridevs] [--cfa hybridevs] [--set KEY=VALUE]
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

import isp_sdk
from isp_sdk.core.cfa import CFA
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture


def score(pipeline: isp_sdk.Pipeline, folder: Path, cfa: CFA, gain: str) -> float:
    """The mean PSNR in dB. Each capture goes through a DNG, as a user's would."""
    scores = []
    with tempfile.TemporaryDirectory() as scratch:
        for seed, path in enumerate(list_photos(folder)):
            photo, capture = read_photo(path), Path(scratch, f"{seed}.dng")
            isp_sdk.write(noisy_capture(photo, cfa, SENSOR_GAINS[gain], seed), capture)
            scores.append(psnr(pipeline.run(isp_sdk.read(capture)).to_uint8(), photo))
    return fmean(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--pipeline", default="hybridevs")
    parser.add_argument("--cfa", type=CFA.parse, default="hybridevs")
    parser.add_argument("--set", action="append", default=[], metavar="STAGE.PARAM=VALUE")
    parser.add_argument(
        "--gains", nargs="+", choices=SENSOR_GAINS, default=["high", "medium", "low"]
    )
    options = parser.parse_args()
    settings = {"tone.curve": "none"} | dict(text.split("=", 1) for text in options.set)
    pipeline = isp_sdk.Pipeline.load(options.pipeline, settings)
    for gain in options.gains:
        scores = (score(pipeline, folder, options.cfa, gain) for folder in options.folders)
        print(f"{gain:8}", " / ".join(f"{value:.2f}" for value in scores), flush=True)


if __name__ == "__main__":
    main()
