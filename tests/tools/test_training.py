import logging
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import skimage.data
import skimage.metrics
import torch
from networks import OWN_FILTERS
from scenes import HYBRID, capture, develop, photo

import isp_sdk
from isp_sdk import stages
from isp_sdk.filters.demosaicing.linear import covariance_of
from isp_sdk.network.model_file import ModelFile
from isp_sdk.tools.training import loop, setup
from isp_sdk.tools.training.batches import CropSource, Example
from isp_sdk.tools.training.checkpoint import Checkpoint
from isp_sdk.tools.training.distil import distil
from isp_sdk.tools.training.examples import load_examples
from isp_sdk.tools.training.objective import Objective
from isp_sdk.tools.training.recipe import Recipe
from isp_sdk.tools.training.scores import psnr, ssim
from isp_sdk.tools.training.simulate import challenge_capture, sample_mosaic

SMALL = ["train", "photos", "--preset", "bmtnet-fast", "--crops", 4, "--side", 32]


@pytest.fixture(autouse=True)
def photos(isp):
    Path("photos").mkdir()
    cv2.imwrite("photos/a.png", skimage.data.chelsea()[..., ::-1])
    torch.set_num_threads(1)


def crop_source(examples, shape, crops):
    budget = {"minutes": None, "steps": 1, "seed": 0, "rate": 1}
    recipe = Recipe(cfa="hybridevs", crops=crops, side=32, camera_share=1, **budget)
    return CropSource(examples, shape, covariance_of(False), recipe)


def test_it_learns_exports_and_drops_into_a_pipeline(isp):
    scores = []
    for steps in (1, 200):
        isp(*SMALL, "--camera-share", 0.3, "--steps", steps, "-o", f"{steps}.pt")
        isp("export", f"{steps}.pt", "-o", "mine.onnx")
        onnx.checker.check_model("mine.onnx")
        scores.append(psnr(develop(capture(), demosaic__model="mine.onnx").to_uint8(), photo()))
    assert scores[1] > scores[0] + 0.2 > 31.5


def test_a_resumed_run_ends_where_an_unbroken_one_does(isp, monkeypatch):
    isp(*SMALL, "--steps", 6, "-o", "unbroken.pt")
    isp(*SMALL, "--steps", 6, "--seed", 1, "-o", "other.pt")
    save = Checkpoint.save

    def save_and_stop(checkpoint, path):
        save(checkpoint, path)
        if checkpoint.runs[-1].step == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SAVE_EVERY_SECONDS", 0)
        patch.setattr(Checkpoint, "save", save_and_stop)
        isp(*SMALL, "--steps", 6, "-o", "broken.pt", status=130)
    isp("train", "photos", "--resume", "-o", "broken.pt")
    unbroken, resumed, other = (
        Checkpoint.load(Path(f"{n}.pt")).weights for n in ("unbroken", "broken", "other")
    )
    assert all(torch.equal(resumed[name], weight) for name, weight in unbroken.items())
    assert not all(torch.equal(other[name], weight) for name, weight in unbroken.items())


def test_a_diverged_run_keeps_its_last_good_checkpoint(isp):
    result = isp(*SMALL, "--steps", 4, "--rate", 1e30, "-o", "wild.pt", status=1)
    assert "diverged" in result.stderr
    assert Checkpoint.load(Path("wild.pt")).runs[-1].step == 0


def test_a_time_budget_and_a_second_run(isp):
    isp(*SMALL, "--minutes", 0.002, "--validation", "photos", "-o", "a.pt")
    isp(*SMALL, "--steps", 1, "--init", "a.pt", "-o", "b.pt")
    first, second = Checkpoint.load(Path("b.pt")).runs
    assert first.seconds >= 0.12
    assert first.validation_psnr > 30
    assert second.step == 1


@pytest.mark.parametrize("network", ["inpainter", "bmtnet-fast", "bmtnet-fast --denoise strong"])
def test_training_in_bfloat16_learns(isp, monkeypatch, network):
    """On one small batch, over and over: most CPUs emulate bfloat16, slowly."""
    batches, errors, autocast = [], [], []

    class OnTheFirstBatch(Objective):
        def __call__(self, batch, picked_share):
            batches.append(batch)
            result = super().__call__(batches[0], picked_share)
            errors.append(result.crops)
            autocast.append(torch.is_autocast_enabled(errors[0].device.type))
            return result

    monkeypatch.setattr(loop, "_has_fast_bfloat16", lambda device: True)
    monkeypatch.setattr(loop, "Objective", OnTheFirstBatch)
    budget = "--crops", 1, "--steps", 12, "--rate", 0.2  # all of it is within the warm-up
    isp(*SMALL, "--preset", *network.split(), *budget, "--other-sites-share", 0, "-o", "a.pt")
    assert autocast == [True] * 12
    assert errors[-1].item() < 0.85 * errors[0].item()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "budget"),
        (["--steps", 1, "--cfa", "RGB/GBR/BRG"], "can't be trained"),
        (["--steps", 1, "--init", "photos/a.png"], "not a whole checkpoint"),
        (["--steps", 1, "-o", "photos/a.png"], "exists"),
        (["--resume"], "no such checkpoint"),
    ],
)
def test_wrong_calls(isp, arguments, message):
    assert message in isp(*SMALL, "-o", "a.pt", *arguments, status=2).stderr


def test_fine_tuning_starts_from_a_shipped_model(isp):
    sites = "ERGG/RRGG/GGEB/GGBB"
    isp(
        *SMALL[:2],
        *SMALL[4:],
        "--init",
        "bmtnet-fast",
        "--cfa",
        sites,
        "--noise",
        1e-4,
        1e-3,
        "--steps",
        3,
        "-o",
        "a.pt",
    )
    isp("export", "a.pt", "-o", "mine.onnx")
    contract = ModelFile.load(Path("mine.onnx")).contract
    assert (contract.pattern, len(contract.commands) > 1) == (sites, True)
    tuned, shipped = (
        develop(capture(), demosaic__model=m).to_uint8() for m in ("mine.onnx", "bmtnet-fast")
    )
    assert 45 < psnr(tuned, shipped) < 99


def test_a_grown_network_starts_with_the_same_picture(isp):
    tuning = "train", "photos", "--validation", "photos", "--crops", 1, "--steps", 1, "--rate", 1e-9
    isp(*SMALL, "--preset", "bmtnet", "--steps", 8, "--rate", 0.05, "-o", "small.pt")
    isp(*tuning, "--init", "small.pt", "-o", "same.pt")
    isp(*tuning, "--init", "small.pt", "--preset", "bmtnet-large", "-o", "grown.pt")
    same, grown = (Checkpoint.load(Path(name)) for name in ("same.pt", "grown.pt"))
    assert len(grown.architecture.passes) > len(same.architecture.passes)
    assert grown.runs[1].validation_psnr == pytest.approx(same.runs[1].validation_psnr, abs=0.001)
    refused = isp(*tuning, "--init", "small.pt", "--preset", "bmtnet-fast", "-o", "a.pt", status=2)
    assert "not the start" in refused.stderr


def test_the_paper_preset_learns_exports_and_runs(isp):
    scores, outputs, scene = [], [], photo(64, 96)
    for steps in (1, 25):
        budget = "--crops", 2, "--rate", 0.03, "--steps", steps  # all of it is within the warm-up
        isp(*SMALL, "--preset", "paper", *budget, "-o", f"{steps}.pt")
        network = Checkpoint.load(Path(f"{steps}.pt")).network()
        source = crop_source([Example(scene)], network.shape, 1)
        network.register_forward_hook(lambda _, inputs, output: outputs.append(output[0].numpy()))
        scores.append(loop._psnr([source.whole(Example(scene))], Objective(network, None)))
    assert scores[1] > scores[0] + 2
    isp("export", "25.pt", "-o", "paper.onnx")
    frame = challenge_capture(scene, HYBRID)
    settings = {"demosaic__model": "paper.onnx", "event_inpaint__model": "linear"}
    pixels = develop(frame, "mipi2024", **settings).to_uint8()
    in_torch = np.rint(255 * outputs[-1].clip(0, 1)).astype(np.uint8)
    assert psnr(pixels, scene) == pytest.approx(psnr(in_torch, scene), abs=0.2)
    with pytest.raises(isp_sdk.ConfigError, match="packed engine can't"):
        develop(frame, "mipi2024", demosaic__engine="packed", **settings)


def test_the_encoder_learns_from_its_teacher_and_then_stays_frozen(isp, caplog):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    tiny = Dinov2Config(hidden_size=64, num_hidden_layers=1, num_attention_heads=2, image_size=112)
    Dinov2Model(tiny).save_pretrained("teacher")
    whole = skimage.data.astronaut()
    crops = [Example(whole[y : y + 128, x : x + 128]) for y in (0, 128, 256) for x in (0, 128, 256)]
    with caplog.at_level("INFO", "isp_sdk"):
        logging.getLogger("isp_sdk.tools.training.distil").addHandler(caplog.handler)
        distil("teacher", crops * 8, [])
    assert caplog.records[-1].args[0] > 0.7

    large = *SMALL, "--preset", "bmtnet-large", "--steps", 2
    isp(*large, "-o", "a.pt")
    trained, shipped = setup.encoder_of("a.pt"), setup.encoder_of("bmtnet-large")
    assert all(torch.equal(trained[name], weight) for name, weight in shipped.items())
    assert "can't be loaded" in isp(*large, "--teacher", "photos", "-o", "b.pt", status=2).stderr


def test_challenge_pairs_are_trained_on_as_they_are(isp):
    isp("simulate", "photos/a.png", "-o", "photos/input/a.bin")
    (example,) = load_examples(Path("photos"), 16)
    batch = crop_source([example], OWN_FILTERS, 8).batch(0)
    truth = np.stack([sample_mosaic(target, HYBRID) for target in batch.target])
    assert np.abs(batch.mosaic[:, 12:-12, 12:-12] - truth * ~HYBRID.holes(32, 32)).max() < 0.001
    isp(
        *SMALL[:2],
        *SMALL[4:],
        "--init",
        "bmtnet-fast",
        "--steps",
        2,
        "--validation",
        "photos",
        "-o",
        "a.pt",
    )
    assert Checkpoint.load(Path("a.pt")).runs[0].validation_psnr > 36
    Path("photos/b.bin").touch()
    assert "one photo named b" in isp(*SMALL, "--steps", 1, "-o", "b.pt", status=1).stderr


def test_a_portable_model_does_the_stages_work_in_standard_operators(isp):
    isp("export", "bmtnet-fast", "--portable", "-o", "mobile.onnx")
    model = onnx.load("mobile.onnx")
    assert {entry.domain for entry in [*model.opset_import, *model.graph.node]} == {""}
    mine = stages.OnnxModel(
        model="mobile.onnx", takes="mosaic", gives="camera_rgb", encoding="srgb", alignment=16
    )
    frame = challenge_capture(photo(), HYBRID)
    pixels = isp_sdk.Pipeline([stages.BlackLevel(), mine]).run(frame).to_uint8()
    for name in ("bmtnet-fast", "mobile.onnx"):
        assert psnr(pixels, develop(frame, "mipi2024", demosaic__model=name).to_uint8()) > 53


def test_ssim_agrees_with_scikit_image():
    blurred = cv2.blur(photo(), (3, 3))
    expected = skimage.metrics.structural_similarity(
        blurred, photo(), channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(blurred, photo()) == pytest.approx(expected, abs=1e-6)
