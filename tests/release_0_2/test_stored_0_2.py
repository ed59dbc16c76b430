"""What users stored with release 0.2 opens whole, and gives the pictures that it gave."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from files_0_2 import HERE, copy_stored, difference, rgb, unpacked

import isp_sdk

SAME = 0.5  # rounding differs between processors
# Rounding flips a binary network's signs: 0.2's two engines differ by up to 0.43 on these networks.
# Without the network, the pictures differ by 10.
SAME_NETWORK = 0.75

LINEAR = "-p networks.yaml --set demosaic.model=linear"
DAYLIGHT = "--set white_balance.gains=1.85,1,1.56"
RUNS = {
    "clean": "shoot/a.dng -p networks.yaml",
    "denoising": "'shoot/day 2/b.dng' -p networks.yaml --set demosaic.denoise=1",
    "finished": "'shoot/day 2/b.dng' -p finished.yaml",
    "board-1": f"board.raw --sensor board-1.yaml {LINEAR}",
    "board-2": f"board-window.raw --sensor board-2.yaml --analogue-gain 8 --window 64,32,64,64 "
    f"{LINEAR} --set demosaic.denoise=1 --set white_balance.gains=1.22,1,2.94",
    "camera": f"board.raw --sensor board-2.yaml {LINEAR} {DAYLIGHT}",
}
NETWORKS = ["clean", "denoising"]


@pytest.fixture(autouse=True)
def stored(isp):
    copy_stored()


def difference_of_run(isp, name, *settings):
    isp("run", *shlex.split(RUNS[name]), "-o", "now.png", *(f"--set={s}" for s in settings))
    return difference(rgb("now.png"), f"pictures/{name}.png")


def train(isp, *flags, status=0):
    return isp("train", "photos", *flags, status=status)


@pytest.mark.parametrize("name", sorted(RUNS.keys() - NETWORKS))
def test_pipelines_and_profiles(isp, name):
    assert difference_of_run(isp, name) < SAME


def test_events_sharpen_their_capture_at_least_as_well(isp):
    isp("simulate", "scene.png", "-o", "still.dng")
    isp("run", "still.dng", "-o", "still.png")
    isp("run", "shaken.dng", "-p", "sharp.yaml", "-o", "now.png")
    still = rgb("still.png")
    assert difference(still, "now.png") <= difference(still, "pictures/sharp.png")
    assert difference(rgb("now.png"), "pictures/sharp.png") < 5


@pytest.mark.parametrize("engine", ["packed", "onnxruntime"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_fine_tuned_model(isp, name, engine):
    model = f"demosaic.model={unpacked(f'{name}.onnx')}"
    assert difference_of_run(isp, name, model, f"demosaic.engine={engine}") < SAME_NETWORK


@pytest.mark.parametrize("name", NETWORKS)
def test_a_checkpoint_exports_to_the_same_model(isp, name):
    isp("export", f"{name}.pt", "-o", "again.onnx")
    assert difference_of_run(isp, name, "demosaic.model=again.onnx") < SAME_NETWORK


@pytest.mark.parametrize(
    ("name", "start", "flags"),
    [
        ("clean", "clean.onnx", ["--cfa", "ERGG/RRGG/GGEB/GGBB"]),
        ("denoising", "denoising.pt", ["--denoise", "strong"]),
    ],
)
def test_training_goes_on_from_a_model_or_a_checkpoint(isp, name, start, flags):
    unpacked(f"{name}.onnx")
    tiny_step = ["--steps", 1, "--rate", 1e-7, "--crops", 1, "--side", 32]
    train(isp, "--init", start, *flags, *tiny_step, "-o", "tuned.pt")
    isp("export", "tuned.pt", "-o", "tuned.onnx")
    assert difference_of_run(isp, name, "demosaic.model=tuned.onnx") < SAME_NETWORK


def test_an_interrupted_run_resumes(isp):
    train(isp, "-o", "interrupted.pt", "--resume")
    assert "finished" in train(isp, "-o", "interrupted.pt", "--resume", status=2).stderr


def test_a_portable_model_runs_in_a_pipeline(isp):
    model = f"demosaic.model={unpacked('portable.onnx')}"
    assert difference_of_run(isp, "clean", model) < SAME_NETWORK


def test_a_host_of_a_portable_model_takes_the_old_export_and_a_new_one(isp):
    """The new one may hold a better inpainter, so it is held to the picture less tightly."""
    isp("export", "clean.pt", "--portable", "-o", "new.onnx")
    cfa = isp_sdk.read("shoot/a.dng").metadata.cfa
    mosaic = np.take_along_axis(rgb("scene.png"), cfa.colours(64, 96)[..., None], 2)[..., 0]
    mosaic = (mosaic * ~cfa.holes(64, 96) / 255).astype(np.float32)
    for model, limit in ((unpacked("portable.onnx"), SAME_NETWORK), ("new.onnx", 3)):
        session = onnxruntime.InferenceSession(model)
        (pixels,) = session.run(["pixels"], {"mosaic": mosaic[None, None]})
        codes = pixels[0].transpose(1, 2, 0).clip(0, 1) * 255
        assert difference(codes, "pictures/portable.png") < limit


def developed_in_tiles(graph, codes, **controls):
    """As the docs told a host to."""
    session = onnxruntime.InferenceSession(graph)
    stated = session.get_modelmeta().custom_metadata_map
    assert {"gains", "matrix", "exposure"} <= json.loads(stated["isp_sdk.defaults"]).keys()
    (height, width), picture, tops, lefts, (halo,), (reduction,) = (
        [int(number) for number in stated[f"isp_sdk.{key}"].split()]
        for key in ("tile", "picture", "tops", "lefts", "halo", "reduction")
    )
    assert reduction == 1 < len(tops) * len(lefts)
    whole = np.zeros((*picture, 3), np.uint8)
    controls = {name: np.array(value, np.float32) for name, value in controls.items()}
    for top in tops:
        for left in lefts:
            place = np.s_[top : top + height, left : left + width]
            inputs = {"raw": codes[place], "origin": np.array([top, left], np.float32), **controls}
            (pixels,) = session.run(["pixels"], inputs)
            kept = np.s_[halo if top else 0 :, halo if left else 0 :]
            whole[place][kept] = pixels[kept]
    return whole


def test_a_host_of_a_graph_takes_the_old_export_and_a_new_one(isp):
    flags = shlex.split(f"--sensor board-2.yaml --tile 96 {LINEAR} {DAYLIGHT}")
    isp("export", *flags, "-o", "new.onnx")
    codes = np.asarray(isp_sdk.read("board.raw", sensor="board-2.yaml").samples)
    old, new = unpacked("camera.onnx"), "new.onnx"
    for graph in (old, new):
        assert difference(developed_in_tiles(graph, codes), "pictures/camera.png") < SAME
    controls = {"gains": [1.22, 1, 2.94], "exposure": -1}
    then, now = (developed_in_tiles(graph, codes, **controls) for graph in (old, new))
    assert np.abs(now - then.astype(float)).mean() < SAME < difference(now, "pictures/camera.png")


def test_a_dng_keeps_its_event_sites_and_noise():
    holes = isp_sdk.read("shoot/a.dng").metadata.cfa.holes(4, 4)
    assert np.argwhere(holes).tolist() == [[0, 0], [2, 2]]
    assert isp_sdk.read("shoot/day 2/b.dng").metadata.noise == pytest.approx((5e-3, 8e-3))


def test_a_profile_of_version_2_follows_the_gain():
    sensor, dump = isp_sdk.Sensor.load("board-2.yaml"), Path("board.raw").read_bytes()
    noise = [sensor.frame(dump, analogue_gain=gain).metadata.noise for gain in (1, 16)]
    assert np.allclose(noise, [(1.972e-5, 7.782e-4), (3.201e-4, 6.432e-3)], rtol=0.1, atol=0)


@pytest.mark.parametrize("file", sorted(HERE.glob("stored/pipelines/*")), ids=lambda f: f.stem)
def test_a_copy_of_a_built_in_loads_and_the_built_in_keeps_its_stages_names(file):
    assert (
        isp_sdk.Pipeline.load(file).stages.keys() <= isp_sdk.Pipeline.load(file.stem).stages.keys()
    )


def test_a_batch_goes_on_from_its_report():
    """The shoot and the pictures have moved and have other times, so only their hashes tell."""
    report = Path("developed/isp-batch.jsonl")
    records = {r["output"]: r for r in map(json.loads, report.read_text().splitlines())}
    shutil.copytree("developed", "released")
    options = {"match": "a.dng", "threads": 1, "memory_gib": 0.5}
    summary = isp_sdk.run_batch("shoot", "developed", "finished.yaml", **options)
    assert (summary.done + summary.up_to_date, summary.failed) == (1, 0)
    assert difference(rgb("developed/a.png"), "released/a.png") < SAME
    kept = {r["output"]: r for r in map(json.loads, summary.report.read_text().splitlines())}
    assert records["a.png"].keys() <= kept["a.png"].keys()
    untouched = records["day 2/b.png"] | {"version": 0}
    assert untouched.items() <= (kept["day 2/b.png"] | {"version": 0}).items()
