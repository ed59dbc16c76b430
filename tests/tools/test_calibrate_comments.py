"""A step changes a profile's text only where it changes a value."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from isp_sdk.sensor.formatting import format_profile
from isp_sdk.sensor.parsing import parse_profile
from isp_sdk.sensor.profile import Illuminant
from isp_sdk.tools.calibrate.lights import with_light
from isp_sdk.tools.calibrate.rewriting import rewritten

TYPED = """\
# Board 7
version: 1
camera: Ann's board#2   # it's the spare

# From the data sheet
cfa: quad-grbg
bits: 10
size: 64x48
black: 64  # don't trust it
color:
  # by the window
  - kelvin: 6500  # a guess
    gains: [2, 1, 1.5]
    # from the vendor's "tool"
    matrix: [[1.5, -0.3, -0.2], [-0.3, 1.6, -0.3], [0, -0.5, 1.5]]
  # - kelvin: 3000

# Seen on the bench
hot_pixels: |  # row,column
  10,20
# The end
"""
CHANGES = {
    "black": np.array([[60.0, 61], [62, 63]]),
    "hot_pixels": np.array([[1, 2]]),
    "dead_pixels": np.array([[3, 4]]),
    "read_noise": 0.002,
}


def changed(text, light=None, **parts):
    profile = replace(parse_profile(text.encode(), "s.yaml"), **parts)
    profile = with_light(profile, light) if light else profile
    result = rewritten(text, profile)
    assert format_profile(parse_profile(result.encode(), "s.yaml")) == format_profile(profile)
    return result


def test_a_step_leaves_the_other_lines_as_they_were(isp):
    Path("sensor.yaml").write_text(TYPED)
    Path("t.json").write_text('{"rpi.black_level": {"black_level": 3840}}')
    isp("calibrate", "import", "t.json")
    expected = TYPED.replace("black: 64", "black: 60").replace("version: 1", "version: 3")
    assert Path("sensor.yaml").read_text() == expected


def test_a_changed_value_keeps_its_comments():
    result = changed(TYPED, **CHANGES)
    assert "black:     # don't trust it\n  - [60, 61]\n" in result
    assert "\n\n# Seen on the bench\nhot_pixels: |  # row,column\n  1,2\n" in result


def test_a_lights_comments_follow_it_when_a_warmer_one_is_added():
    result = changed(TYPED, Illuminant(2856, (1.2, 1, 2.9), np.eye(3)))
    assert (
        "  - [0, 0, 1]\n  # by the window\n  - kelvin: 6500  # a guess\n    gains: [2, 1, 1.5]\n"
        '    # from the vendor\'s "tool"\n    matrix:\n'
    ) in result
    assert "1.5]\n  # - kelvin: 3000\n\n# Seen on the bench\n" in result


@pytest.mark.parametrize(
    "text",
    [
        "# one\n# two",
        "--- # one\n{black: 64,  # two\n bits: 10}\n",
        "  # one\n  black: 64\n  bits: 10  # two",
        "black: &level 10  # one\r\nbits: *level  # two\r\n",
        "size: 64x48\nhot_pixels:\n- [1, 1]  # one\n- [2, 2]  # two\n...\n",
        "size: 64x48\nhot_pixels: []\n  # one\ncamera: 'a # b'  # two\n",
        "hot_pixels:  # one\nsize: 64x48\nBlack:\n# two\n",
        "color:  # one\n  gains: [2, 1,  # two\n    1.5]\n",
        "color: [{gains: [2, 1, 1.5]}  # one\n]  # two\n",
        "size: 64x48  # one\ndead_pixels: | # two\n  3,4",
        "size: 64x48  # one\ncamera: x # two\nblack:",
        "size: 64x48\nhot_pixels: 3,4  # one\n   # two\ncamera: 0582\n",
        "size: 64x48\nhot_pixels: [[3, 4]]  # one\ncolor: []\n  # two\n",
        "color:\n- gains: [3, 1, 1]  # one\n  matrix: 1,0,0,0,1,0,0,0,1\n# two\n"
        "- {gains: [2, 1, 2], matrix: [1, 0, 0, 0, 1, 0, 0, 0, 1]}\n",
    ],
)
def test_no_comment_is_lost_however_the_profile_is_laid_out(text):
    light = Illuminant(2856, (1.2, 1, 2.9), np.eye(3))
    result = changed(text, light, size=(64, 48), **CHANGES)
    assert result.count("# one") == result.count("# two") == 1
    assert changed(result) == result
