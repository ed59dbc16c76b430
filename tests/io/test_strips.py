"""A picture that is encoded in strips decodes to what it would if it were encoded whole."""

from dataclasses import replace

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile

import isp_sdk
from isp_sdk.core.metadata import Metadata
from isp_sdk.io import strips
from isp_sdk.io.pixels import picture_pixels


@pytest.fixture(autouse=True)
def small_strips(monkeypatch):
    monkeypatch.setattr(strips, "_STRIP_PIXELS", 500)


def picture(shape=(101, 83), **facts):
    codes = np.random.default_rng(0).integers(0, 2**16, (*shape, 3), np.uint16)
    return isp_sdk.Picture(codes, isp_sdk.Domain.DISPLAY, replace(Metadata(), **facts))


@pytest.mark.parametrize(
    "facts", [{"orientation": code} for code in range(1, 9)] + [{"pixel_aspect": 1.5}], ids=str
)
def test_lossless_formats_hold_the_upright_pixels(tmp_path, facts):
    readers = {"png": imagecodecs.imread, "npy": np.load, "tif": tifffile.imread}
    for suffix, read in readers.items():
        for depth, dtype in ((8, np.uint8), (16, np.uint16)):
            picture(**facts).save(path := tmp_path / f"a.{suffix}", depth=depth)
            assert np.array_equal(read(path), picture_pixels(picture(**facts), dtype))


@pytest.mark.parametrize("shape", [(101, 83), (1, 1), (8, 700), (9, 700), (3000, 2)])
def test_a_jpeg_in_strips_decodes_as_a_whole_one(tmp_path, shape, capfd):
    picture(shape).save(tmp_path / "a.jpg", quality=90)
    options = [cv2.IMWRITE_JPEG_QUALITY, 90]
    options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    _, whole = cv2.imencode(".jpg", picture(shape).to_uint8()[..., ::-1], options)
    assert np.array_equal(cv2.imread(tmp_path / "a.jpg"), cv2.imdecode(whole, cv2.IMREAD_COLOR))
    assert not capfd.readouterr().err  # libjpeg only warns of a wrong marker


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_the_number_of_threads_changes_no_byte(tmp_path, monkeypatch, name):
    files = []
    for threads in (1, 3):
        monkeypatch.setattr(strips, "_threads", lambda count=threads: count)
        picture().save(tmp_path / name)
        files.append((tmp_path / name).read_bytes())
    assert files[0] == files[1]


def test_a_picture_too_tall_for_jpeg_is_refused(tmp_path):
    with pytest.raises(isp_sdk.OutputError, match="too large"):
        picture((65501, 1)).save(tmp_path / "a.jpg")
    assert not list(tmp_path.iterdir())
