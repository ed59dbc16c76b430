"""`demosaic.denoise` and `demosaic.noise`."""

from dataclasses import replace

import numpy as np
import pytest
import skimage.data
from networks import OWN_FILTERS, exported, random_network
from scenes import BAYER, HYBRID, QUAD, X_TRANS, capture, develop, photo

import isp_sdk
from isp_sdk import Rect, stages
from isp_sdk.core.opcodes import gain_map
from isp_sdk.network.denoising import Denoising
from isp_sdk.pipeline import chain
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture

HIGH, MEDIUM, LOW = (SENSOR_GAINS[gain] for gain in ("high", "medium", "low"))
SCENE = photo(128, 160)


def score(frame, scene=SCENE, **settings):
    return psnr(develop(frame, "bayer", **settings).to_uint8(), scene)


@pytest.mark.parametrize("model", ["bmtnet", "bmtnet-fast", "bmtnet-large"])
@pytest.mark.parametrize("cfa", [HYBRID.shifted(1, 2), QUAD, BAYER.shifted(0, 1)], ids=str)
def test_the_network_beats_denoising_the_mosaic_first(cfa, model):
    scene = skimage.data.astronaut()[60:188, 140:300]  # fur is itself like noise, and a face is not
    frame = noisy_capture(scene, cfa, HIGH)
    separate = {"denoise__method": "dct", "sharpen__amount": 0, "demosaic__model": "bmtnet-fast"}
    before = psnr(develop(frame, "photo", **separate).to_uint8(), scene)
    assert score(frame, scene, demosaic__model=model) > before + 0.4


@pytest.mark.parametrize("model", ["bmtnet", "bmtnet-fast"])
@pytest.mark.parametrize("cfa", [HYBRID, BAYER], ids=str)
def test_faint_noise_is_better_removed_than_left(cfa, model):
    frame = noisy_capture(SCENE, cfa, LOW)
    assert score(frame, demosaic__model=model) > score(
        frame, demosaic__model=model, demosaic__denoise=0
    )


@pytest.mark.parametrize(("cfa", "model"), [(X_TRANS, "bmtnet"), (HYBRID, "linear")], ids=str)
def test_without_denoising_weights_the_mosaic_is_denoised_first(cfa, model):
    frame = noisy_capture(SCENE, cfa, HIGH)
    assert (
        score(frame, demosaic__model=model)
        > score(frame, demosaic__model=model, demosaic__denoise=0) + 3
    )


def test_the_noise_is_the_captures_or_given_and_never_guessed():
    stated, silent = (noisy_capture(SCENE, HYBRID, HIGH, stated=each) for each in (True, False))
    assert np.array_equal(develop(silent, demosaic__noise=HIGH).samples, develop(stated).samples)
    assert np.array_equal(develop(silent).samples, develop(stated, demosaic__denoise=0).samples)
    assert score(silent, demosaic__noise="estimate") > score(stated) - 0.7


def test_the_strength_multiplies_the_deviation():
    frame, doubled = noisy_capture(SCENE, HYBRID, MEDIUM), (4 * MEDIUM[0], 2 * MEDIUM[1])
    assert np.array_equal(
        develop(frame, demosaic__denoise=2).samples, develop(frame, demosaic__noise=doubled).samples
    )


@pytest.fixture(scope="module")
def of_version_2(tmp_path_factory):
    """It has no level, and corrects measured samples at any noise."""
    changes = {"denoising": Denoising(smoothing=(0,)), "flat_contrast": 0.0}
    network = random_network(OWN_FILTERS.model_copy(update=changes))
    return exported(network, tmp_path_factory.mktemp("version 2") / "random.onnx")


@pytest.mark.parametrize("shipped", [True, False])
def test_with_no_noise_stated_measured_samples_pass_through(shipped, of_version_2):
    model = "bmtnet" if shipped else of_version_2
    pipeline = isp_sdk.Pipeline.load("hybridevs", {"demosaic.model": model})
    mosaic = pipeline.run(capture(), until="white_balance").samples
    pixels = pipeline.run(capture(), until="demosaic").samples
    own = np.take_along_axis(pixels, HYBRID.colours(96, 128)[..., None], 2)[..., 0]
    assert np.abs(own - mosaic)[~HYBRID.holes(96, 128)].max() < 1e-5


def test_shaded_corners_are_cleaned_more():
    """The right half gets a quarter of the light. Knowing that, it is cleaned more."""
    shape, random = (96, 256), np.random.default_rng(0)
    shading = gain_map(np.array([[1, 1, 4, 4]], float)[..., None], shape)
    shading.apply(gains := np.ones(shape, np.float32), Rect(0, 0, *shape), QUAD)
    samples = np.float32(MEDIUM[0] * random.poisson(0.2 / gains / MEDIUM[0]))

    def residue(samples, opcodes):
        frame = isp_sdk.Frame.from_array(samples, QUAD, gains=(1, 1, 1))
        frame = replace(frame, metadata=replace(frame.metadata, opcodes=opcodes, noise=MEDIUM))
        chain = [stages.BlackLevel(), stages.LensShading(), stages.Demosaic(denoise=1)]
        return isp_sdk.Pipeline(chain).run(frame).samples[:, 180:].std()

    assert residue(samples, (shading,)) < 0.4 * residue(samples * gains, ())


@pytest.mark.parametrize("cfa", [HYBRID, BAYER], ids=str)
@pytest.mark.parametrize("noise", [HIGH, (1e-3, 2e-2)], ids=["shot", "read"])
@pytest.mark.parametrize("level", [16, 120])
def test_a_noisy_grey_keeps_its_level_and_shows_no_grid(cfa, noise, level):
    frame = noisy_capture(np.full((192, 192, 3), level, np.uint8), cfa, noise)
    pixels = develop(frame, "bayer").to_uint8()
    assert np.abs(pixels.mean(axis=(0, 1)) - level).max() < 4
    by_site = pixels.reshape(48, 4, 48, 4, 3).mean(axis=(0, 2))
    assert np.ptp(by_site, axis=(0, 1)).max() < 1.5


@pytest.mark.parametrize("cfa", [HYBRID, BAYER], ids=str)
def test_read_noise_takes_no_light_from_a_shadow(cfa):
    frame = noisy_capture(np.full((256, 256, 3), 16, np.uint8), cfa, (1e-3, 3e-2))
    pipeline, colors = isp_sdk.Pipeline.load("bayer"), cfa.colours(256, 256)
    mosaic = pipeline.run(frame, until="white_balance").samples
    measured = [mosaic[(colors == color) & ~cfa.holes(256, 256)].mean() for color in range(3)]
    means = pipeline.run(frame, until="demosaic").samples.mean(axis=(0, 1))
    assert means == pytest.approx(measured, abs=6e-4)  # the network alone loses twice that of red


@pytest.mark.parametrize("noise", [LOW, HIGH], ids=["faint", "strong"])
def test_tiles_leave_no_seams(noise, monkeypatch):
    frame = noisy_capture(photo(200, 320), HYBRID.shifted(1, 2), noise)
    shading = gain_map(np.array([[1, 1.2], [1.4, 1.1]])[..., None], (200, 320))
    frame = replace(frame, metadata=replace(frame.metadata, opcodes=(shading,)))
    whole = develop(frame).samples
    halves = [Rect(0, 0, 200, 21), Rect(0, 21, 19, 320), Rect(19, 21, 200, 320)]
    monkeypatch.setattr(chain, "split_into_tiles", lambda *_: halves)
    assert np.array_equal(develop(frame).samples, whole)


def test_a_stored_pipeline_and_the_remosaicer_do_not_denoise():
    frame = noisy_capture(SCENE, HYBRID, HIGH)
    assert (
        "shot"
        not in stages.Demosaic(model="linear")(stages.BlackLevel()(frame)).metadata.applied[
            "demosaic"
        ]
    )
    assert isp_sdk.Pipeline.load("remosaic").run(frame).metadata.noise == HIGH


@pytest.mark.parametrize(("stated", "limit"), [(True, 0.15), (False, 0.3)])
def test_grain_does_not_jump_as_the_noise_rises(stated, limit):
    """An estimate that is taken in full from one deviation on gives a jump of 0.45 codes."""
    pattern, grain = np.random.default_rng(0).standard_normal((128, 128), np.float32), []
    for shot in 2e-6 * 1.2 ** np.arange(26):
        samples = np.float32(0.18 + np.sqrt(0.18 * shot) * pattern)
        frame = isp_sdk.Frame.from_array(samples, HYBRID, gains=(1, 1, 1))
        picture = develop(frame, demosaic__noise=(shot, 0) if stated else "estimate").samples
        grain.append(255 * picture[16:-16, 16:-16].std(axis=(0, 1)).mean())
    assert np.abs(np.diff(grain)).max() < limit
