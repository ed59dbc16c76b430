"""What users stored with release 0.1 opens whole, and their programs still run."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from plugin_0_1 import MeanTo, TileMeans

import isp_sdk
from isp_sdk import Pipeline, stages


@pytest.fixture(autouse=True)
def stored(isp):
    shutil.copytree(Path(__file__).with_name("stored"), Path.cwd(), dirs_exist_ok=True)


def assert_same_picture(path, released):
    """Rounding differs between processors, and can flip a binary network's signs."""
    now, then = cv2.imread(str(path)), cv2.imread(str(released))
    assert now.shape == then.shape
    assert cv2.absdiff(now, then).mean() < 0.5


def plugin_pipeline():
    first = [stages.BlackLevel(), stages.WhiteBalance(), TileMeans(), stages.ColorCorrection()]
    return Pipeline([*first, MeanTo(mean=0.2), stages.Tone(curve="none")])


def test_a_dng_keeps_its_event_sites_and_documented_metadata():
    frame = isp_sdk.read("shoot/a.dng")
    metadata = frame.metadata
    assert (frame.samples.shape, frame.domain) == ((48, 64), isp_sdk.Domain.RAW_MOSAIC)
    assert np.argwhere(metadata.cfa.holes(4, 4)).tolist() == [[0, 0], [2, 2]]
    assert metadata.cfa.shifted(0, 2).colours(1, 4).tolist() == [[1, 1, 0, 0]]
    assert (metadata.source, metadata.camera) == ("shoot/a.dng", "Simulated sensor")
    assert metadata.neutral == pytest.approx((0.3836, 1.0, 0.7318), abs=1e-3)
    assert (metadata.gains, metadata.baseline_exposure, metadata.space) == ((1, 1, 1), 0, "srgb")
    assert metadata.noting("seen.").notes == (*metadata.notes, "seen.")


def test_a_pipeline_with_its_own_models(isp):
    isp("run", "shoot/a.dng", "-p", "networks.yaml")
    assert_same_picture("a.png", "pictures/networks.png")


def test_checkpoints_export_to_the_same_models(isp):
    for name in ("inpainter", "demosaicer"):
        Path(f"{name}.onnx").unlink()
        isp("export", f"{name}.pt", "-o", f"{name}.onnx")
    isp("run", "shoot/a.dng", "-p", "networks.yaml")
    assert_same_picture("a.png", "pictures/networks.png")


def test_an_interrupted_run_resumes(isp):
    isp("train", "photos", "-o", "inpainter.pt", "--resume")
    assert "finished" in isp("train", "photos", "-o", "inpainter.pt", "--resume", status=2).stderr


def test_a_sensor_profile(isp):
    isp("run", "board.raw", "--sensor", "board.yaml", "-p", "binned.yaml")
    assert_same_picture("board.png", "pictures/board.png")
    frame = isp_sdk.Sensor.load("board.yaml").frame(Path("board.raw").read_bytes())
    Pipeline.load("binned.yaml").run(frame).save("buffer.png")
    assert_same_picture("buffer.png", "pictures/board.png")


def test_a_batch_goes_on_from_its_report(isp):
    report = Path("developed/isp-batch.jsonl")
    records = [json.loads(line) for line in report.read_text().splitlines()]
    for record in records:  # a checkout keeps neither the place nor the times
        record["input"] = str(Path.cwd() / record["input"].lstrip("/"))
        os.utime(record["input"], ns=(record["input_stamp"][1],) * 2)
        if record["status"] == "done":
            os.utime(Path("developed", record["output"]), ns=(record["output_stamp"][1],) * 2)
    report.write_text("".join(json.dumps(record) + "\n" for record in records))
    shutil.copytree("developed", "released")

    options = {"match": "a.dng", "threads": 1, "memory_gib": 0.5}
    summary = isp_sdk.run_batch("shoot", "developed", "binned.yaml", **options)
    assert (summary.done + summary.up_to_date, summary.failed) == (1, 0)
    assert_same_picture("developed/a.png", "released/a.png")
    kept = {r["output"]: r for r in map(json.loads, summary.report.read_text().splitlines())}
    for record in records:
        assert record.keys() <= kept[record["output"]].keys()
        if record["output"] != "a.png":
            assert {**record, "version": 0}.items() <= {
                **kept[record["output"]],
                "version": 0,
            }.items()


def test_a_plugin():
    frame = isp_sdk.read("shoot/a.dng")
    picture = plugin_pipeline().run(frame)
    picture.save("plugin.png")
    assert_same_picture("plugin.png", "pictures/plugin.png")
    assert picture.applied["tile_means"] == {"tile": 4}
    assert "its mean was set." in picture.notes
    assert "mean_to" in picture.seconds
    assert picture.samples.shape == picture.to_uint8().shape == (48, 64, 3)


def test_a_plugin_in_a_stream():
    frame = isp_sdk.read("shoot/a.dng")
    stream = plugin_pipeline().stream(frame, "bgr")
    out = np.empty(stream.shape, np.uint8)
    first, second = (stream.process(frame, out)["mean_to"]["frames"] for _ in range(2))
    assert second == first + 1
    cv2.imwrite("stream.png", out)
    assert_same_picture("stream.png", "pictures/plugin.png")
