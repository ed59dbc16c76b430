"""The network in an HDR capture's shade, in a run and in a graph."""

import numpy as np
import pytest
from scenes import photo

from isp_sdk import Pipeline, Sensor
from isp_sdk.color.transfer import srgb_encode
from isp_sdk.core.cfa import CFA, FAMILIES
from isp_sdk.graph.tiling import TiledGraph
from isp_sdk.tools.export.camera import blank_frame, export_camera
from isp_sdk.tools.hdr_scene import exposed, lit
from isp_sdk.tools.training.scores import psnr

PHOTO, FAST = photo(96, 128), {"demosaic.model": "bmtnet-fast"}


def score(stops, settings=(), **sensor):
    frame = exposed(lit(PHOTO, 0) / 2**stops, FAMILIES["quad"], bits=22, **sensor)
    pipeline = Pipeline.load("quad_bayer", FAST | dict(settings))
    light = pipeline.run(frame, until="color_correction").samples * 2**stops
    return psnr(np.rint(255 * srgb_encode(light.clip(0, 1))).astype(np.uint8), PHOTO)


def test_the_shade_is_demosaiced_as_well_as_the_sun():
    assert score(9, noise=None) > score(0, noise=None) - 0.3


def test_noise_that_only_the_shade_shows_is_removed():
    assert score(15) > score(15, {"demosaic.denoise": 0}) + 2


@pytest.mark.parametrize("noise", ["", "shot_noise: 1e-6\nread_noise: 1e-6\n"])
def test_the_graph_agrees(tmp_path, noise):
    profile = "size: 128x96\ncfa: hybridevs\nformat: u32\nbits: 20\nblack: 256\n"
    (path := tmp_path / "sensor.yaml").write_text(profile + noise)
    sensor = Sensor.load(path)
    codes = exposed(lit(PHOTO, 0) / 256, CFA.parse("hybridevs"), bits=20).samples
    settings = {"tone.curve": "none", "tone.exposure": 8, "white_balance.gains": "1,1,1"}
    pipeline = Pipeline.load("hybridevs", FAST | settings | {"stuck_pixels.strength": 0})
    model = export_camera(pipeline.stages, blank_frame(sensor)).model
    pixels = TiledGraph(model.SerializeToString()).develop(codes)
    assert psnr(pixels, pipeline.run(sensor.frame(codes)).to_uint8()) > 46
