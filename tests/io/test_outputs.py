import io
import shutil
import struct
import subprocess

import cv2
import numpy as np
import pytest
import tifffile
from dng_builder import area, build, directory, gain_map, opcodes, pattern
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms
from scenes import BAYER, HYBRID, QUAD, X_TRANS, capture, develop, libraw_linear, photo, ramps

import isp_sdk
from isp_sdk.io.exif import find_exif
from isp_sdk.tools.training.scores import psnr
from isp_sdk.tools.training.simulate import challenge_capture

SHOT = {
    33434: (5, [0.004]),
    34855: (3, [400]),
    36867: (2, "2024:05:06 07:08:09"),
    37500: (7, b"maker's"),
}


@pytest.fixture
def tagged(tmp_path):
    """A big-endian portrait capture with EXIF."""
    frame = capture()
    raw = pattern(QUAD) | {50714: (4, [512]), 50717: (4, [16383])}
    main = {271: (2, "Acmé"), 274: (3, [6]), 50728: (5, frame.metadata.neutral), 34665: (4, [0])}
    main[34665] = (4, [len(build(frame.samples, raw, main))])
    contents = build(frame.samples, raw, main, order=">")
    (tmp_path / "in.dng").write_bytes(contents + directory(SHOT, ">", len(contents)))
    return tmp_path / "in.dng"


@pytest.mark.parametrize(
    ("name", "depth", "tolerance"),
    [
        ("a.png", None, 0.51 / 255),
        ("a.PNG", 16, 1e-5),
        ("a.tif", None, 1e-5),
        ("a.tiff", "float", 0),
        ("a.npy", None, 0),
    ],
)
def test_lossless_formats_hold_the_picture_upright(tmp_path, tagged, name, depth, tolerance):
    picture, path = develop(tagged), tmp_path / name
    picture.save(path, depth=depth)
    readers = {".npy": np.load, ".png": lambda p: cv2.imread(p, cv2.IMREAD_UNCHANGED)[..., ::-1]}
    pixels = readers.get(path.suffix.lower(), tifffile.imread)(path)
    scale = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    assert np.abs(pixels / scale - np.rot90(picture.samples, -1)).max() <= tolerance


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize("space", ["srgb", "display-p3", "rec2020"])
def test_profile_and_exif_as_another_library_reads_them(tmp_path, tagged, name, space):
    develop(tagged, color_correction__space=space).save(tmp_path / name, depth=8, quality=100)
    with Image.open(tmp_path / name) as image:
        exif, shot = image.getexif(), image.getexif().get_ifd(34665)
        profile = io.BytesIO(image.info["icc_profile"])
        in_srgb = np.asarray(
            ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"))
        )
        unconverted = np.asarray(image)
    expected = develop(tagged).to_uint8()
    assert psnr(in_srgb, expected) > 45
    assert (psnr(unconverted, expected) > 45) == (space == "srgb")
    assert (exif[274], exif[271].encode("latin-1")) == (1, "Acmé".encode())
    assert (shot[33434], shot[34855], shot[36867]) == (0.004, 400, "2024:05:06 07:08:09")
    assert 37500 not in shot


@pytest.mark.parametrize("marker", [b"FUJIFILM...Exif\0\0", b"....ftypcrx ...CMT1"])
def test_exif_inside_makers_containers(marker):
    block = b"MM\0*\0\0\0\x08" + directory({272: (2, "Model 1")}, ">", 8)
    assert find_exif(io.BytesIO(marker + block)).main[272].data == b"Model 1\0"


@given(
    cfa=st.sampled_from([HYBRID, QUAD, QUAD.with_events([(1, 1), (2, 7)]), BAYER, X_TRANS]),
    phase=st.tuples(st.integers(0, 3), st.integers(0, 3)),
    orientation=st.integers(1, 8),
    extras=st.sets(st.sampled_from([50712, 50714, 50716, 50720, 51008, 51009, 51022])),
)
def test_a_written_dng_reads_back_whole(tmp_path, cfa, phase, orientation, extras):
    cfa = cfa.shifted(*phase)
    optional = {
        50712: (3, np.arange(16384) * 3), 50714: (5, [100.25]), 50716: (10, np.linspace(-3, 3, 24)),
        50720: (4, [21, 19]), 51008: opcodes((5, struct.pack(">3I2i", 0, 1, 0, 4, 6))),
        51009: opcodes(gain_map(area((0, 0, 0, 0)), [[1, 1.3]])), 51022: opcodes((1, bytes(68))),
    }  # fmt: skip
    raw = pattern(cfa.without_events()) | {code: optional[code] for code in extras}
    main = {
        274: (3, [orientation]),
        50730: (10, [0.35]),
        50722: (10, np.eye(3)),
        50779: (3, [17]),
        50727: (5, [1.1, 1, 1]),
    }
    (tmp_path / "a.dng").write_bytes(build(capture(cfa, ramps(24, 32)).samples, raw, main))
    first = isp_sdk.read(tmp_path / "a.dng", cfa=cfa, events=None if cfa.events else "none")
    isp_sdk.write(first, tmp_path / "b.dng")
    second = isp_sdk.read(tmp_path / "b.dng")

    assert np.array_equal(second.samples, first.samples)
    assert (second.metadata.cfa, second.metadata.layers.origin("events")) == (cfa, "file")
    assert [o.encoded for o in second.metadata.opcodes] == [
        o.encoded for o in first.metadata.opcodes
    ]
    pictures = [
        develop(frame, "bayer", demosaic__model="linear").to_uint8() for frame in (first, second)
    ]
    assert np.array_equal(*pictures)


def test_frames_without_colour_or_linearity_survive_a_dng(tmp_path):
    bare = isp_sdk.Frame.from_array(capture().samples, "hybridevs", 512, 16383)
    isp_sdk.write(bare, tmp_path / "a.dng")
    assert psnr(develop(tmp_path / "a.dng").to_uint8(), develop(bare).to_uint8()) > 60
    encoded = challenge_capture(photo(), HYBRID)
    isp_sdk.write(encoded, tmp_path / "b.dng")
    assert (
        psnr(
            develop(tmp_path / "b.dng", white_balance__gains="1,1,1").to_uint8(),
            develop(encoded, "mipi2024").to_uint8(),
        )
        > 50
    )


@pytest.fixture
def written_dngs(tmp_path, tagged, isp):
    isp_sdk.write(capture(BAYER, ramps()), "bayer.dng")
    isp_sdk.write(capture(HYBRID, ramps()), "hybrid.dng")
    isp("run", "hybrid.dng", "-o", "linear.dng")
    develop("hybrid.dng", color_correction__space="rec2020").save("baked.dng")
    isp_sdk.write(isp_sdk.read(tagged), "exif.dng")


@pytest.mark.parametrize("name", ["bayer.dng", "linear.dng", "baked.dng"])
def test_libraw_and_we_develop_our_dngs_correctly(written_dngs, name):
    linear = libraw_linear(name)
    theirs = develop(
        isp_sdk.Frame.from_array(linear), "linear", white_balance__gains="1,1,1"
    ).to_uint8()
    assert psnr(theirs[4:-4, 4:-4], ramps()[4:-4, 4:-4]) > 46
    assert (
        psnr(develop(name, "bayer" if name == "bayer.dng" else "linear").to_uint8(), ramps()) > 46
    )


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_validates_what_we_write(tmp_path, tagged, written_dngs):
    for name in ("a.jpg", "a.png", "a.tif"):
        develop(tagged).save(name)
    tagged.unlink()
    names = sorted(path.name for path in tmp_path.iterdir())
    report = subprocess.run(
        ["exiftool", "-q", "-s3", "-a", "-validate", "-warning", "-error", *names],
        capture_output=True,
        text=True,
    )
    assert report.stdout.split() == ["OK"] * 8


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_event_sites_survive_an_edit_of_the_xmp(written_dngs):
    subprocess.run(["exiftool", "-q", "-xmp:rating=5", "hybrid.dng"], check=True)
    assert isp_sdk.read("hybrid.dng").metadata.cfa == HYBRID
