"""A capture's layers are resolved once, before any stage."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import yaml
from scenes import BAYER, HYBRID, QUAD, capture, linear_light, photo

import isp_sdk
from isp_sdk import ConfigError, Domain, Pipeline, Stage, Step
from isp_sdk.core.cfa import repeat_tile
from isp_sdk.core.layers import Layers
from isp_sdk.core.levels import Levels
from isp_sdk.stages import BlackLevel, EventInpaint

BLACKS = np.array([[400.0, 500], [600, 700]])


def changed(frame, **facts):
    return replace(frame, metadata=replace(frame.metadata, **facts))


def quads_tagged_as_bayer():
    """With a black level for each of the tag's colours. Gives the true light."""
    frame = capture(QUAD)
    light = frame.samples - 512.0
    codes = light + repeat_tile(np.kron(BLACKS, np.ones((2, 2))), *light.shape)
    levels = Levels(BLACKS[..., None], frame.metadata.levels.white)
    tagged = changed(frame, cfa=BAYER, levels=levels, layers=Layers())
    isp_sdk.write(replace(tagged, samples=codes.astype(np.uint16)), "a.dng")
    return light / (16383 - 700)


class Onlooker(Stage):
    """Stands for a plugin that comes first, and knows nothing of recognition."""

    domains: ClassVar = {Domain.RAW_MOSAIC: Domain.RAW_MOSAIC}

    def prepare(self, source):
        return Step(source.metadata, applied={"cfa": source.metadata.cfa})


def test_a_plugin_is_given_the_true_pattern():
    frame = changed(capture(HYBRID), cfa=BAYER, layers=Layers())
    assert Pipeline({"first": Onlooker()}).run(frame).applied["first"]["cfa"] == HYBRID


def test_a_later_stages_sites_reach_the_earlier_stages():
    fill = EventInpaint(sites="0,1", model="linear")
    stages = {"first": Onlooker(), "levels": BlackLevel(), "fill": fill}
    assert Pipeline(stages).run(capture(QUAD)).applied["first"]["cfa"].event_sites() == [(0, 1)]


def test_each_part_goes_to_the_highest_layer_that_states_it(isp):
    isp_sdk.write(capture(), "a.dng")
    Path("s.yaml").write_text("cfa: quad-rggb\nblack: 500\nwhite: 16000\n")
    frame = isp_sdk.read("a.dng", sensor="s.yaml", white=15000)
    result = BlackLevel(black=490, white=14000)(frame).metadata
    assert result.applied["black_level"] == {"black": 490, "white": 15000}
    origins = [result.layers.origin(part) for part in ("white", "black", "cfa", "events")]
    assert origins == ["caller", "pipeline", "profile", "file"]
    assert frame.metadata.levels.black.item() == result.layers.profile.black.item() == 500


@pytest.mark.parametrize("given", [{}, {"cfa": "quad-rggb"}, {"sensor": "s.yaml"}])
def test_a_tags_blacks_go_to_their_cells_whoever_names_the_quads(isp, given):
    light = quads_tagged_as_bayer()
    Path("s.yaml").write_text("cfa: quad-rggb\n")
    assert np.allclose(linear_light(isp_sdk.read("a.dng", **given)), light, atol=1e-6)


def test_an_import_takes_the_blacks_of_the_true_pattern(isp):
    quads_tagged_as_bayer()
    isp("calibrate", "import", "a.dng")
    black = yaml.safe_load(Path("sensor.yaml").read_text())["black"]
    assert np.array_equal(black, np.kron(BLACKS, np.ones((2, 2))))


def test_an_import_lists_no_focus_pixels_and_no_removed_noise(isp):
    frame = changed(capture(BAYER, photo(192, 256)), noise=(0.0, 0.0))
    frame.samples[5::16, 4::16] = (frame.samples[5::16, 4::16] + 512) // 2
    isp_sdk.write(frame, "a.dng")
    assert "focus pixels" in isp("info", "a.dng").stdout
    isp("calibrate", "import", "a.dng")
    assert not {"dead_pixels", "shot_noise"} & set(yaml.safe_load(Path("sensor.yaml").read_text()))


def test_info_tells_of_early_clipping_and_of_monochrome(isp):
    frame = capture(BAYER)
    frame.samples[20:70, 30:100] = 11900
    isp_sdk.write(replace(frame, samples=frame.samples.clip(0, 11900)), "a.dng")
    assert "clip at 11900" in isp("info", "a.dng").stdout
    assert "none: monochrome" in isp("info", "a.dng", "--cfa", "mono").stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"frame": np.zeros((4, 4, 3))}, "frame"),
        ({"path": None}, "path"),
        ({"path": b"a.png"}, "path"),
        ({"quality": "high"}, "quality"),
        ({"depth": np.array([8, 16])}, "depth"),
    ],
)
def test_write_names_an_argument_of_the_wrong_type(isp, arguments, named):
    with pytest.raises(ConfigError, match=f"^{named} can't be"):
        isp_sdk.write(**{"frame": capture(), "path": "a.dng"} | arguments)
    assert not list(Path().iterdir())
