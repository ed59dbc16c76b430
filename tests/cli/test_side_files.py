"""`isp video --metadata`: each frame's exposure time and gain."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from isp_sdk import ConfigError
from isp_sdk.cli.main import isp as isp_command
from isp_sdk.io.shots import read_shots

SHOTS = [
    {"exposure_time": 0.01, "analogue_gain": 1.5},
    {"exposure_time": 0.02, "analogue_gain": 16},
]
RPICAM = [
    {"AnalogueGain": 1.5, "DigitalGain": 1.2, "ExposureTimeMode": 0, "ExposureTime": 10000},
    {"ExposureTime": 20000, "ColourGains": [2.0, 1.5], "AnalogueGain": 16.0},
]
PROFILE = """\
version: 2
size: 32x16
format: u16
bits: 10
cfa: rggb
analogue_gain: 1
black: 64
other_gains: [{analogue_gain: 16, black: 200}]
"""


@pytest.mark.parametrize(
    "contents",
    [
        b"exposure_time,analogue_gain\n0.01,1.5\n1/50,16\n\n",
        '\ufeffFrame;"Gain";Exposure (µs)\r\n1;1,5;10000\r\n3;16;20000\r\n;;\r\n'.encode(),
        "analog gain\texposure_ms\tnote\n1.5\t10\n16\t20\tdark".encode("utf-16"),
        b"# exposure_s  gain\n0.01   1.5\n0.02   16\n",
        json.dumps(RPICAM).encode(),
        json.dumps(RPICAM + RPICAM[:1], indent=4).encode()[:-12],
        "\n".join("".join(f"{k}={v}\n" for k, v in each.items()) for each in RPICAM).encode(),
    ],
)
def test_side_files_as_people_save_them(tmp_path, contents):
    (path := tmp_path / "shots").write_bytes(contents)
    assert list(read_shots(path).each) == [pytest.approx(shot) for shot in SHOTS]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "names no exposure"),
        (b"0.01,2\n", "names no exposure"),
        (b"exposure_time\n0.01\n9997\n", "frame 1: 9997 may not be in seconds"),
        (b"exposure_time,gain\n0.01\n", "frame 0: '' is not a number"),
        (b"exposure_time,gain\n0,01,2\n", "more values"),
        (b"gain\n2\n-1\n", "frame 1: analogue_gain"),
        (b"gain\nnan\n", "analogue_gain"),
        (b"frame,gain\n1,2\n10,2\n2,2\n", "out of order"),
        (b"ExposureTime=10\n\nExposureTime=20\n", "needs both"),
        (bytes(range(256)), "not text"),
    ],
)
def test_a_bad_side_file_is_named(tmp_path, contents, cause):
    (path := tmp_path / "shots.csv").write_bytes(contents)
    with pytest.raises(ConfigError, match=rf"shots\.csv: .*{cause}"):
        read_shots(path)


@pytest.mark.parametrize("source", ["clip.raw", "frames", "-"])
def test_each_frame_gets_the_black_level_of_its_own_gain(isp, source):
    frames = np.array([np.full((16, 32), black + 20, "<u2") for black in (200, 64, 200, 64)])
    frames.tofile("clip.raw")
    Path("frames").mkdir()
    for number, frame in enumerate(frames):
        frame.tofile(f"frames/{number}.raw")
    Path("s.yaml").write_text(PROFILE)

    def video(gains, output="a.y4m"):
        Path("shots.y4m").write_text("gain\n" + gains)
        options = "--sensor s.yaml -p preview --frame 1 --set white_balance.gains=1,1,1"
        call = ["video", source, *options.split(), "--metadata", "shots.y4m", "-o", output]
        return CliRunner().invoke(isp_command, [*call, "--overwrite"], input=frames.tobytes())

    assert "takes the first 4" in video("16\n1\n16\n1\n1\n").output
    lumas = [frame[0] for frame in Path("a.y4m").read_bytes().split(b"FRAME\n")[1:]]
    assert len(lumas) == 3 and np.ptp(lumas) <= 4
    assert "ends after 3 frames" in video("16\n1\n16\n").output
    assert video("16\n1\n16\n1\n", "shots.y4m").exit_code == 2
