"""`.cube` files, and the stage that applies them."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scenes import capture, develop

import isp_sdk
from isp_sdk import Domain, Frame, Pipeline, stages
from isp_sdk.color import cube
from isp_sdk.core.metadata import Metadata

PIXELS = np.random.default_rng(0).random((20, 30, 3), np.float32)
PIXELS[0, :8], PIXELS[1] = list(product((0, 1), repeat=3)), PIXELS[1, :, :1]


def rows(size, function=lambda r, g, b: (r, g, b)):
    """Red changes fastest."""
    points = product(np.linspace(0, 1, size), repeat=3)
    return "".join("{:.6f} {:.6f} {:.6f}\n".format(*function(r, g, b)) for b, g, r in points)


SWAP = 'TITLE "Café #1"\nLUT_3D_SIZE 3\n' + rows(3, lambda r, g, b: (g, b, r / 2))
SWAPPED = PIXELS[..., [1, 2, 0]] * [1, 1, 0.5]
LINE = "LUT_1D_SIZE 2\n0 0 0\n1 1 1\n"


@pytest.fixture
def through(tmp_path):
    def apply(contents):
        path = tmp_path / "look.cube"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return stages.Lut(file=path)(Frame(PIXELS, Domain.DISPLAY, Metadata())).samples

    return apply


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SWAP, SWAPPED),
        # Only tetrahedra give these from the corners alone.
        (
            "LUT_3D_SIZE 2\n" + rows(2, lambda *c: (min(c), sorted(c)[1], max(c))),
            np.sort(PIXELS),
        ),
        (
            "LUT_1D_SIZE 3\n0 1 0\n0.25 0.5 1\n1 0 0\n",
            np.dstack(
                [
                    np.interp(PIXELS[..., channel], [0, 0.5, 1], curve)
                    for channel, curve in enumerate([(0, 0.25, 1), (1, 0.5, 0), (0, 1, 0)])
                ]
            ),
        ),
        (
            "DOMAIN_MIN 0 -1 0.25\nDOMAIN_MAX 2 1 0.75\nLUT_3D_SIZE 2\n" + rows(2),
            (PIXELS - [0, -1, 0.25]) / [2, 2, 0.5],
        ),
        ("LUT_1D_INPUT_RANGE 0 4\n" + LINE, PIXELS / 4),
        (
            "LUT_3D_SIZE 2\nLUT_1D_SIZE 2\nLUT_1D_INPUT_RANGE 0 2\nLUT_3D_INPUT_RANGE 0 4\n"
            "0 0 0\n4 2 1\n" + rows(2, lambda r, g, b: (b, g, r)),
            (PIXELS * [4, 2, 1] / 8)[..., ::-1],
        ),
        ("LUT_IN_VIDEO_RANGE\n" + LINE, (64 + 876 * PIXELS) / 1023),
        ("LUT_OUT_VIDEO_RANGE\n" + LINE, (1023 * PIXELS - 64) / 876),
    ],
    ids=["3D", "tetrahedral", "1D", "domain", "range", "shaper", "video in", "video out"],
)
def test_tables_mean_what_the_format_says(through, text, expected):
    assert np.allclose(through(text), expected.clip(0, 1), atol=2e-6)


@pytest.mark.parametrize(
    "contents",
    [
        SWAP.replace("\n", "\r\n").encode("utf-8-sig"),
        SWAP.replace("\n", "\r").encode("cp1252"),
        SWAP.encode("utf-16"),
        SWAP.lower().replace(" ", "\t").replace("\n", "  # a remark\n\n  ").rstrip(),
        SWAP.replace("0.500000", "5e-1"),
    ],
    ids=["BOM and CRLF", "Windows-1252 and CR", "UTF-16", "typed", "exponents"],
)
def test_files_as_they_are_saved(through, contents):
    assert np.allclose(through(contents), SWAPPED, atol=2e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no LUT_3D_SIZE"),
        (SWAP[:-27], "27 rows, not 26"),
        (SWAP + "0 0 0\n", "27 rows, not 28"),
        (SWAP.replace("0.", "0,"), "line 3 .*decimal points"),
        (LINE.replace("1 1 1", "nan 1 1"), "line 3"),
        (LINE.replace("1 1 1", "1 1"), "line 3"),
        ("LUT_3D_SIZE 100000\n", "from 2 to 256"),
        ("DOMAIN_MAKS 2 2 2\n" + LINE, "line 1.*Did you mean 'domain_max'"),
        ("DOMAIN_MAX 1 0 1\n" + LINE, "not above its minimum"),
        ("DOMAIN_MAX 2 2 2\nLUT_1D_INPUT_RANGE 0 1\n" + LINE, "disagree"),
        ("LUT_1D_SIZE 3\n" + LINE, "line 2 gives LUT_1D_SIZE again"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_file_is_refused_on_loading(through, text, message):
    with pytest.raises(isp_sdk.ConfigError, match=rf"look\.cube: .*{message}"):
        through(text)


def test_a_file_past_the_limit_is_refused(through, monkeypatch):
    monkeypatch.setattr(cube, "MAX_BYTES", 100)
    with pytest.raises(isp_sdk.ConfigError, match="past the limit"):
        through(SWAP)


def test_a_path_starts_from_the_pipelines_folder(tmp_path):
    (tmp_path / "look.cube").write_text(LINE)
    (tmp_path / "mine.yaml").write_text("stages:\n  - {type: lut, file: look.cube}\n")
    assert Pipeline.load(tmp_path / "mine.yaml").stages["lut"].file == str(tmp_path / "look.cube")
    with pytest.raises(isp_sdk.ConfigError, match="there is no file"):
        Pipeline.load(tmp_path / "mine.yaml", {"lut.file": "look.cube"})


def test_a_changed_file_makes_a_batch_stale(isp):
    isp_sdk.write(capture(), "in/a.dng")
    plain = develop("in/a.dng", "photo", demosaic__model="linear").samples
    settings = ["lut.file=look.cube", "demosaic.model=linear", "tone.curve=none"]
    call = ["batch", "in", "-o", "out", "-p", "photo", "--to", "npy", "--threads", 1]
    for top in (1, 0.5):
        Path("look.cube").write_text(LINE.replace("1 1 1", f"{top} {top} {top}"))
        isp(*call, *(f"--set={setting}" for setting in settings))
        assert np.allclose(np.load("out/a.npy"), top * plain, atol=2 / 65535)
