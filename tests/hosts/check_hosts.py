"""The two example hosts against `isp run`. They need more than Python, so `hosts.mk` runs this."""

import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import skimage.io
import skimage.metrics
from scenes import ROOT

FOLDER = ROOT / "build/hosts"
MOVED = "--set", "white_balance.gains=2,1,1.8", "--set", "tone.exposure=0.75"


@pytest.fixture
def assert_agrees(isp):
    def check(name, *settings):
        options = os.environ["HOST_OPTIONS"].split()
        isp("run", FOLDER / "frame.raw", *options, "--format", "u16", *settings, "-o", "run.png")
        picture, expected = (
            skimage.io.imread(path)[..., :3] for path in (FOLDER / name, "run.png")
        )
        decibels = skimage.metrics.peak_signal_noise_ratio(expected, picture)
        print(f"{name}: {decibels:.1f} dB")
        assert decibels > 45

    return check


def develop(dump, *arguments):
    command = [FOLDER / "develop", "camera.onnx", dump, *arguments]
    return subprocess.run(command, cwd=FOLDER, capture_output=True, text=True)


def test_the_cpp_program(assert_agrees):
    develop("frame.raw", "cpp.ppm").check_returncode()
    assert_agrees("cpp.ppm")
    develop("frame.raw", "cpp-moved.ppm", "gains=2,1,1.8", "exposure=0.75").check_returncode()
    assert_agrees("cpp-moved.ppm", *MOVED)
    assert "Export it for this dump" in develop("cpp.ppm", "wrong.ppm").stderr
    assert "give 3 numbers" in develop("frame.raw", "wrong.ppm", "gains=2").stderr


def test_the_web_page(assert_agrees):
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "Install Chromium, or name it in CHROMIUM."
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "examples/web")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        subprocess.run(["node", ROOT / "examples/web/drive.js", url, chromium, FOLDER], check=True)
        server.shutdown()
    assert_agrees("web.png")
    assert_agrees("web-moved.png", *MOVED)
