"""Ultra HDR files, read by Google's libultrahdr and by the format's own equations."""

import io
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from scenes import QUAD

from isp_sdk import Pipeline, write
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.tools.hdr_scene import exposed

HDRGM = "{http://ns.adobe.com/hdr-gain-map/1.0/}"
ITEM = "{http://ns.google.com/photos/1.0/container/item/}"
PATCHES = [0.1, 0.3, 0.9]


def room(wall=0.03):
    """With three bright patches along its top."""
    scene = np.full((64, 96, 3), wall, np.float32)
    scene[:24] = np.repeat(PATCHES, 32)[:, None]
    return exposed(scene, QUAD, bits=16, noise=None)


def saved(tmp_path, frame, **settings):
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    pipeline = Pipeline.load("photo", {"demosaic.model": "linear", "tone.hdr": True} | overrides)
    pipeline.run(frame).save(tmp_path / "a.jpg")
    return (tmp_path / "a.jpg").read_bytes()


def decoded(data):
    return imagecodecs.ultrahdr_decode(data)[..., 1].astype(float)


def description(picture):
    return ElementTree.fromstring(picture.info["xmp"])[0][0]


@pytest.mark.parametrize("wall", [0.03, 0.01])
def test_libultrahdr_gets_the_scenes_own_ratios_back(tmp_path, wall):
    light = decoded(saved(tmp_path, room(wall), tone__exposure=2 if wall > 0.02 else 0))
    assert light[10, 16::32] / light[10, 16] == pytest.approx([1, 3, 9], rel=0.06)
    assert light[10, 80] > 4


def test_the_plain_picture_is_our_own_and_its_shadows_are_not_boosted(tmp_path):
    data, plain = saved(tmp_path, room(0.002)), saved(tmp_path, room(0.002), tone__hdr=False)
    pixels = np.asarray(Image.open(io.BytesIO(data)))
    assert np.array_equal(pixels, Image.open(io.BytesIO(plain)))
    light = decoded(data)
    assert light[50, 48] == pytest.approx(
        srgb_decode(pixels / np.float32(255))[50, 48, 1], rel=0.06
    )
    assert 20 < light[10, 80] <= 10000 / 203


def test_the_xmp_and_the_index_say_the_same_as_the_iso_metadata(tmp_path):
    data = saved(tmp_path, room(), tone__exposure=2)
    plain = Image.open(io.BytesIO(data))
    assert description(plain).get(HDRGM + "Version") == "1.0"
    assert plain.info["icc_profile"]
    first, second = (entry[0].attrib for entry in description(plain)[0][0])
    assert (first[ITEM + "Semantic"], second[ITEM + "Semantic"]) == ("Primary", "GainMap")
    length, entries = int(second[ITEM + "Length"]), plain._getmp()[0xB002]
    assert [entry["Size"] for entry in entries] == [len(data) - length, length]
    assert data.index(b"MPF\0") + 4 + entries[1]["DataOffset"] == len(data) - length

    gain_map = Image.open(io.BytesIO(data[-length:]))
    names = "GainMapMin", "GainMapMax", "Gamma", "OffsetSDR", "OffsetHDR"
    low, high, gamma, sdr, hdr = (float(description(gain_map).get(HDRGM + n)) for n in names)
    stops = low + (high - low) * (np.asarray(gain_map) / 255) ** (1 / gamma)
    light = (srgb_decode(np.asarray(plain) / np.float32(255))[..., 1] + sdr) * 2**stops - hdr
    assert np.median(abs(light / decoded(data) - 1)) < 0.02


@pytest.mark.parametrize("orientation", [1, 6])
def test_the_boost_follows_a_crop_and_a_turn(tmp_path, orientation):
    frame = room()
    frame = replace(frame, metadata=replace(frame.metadata, orientation=orientation))
    whole = decoded(saved(tmp_path, frame, tone__exposure=2))
    part = decoded(saved(tmp_path, frame, tone__exposure=2, crop__box="16,8,40,48"))
    assert np.quantile(abs(part / whole[8:56, 16:56] - 1), 0.9) < 0.05


def test_the_command_writes_a_jpeg_and_refuses_another_format(isp, tmp_path):
    write(room(), "room.dng")
    for _ in range(2):  # it knows its own result again
        isp("run", "room.dng", "--hdr", "--set", "demosaic.model=linear")
    assert decoded((tmp_path / "room.jpg").read_bytes()).max() > 1.2
    assert "Name a .jpg" in isp("run", "room.dng", "--hdr", "-o", "a.png", status=2).stderr
    assert "Name a .jpg" in isp("batch", ".", "--hdr", "--to", "tif", "-o", "b", status=2).stderr


@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not installed")
def test_exiftool_finds_no_fault(tmp_path):
    saved(tmp_path, room())
    call = ["exiftool", "-s3", "-validate", "-NumberOfImages", tmp_path / "a.jpg"]
    said = subprocess.run(call, capture_output=True, text=True, check=True).stdout
    # The format's own XMP has no packet wrapper, and older exiftools don't know the ISO segment.
    assert re.fullmatch(r"(OK|.*minor\))\n2\n", said)
