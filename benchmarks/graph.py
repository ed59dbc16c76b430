"""Measures graphs from `isp export --pipeline`, for docs/graph.md.

python benchmarks/graph.py speed PHOTOS --against ISP   1280×720 on one thread, against that `isp`
python benchmarks/graph.py agreement PHOTOS             PSNR against `isp run`, also in float16
python benchmarks/graph.py int8 PHOTOS                  what --int8 costs in PSNR
python benchmarks/graph.py temporal PHOTOS              what --temporal gains, beside a stream
python benchmarks/graph.py tiles camera.onnx            CPU time and peak memory for one frame

Captures are simulated HybridEVS ones. --set KEY=VALUE goes to every pipeline of this checkout,
and `speed` then times hybridevs.yaml alone.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from bursts import INNER, handheld, middle

from isp_sdk import Pipeline, Sensor
from isp_sdk.color.yuv import yuv420
from isp_sdk.core.cfa import CFA
from isp_sdk.graph.tiling import TiledGraph
from isp_sdk.io.photos import list_photos, read_photo
from isp_sdk.network.cuda import open_session
from isp_sdk.tools.export.camera import Driver, blank_frame, driver_layout, export_camera
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from camera_app import App, raw10  # noqa: E402
from half_precision import in_float16  # noqa: E402

NOISES = {"none": (0, 0), **SENSOR_GAINS}
HYBRID = CFA.parse("hybridevs")


class Bench:
    def __init__(self, options, folder):
        self.options, self.profile = options, Path(folder, "sensor.yaml")
        self.settings = dict(text.split("=", 1) for text in options.set)

    def photos(self):
        return [read_photo(path) for path in list_photos(self.options.path)[:: self.options.every]]

    def sensor(self, shape, noise=(0, 0), packed=False):
        text = (ROOT / "calibration/simulated-hybridevs.yaml").read_text()
        levels = "format: raw10\nblack: 64" if packed else "bits: 14\nblack: 1024"
        text = text.replace("bits: 14\n", "").replace("black: 512\nwhite: 16383", levels)
        text += f"size: {shape[1]}x{shape[0]}\n"
        text += "shot_noise: {:f}\nread_noise: {:f}\n".format(*noise) * any(noise)
        self.profile.write_text(text)
        return Sensor.load(self.profile)

    def pipeline(self, name, **settings):
        return Pipeline.load(name, self.settings | settings, device="cpu")

    def model(self, pipeline, sensor, camera=None, temporal=False, **form):
        frame = blank_frame(sensor)
        driver = camera and Driver(driver_layout(sensor, frame), camera, temporal)
        return export_camera(pipeline.stages, frame, driver=driver, **form).model

    def speed(self):
        photos, noise, shape = cycle(map(middle, self.photos())), NOISES["medium"], (720, 1280)
        rows = [np.hstack([next(photos) for _ in range(5)])[:, :1280] for _ in range(3)]
        codes = codes_of(np.vstack(rows)[:720], noise)
        sensor, runs = self.sensor(shape, noise), {}
        if self.options.against:
            export = "export", "-p", "hybridevs", "--sensor", self.profile
            theirs = self.profile.with_name("theirs.onnx")
            subprocess.run([self.options.against, *export, "-o", theirs], check=True)
            file = theirs.read_bytes()
            runs["the other"] = TiledGraph(file).develop, codes, len(file)
        for int8 in (False, True):
            model = self.model(self.pipeline("hybridevs"), sensor, int8=int8)
            runs[f"hybridevs, {int8=}"] = plain(model).develop, codes, model.ByteSize()
        sensor = self.sensor(shape, noise, packed=True)
        cameras = ("photo", False), ("photo", True), ("preview", False)
        for name, temporal in () if self.settings else cameras:
            model = self.model(self.pipeline(name), sensor, "nv12", temporal)
            runs[f"{name} to NV12, {temporal=}"] = App(model), as_raw10(codes), model.ByteSize()
        seconds = np.array([[cpu_time(*run[:2]) for run in runs.values()] for _ in range(6)])[2:]
        ratios = np.median(seconds / seconds[:, :1], axis=0)
        for (name, run), own, ratio in zip(runs.items(), seconds.T, ratios, strict=True):
            print(
                f"{name}: {np.median(own):.3f} s, {ratio:.2f} of the first, {run[2] / 1e6:.2f} MB"
            )

    def agreement(self):
        """The worst photo's, on its middle 256×256."""
        photos, shape = [middle(photo)[32:288, 64:320] for photo in self.photos()], (256, 256)
        first, finished = self.pipeline("hybridevs"), self.pipeline("photo")
        graph = plain(self.model(first, self.sensor(shape)))
        camera = self.model(finished, self.sensor(shape, packed=True), "nv12")
        apps = App(camera), App(in_float16(camera))
        print("gain: hybridevs.yaml; photo.yaml's luma from RAW10; that in float16")
        for gain, noise in NOISES.items():
            scores, sensors = [], [self.sensor(shape, noise, packed) for packed in (False, True)]
            for photo in photos:
                raw = as_raw10(codes := codes_of(photo, noise))
                pixels = first.run(sensors[0].frame(codes), threads=1).to_uint8()
                luma = yuv420(finished.run(sensors[1].frame(raw), threads=1).to_uint8())[0]
                scores.append(
                    [cv2.PSNR(graph.develop(codes, {"noise": noise}), pixels)]
                    + [cv2.PSNR(app(raw, noise=noise)["pixels"][:256], luma) for app in apps]
                )
            print(f"{gain}: worst", np.min(scores, 0).round(1), "mean", np.mean(scores, 0).round(1))

    def int8(self):
        photos, pipeline = list(map(middle, self.photos())), self.colorimetric()
        sensor = self.sensor(photos[0].shape)
        graphs = [plain(self.model(pipeline, sensor, int8=int8)) for int8 in (False, True)]
        for gain, noise in NOISES.items():
            scores = [
                [cv2.PSNR(graph.develop(codes, {"noise": noise}), photo) for graph in graphs]
                for photo in photos
                for codes in [codes_of(photo, noise)]
            ]
            losses = -np.diff(scores)
            print(f"{gain}: loses {losses.mean():.3f} dB, and {losses.max():.3f} at most")

    def temporal(self):
        """The twelfth handheld frame against that frame alone."""
        photos, pipeline = list(map(middle, self.photos())), self.colorimetric()
        print("gain: the graph's and a stream's, in dB")
        for gain in ("low", "high"):
            sensor = self.sensor(photos[0].shape, NOISES[gain], packed=True)
            app, gains = App(self.model(pipeline, sensor, "rgb", temporal=True)), []
            for seed, photo in enumerate(photos):
                views = enumerate(reversed(list(handheld([photo] * 12, seed))))
                dumps = [as_raw10(codes_of(view, NOISES[gain], number)) for number, view in views]
                stream = pipeline.stream(sensor.frame(dumps[0]), threads=1)
                streamed = np.empty(stream.shape, np.uint8)
                app.inputs["merge"] = np.zeros_like(app.inputs["merge"])
                for raw in dumps:
                    stream.process(sensor.frame(raw), streamed)
                    pixels = app(raw)["pixels"]
                alone = pipeline.run(sensor.frame(raw), threads=1).to_uint8()
                scores = [cv2.PSNR(each[INNER], photo[INNER]) for each in (pixels, streamed, alone)]
                gains.append(np.subtract(scores[:2], scores[2]))
            print(f"{gain}: mean", np.mean(gains, 0).round(2), "least", np.min(gains, 0).round(2))

    def colorimetric(self):
        return self.pipeline("hybridevs", **{"tone.curve": "none"})

    def tiles(self):
        """One tile of noise, in which every window is picked, times the number of tiles."""
        session = open_session(self.options.path.read_bytes(), cuda=False)
        stated = session.get_modelmeta().custom_metadata_map
        tile, tops, lefts = (
            stated[f"isp_sdk.{name}"].split() for name in ("tile", "tops", "lefts")
        )
        codes, count = (
            np.random.default_rng(0).integers(512, 4096, list(map(int, tile)), np.uint16),
            len(tops) * len(lefts),
        )
        inputs = {"raw": codes} | ({"origin": [0, 0]} if count > 1 else {})
        seconds = [cpu_time(session.run, None, inputs) for _ in range(3)][-1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{count} tiles of {'×'.join(tile)}: {count * seconds:.1f} s, {peak:.0f} MiB")


def codes_of(photo, noise, seed=1):
    return noisy_capture(np.ascontiguousarray(photo), HYBRID, noise, seed).samples


def as_raw10(codes):
    return raw10(np.rint(codes / 16).clip(0, 1023).astype(np.uint16))


def plain(model):
    return TiledGraph(model.SerializeToString())


def cpu_time(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["speed", "agreement", "int8", "temporal", "tiles"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--against", type=Path, help="another release's isp")
    parser.add_argument("--every", type=int, default=3, help="takes every so-manyth photo")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        getattr(Bench(arguments, scratch), arguments.measure)()
