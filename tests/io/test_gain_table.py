"""ProfileGainTableMap and ProfileGainTableMap2, against the DNG specification's own steps."""

import struct

import numpy as np
import pytest
from dng_builder import build
from scenes import ramps

import isp_sdk
from isp_sdk import InputError, Pipeline
from isp_sdk.color.spaces import prophoto_to_rgb, rgb_to_xyz
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.io.photos import read_photo
from isp_sdk.tools.hdr_scene import lit
from isp_sdk.tools.training.scores import psnr

FIRST, SECOND = 52525, 52544
SRGB = {50721: (10, np.linalg.inv(rgb_to_xyz("srgb"))), 50728: (5, [1, 1, 1])}
WEIGHTS = 0.2, 0.3, 0.1, 0.1, 0.3
DIM = srgb_decode(ramps(32, 48) / np.float32(255)) / 8


def table(gains, order="<", *extension, spacing=(1, 0.5), origin=(0, 0.25)):
    header = *gains.shape[:2], *spacing, *origin, gains.shape[2], *WEIGHTS, *extension
    layout = order + "2I4dI5f" + "I3f" * bool(extension)
    return 7, struct.pack(layout, *header) + gains.astype(gains.dtype.newbyteorder(order)).tobytes()


@pytest.fixture
def read(tmp_path):
    def read(light, tags=None, order="<"):
        codes = np.rint(light * 65535).astype(np.uint16)
        (tmp_path / "a.dng").write_bytes(build(codes, tags, SRGB, order=order))
        return isp_sdk.read(tmp_path / "a.dng")

    return read


def developed(frame, **settings):
    return Pipeline.load("linear", {f"tone.{k}": v for k, v in settings.items()}).run(frame)


@pytest.mark.parametrize(
    ("order", "kind", "gamma"),
    [("<", None, 1), (">", None, 1), ("<", 0, 0.5), (">", 1, 2), ("<", 2, 1), (">", 3, 0.25)],
)
def test_each_form_gives_the_picture_of_its_gains(read, order, kind, gamma):
    # The gain rises from 2 by 1 across the middle half, and by a quarter with each of 8 levels.
    gains = np.float32(2 + np.arange(2)[:, None] + np.arange(8) / 4)[None]
    tags = {50730: (10, [1]), FIRST: table(gains if kind is None else gains * 0, order)}
    if kind is not None:
        dtype = np.dtype(["u1", "u2", "f2", "f4"][kind])
        stored = np.rint((gains - 1) / 4 * np.iinfo(dtype).max) if kind < 2 else gains
        tags[SECOND] = table(stored.astype(dtype), order, kind, gamma, 1, 5)
    rimm = 2 * DIM @ np.linalg.inv(prophoto_to_rgb("srgb")).T
    level = (np.dstack([rimm, rimm.min(axis=2), rimm.max(axis=2)]) @ WEIGHTS) ** gamma * 8
    across = (((np.arange(48) + 0.5) / 48 - 0.25) / 0.5).clip(0, 1)
    plain = read(DIM * (2 + across + level / 4)[..., None], {50730: (10, [1])})
    assert psnr(developed(read(DIM, tags, order)).to_uint8(), developed(plain).to_uint8()) > 55


def test_white_stays_white_where_the_table_holds_highlights_back(read):
    tags = {50730: (10, [2]), FIRST: table(np.float32([[[1, 0.5, 0.25]]]))}
    assert developed(read(np.ones((8, 8, 3)), tags)).to_uint8().min() == 255


def test_the_colorimetric_picture_leaves_it_out_and_says_so(read):
    picture = developed(read(DIM, {FIRST: table(np.float32([[[4]]]))}), curve="none")
    assert np.array_equal(picture.samples, developed(read(DIM), curve="none").samples)
    assert "ProfileGainTableMap" in picture.notes[0]


def test_a_written_dng_keeps_it(read, tmp_path):
    gains = np.random.default_rng(0).uniform(1, 4, (2, 3, 4)).astype(np.float32)
    frame = read(DIM, {SECOND: table(gains, "<", 3, 0.5, 1, 1)})
    isp_sdk.write(frame, tmp_path / "b.dng")
    again = developed(isp_sdk.read(tmp_path / "b.dng"))
    assert psnr(again.to_uint8(), developed(frame).to_uint8()) > 60


@pytest.mark.parametrize(
    "tag",
    [
        (7, bytes(20)),
        (7, table(np.ones((2, 2, 4), np.float32))[1][:-4]),
        table(np.float32([[[1, np.nan]]])),
        table(np.float32([[[-1]]])),
        table(np.ones((2, 2, 1), np.float32), spacing=(0, 1)),
    ],
)
def test_a_damaged_one_is_named(read, tag):
    with pytest.raises(InputError, match="ProfileGainTableMap"):
        read(DIM, {FIRST: tag})


@pytest.mark.parametrize("pipeline", ["linear", "photo"])
def test_the_reported_file(read, data, pipeline):
    plain = read(lit(read_photo(data / "cases/reported/expected.png"), 0))
    frames = isp_sdk.read(data / "cases/reported/gain_table_map.dng"), plain
    assert psnr(*(Pipeline.load(pipeline).run(frame).to_uint8() for frame in frames)) > 50
