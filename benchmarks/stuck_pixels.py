"""What stuck pixels cost after repair, what the stage costs a clean capture, and its time.

python benchmarks/stuck_pixels.py PHOTOS [--only challenge|camera|speed] [--seeds 3]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from photo import GAINS, Photo, noisy_capture, score

import isp_sdk
from isp_sdk.core.cfa import CFA
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.stages import BlackLevel, StuckPixels
from isp_sdk.tools.training.simulate import camera_capture, challenge_capture

HYBRID, QUAD, BAYER = map(CFA.parse, ("hybridevs", "quad-rggb", "rggb"))
SHARE = 0.007


def stuck(frame: isp_sdk.Frame, white: int, random: np.random.Generator) -> isp_sdk.Frame:
    chance = random.random(frame.samples.shape)
    codes = np.where(chance < SHARE, white * (chance < SHARE / 2), frame.samples)
    return replace(frame, samples=codes.astype(np.uint16))


def losses(
    photos: list[Photo], frames: list[isp_sdk.Frame], name: str, white: int, seeds: int
) -> str:
    flawless = score(photos, frames, name, stuck_pixels__strength=0)
    damaged = [
        score(photos, [stuck(frame, white, random) for frame in frames], name)
        for random in map(np.random.default_rng, range(seeds))
    ]
    harm = flawless - score(photos, frames, name)
    costs = ", ".join(f"{flawless - value:.3f}" for value in damaged)
    return f"{flawless:.2f} dB without the stage; it costs {harm:.3f}, and stuck pixels {costs}"


def challenge(photos: list[Photo], seeds: int) -> None:
    frames = [challenge_capture(photo, HYBRID) for photo in photos]
    print("mipi2024:", losses(photos, frames, "mipi2024", 1023, seeds))


def camera(photos: list[Photo], seeds: int) -> None:
    for name, cfa in {"hybridevs": HYBRID, "quad_bayer": QUAD, "bayer": BAYER}.items():
        frames = [camera_capture(photo, cfa) for photo in photos]
        print(f"{name}:", losses(photos, frames, name, 16383, seeds))
    frames = [noisy_capture(photo, HYBRID, GAINS["medium"]) for photo in photos]
    print("hybridevs, noisy:", losses(photos, frames, "hybridevs", 16383, seeds))


def speed(photos: list[Photo], _: int) -> None:
    squares = np.resize([photo[:250, :250] for photo in photos], (12, 16, 250, 250, 3))
    scene = squares.swapaxes(1, 2).reshape(3000, 4000, 3)
    clean = camera_capture(scene, HYBRID)
    frames = {
        "clean": clean,
        "clean, gamma-encoded": challenge_capture(scene, HYBRID),
        "noisy": noisy_capture(scene, HYBRID, GAINS["high"]),
        "stuck": stuck(clean, 16383, np.random.default_rng(0)),
    }
    for name, frame in frames.items():
        without, with_it = (
            min(cpu_seconds(frame, StuckPixels(strength=strength)) for _ in range(5))
            for strength in (0, 1)
        )
        print(f"12 MP, {name}: {with_it - without:.3f} CPU seconds")


def cpu_seconds(frame: isp_sdk.Frame, stage: StuckPixels) -> float:
    started = time.process_time()
    isp_sdk.Pipeline([BlackLevel(), stage]).run(frame, threads=1)
    return time.process_time() - started


def main() -> None:
    tables = {"challenge": challenge, "camera": camera, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", choices=tables)
    parser.add_argument("--seeds", type=int, default=3, help="draws of the stuck pixels")
    options = parser.parse_args()
    photos = [read_photo(path) for path in list_photos(options.photos)]
    for name in [options.only] if options.only else tables:
        tables[name](photos, options.seeds)


if __name__ == "__main__":
    main()
