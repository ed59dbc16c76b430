"""Scores the shipped models on simulated captures.

    python benchmarks/quality.py KODAK MCMASTER [--only models|camera|engines]

Camera captures go through real DNG files. The engines' table needs the [gpu] and [train] extras.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import rawpy
from numpy.typing import NDArray

import isp_sdk
from isp_sdk import stages
from isp_sdk.color.transfer import srgb_decode, srgb_encode
from isp_sdk.core.cfa import CFA
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import camera_capture, challenge_capture

Photo = NDArray[np.uint8]
HYBRID, QUAD, BAYER = map(CFA.parse, ("hybridevs", "quad-rggb", "rggb"))
SCRATCH = tempfile.TemporaryDirectory()


def score(photos: Iterable[Photo], develop: Callable[[Photo], Photo]) -> str:
    return f"{fmean(psnr(develop(photo), photo) for photo in photos):.3f}"


def ours(
    pipeline: str, capture: Callable[[Photo], isp_sdk.Frame], **settings: object
) -> Callable[[Photo], Photo]:
    overrides = {name.replace("__", "."): value for name, value in settings.items()}
    loaded = isp_sdk.Pipeline.load(pipeline, {"tone.curve": "none", **overrides})
    return lambda photo: loaded.run(capture(photo)).to_uint8()


def as_dng(frame: isp_sdk.Frame) -> str:
    """A remosaic gets a name of its own, since it may not replace the capture that it came from."""
    path = f"{SCRATCH.name}/{'remosaic' if isinstance(frame, isp_sdk.Picture) else 'capture'}.dng"
    isp_sdk.write(frame, path)
    return path


def challenge(photo: Photo) -> isp_sdk.Frame:
    return challenge_capture(photo, HYBRID)


def camera(cfa: CFA, stops: float = 0) -> Callable[[Photo], isp_sdk.Frame]:
    return lambda photo: isp_sdk.read(as_dng(camera_capture(photo, cfa, underexposure=stops)))


def stuck(frame: isp_sdk.Frame, white: int) -> isp_sdk.Frame:
    chance = np.random.default_rng(0).random(frame.samples.shape)
    codes = np.where(chance < 0.007, white * (chance < 0.0035), frame.samples)
    return replace(frame, samples=codes.astype(np.uint16))


def libraw(frame: isp_sdk.Frame, algorithm: Any = rawpy.DemosaicAlgorithm.AHD) -> Photo:
    with rawpy.imread(as_dng(frame)) as raw:
        linear = raw.postprocess(
            demosaic_algorithm=algorithm,
            use_camera_wb=True,
            no_auto_bright=True,
            adjust_maximum_thr=0,
            gamma=(1, 1),
            output_bps=16,
        )
    return np.rint(255 * srgb_encode(linear / np.float32(65535))).astype(np.uint8)


def models(kodak: list[Photo], mcmaster: list[Photo]) -> None:
    for model in ("bmtnet-large", "bmtnet", "bmtnet-fast", "linear"):
        develop = ours("mipi2024", challenge, demosaic__model=model)
        print(model, score(kodak, develop), score(mcmaster, develop))
    develop = ours("mipi2024", lambda photo: stuck(challenge(photo), 1023))
    print("bmtnet, 0.7% stuck", score(kodak, develop), score(mcmaster, develop))


def cameras(kodak: list[Photo], _: list[Photo]) -> None:
    remosaic = isp_sdk.Pipeline.load("remosaic")
    rows = {
        "HybridEVS": ours("hybridevs", camera(HYBRID)),
        "HybridEVS, bmtnet-fast": ours("hybridevs", camera(HYBRID), demosaic__model="bmtnet-fast"),
        "HybridEVS, bmtnet-large": ours(
            "hybridevs", camera(HYBRID), demosaic__model="bmtnet-large"
        ),
        "three stops under": ours("hybridevs", camera(HYBRID, 3)),
        "0.7% stuck": ours("hybridevs", lambda photo: stuck(camera(HYBRID)(photo), 16383)),
        "other event sites": ours("hybridevs", camera(QUAD.with_events([(0, 2), (2, 1)]))),
        "Quad Bayer": ours("quad_bayer", camera(QUAD)),
        "Bayer": ours("bayer", camera(BAYER)),
        "Bayer, bmtnet-fast": ours("bayer", camera(BAYER), demosaic__model="bmtnet-fast"),
        "Bayer, LibRaw's DHT": lambda p: libraw(camera(BAYER)(p), rawpy.DemosaicAlgorithm.DHT),
        "Bayer, LibRaw's AHD": lambda photo: libraw(camera(BAYER)(photo)),
        "remosaic, LibRaw's AHD": lambda photo: libraw(remosaic.run(camera(HYBRID)(photo))),
    }
    for name, develop in rows.items():
        print(name, score(kodak, develop))

    balance = isp_sdk.Pipeline([stages.BlackLevel(), stages.WhiteBalance()])
    scores = []
    for photo in kodak:
        made = isp_sdk.read(as_dng(remosaic.run(camera(HYBRID)(photo))))
        made_samples, true_samples = (
            srgb_encode(balance.run(f).samples) for f in (made, camera(BAYER)(photo))
        )
        scores.append(-10 * np.log10(np.mean((made_samples - true_samples) ** 2)))
    print(f"remosaic's samples {fmean(scores):.3f}")


def engines(kodak: list[Photo], mcmaster: list[Photo]) -> None:
    import torch

    from isp_sdk.network.catalogue import shipped_model
    from isp_sdk.network.model import load_model
    from isp_sdk.tools.training.export import import_model

    def scores(engine: str) -> tuple[str, str]:
        develop = ours("mipi2024", challenge, demosaic__engine=engine)
        return score(kodak, develop), score(mcmaster, develop)

    print("packed", *scores("packed"))
    print("onnxruntime", *scores("onnxruntime"))

    class TorchEngine:
        name, largest_tile = "torch", 1024

        def __init__(self, path: Path) -> None:
            self.network = import_model(path).network()

        def bands(self, mosaic: Any, cfa: CFA, kept: Any, _seen: None, noise: Any) -> Any:
            holes = cfa.holes(*(size - 8 for size in mosaic.shape))
            given = srgb_encode(mosaic.copied()), holes, noise.by_token(*np.array(holes.shape) // 4)
            samples, sites, stated = (torch.tensor(x).float()[None] for x in given)
            with torch.no_grad():
                pixels = self.network(samples, sites, None, stated)[0].numpy()
            yield srgb_decode(pixels[kept.slices()])

    path = shipped_model("bmtnet", "quad")
    load_model(path, "packed").engine = TorchEngine(path)  # the loaded models are shared
    print("torch", *scores("packed"))


def main() -> None:
    tables = {"models": models, "camera": cameras, "engines": engines}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs=2)
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    photos = [[read_photo(path) for path in list_photos(folder)] for folder in options.folders]
    for name in [options.only] if options.only else tables:
        print(f"\n{name}: PSNR in dB")
        tables[name](*photos)


if __name__ == "__main__":
    main()
