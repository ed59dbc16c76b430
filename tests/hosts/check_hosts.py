"""The example hosts against `isp video`. They need more than Python, so `hosts.mk` runs this."""

import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
from scenes import ROOT

from isp_sdk.color.yuv import yuv420

sys.path.append(str(ROOT / "examples"))
import camera_loop
import camera_loop_cpp

LOOP = ROOT / "build/hosts/loop"
PROFILE = ROOT / "examples/camera_loop.yaml"
SENSOR = "--sensor", PROFILE
PHOTO = "--pipeline", "photo", "--sensor", "window.yaml", "--set", "demosaic.model=bmtnet-fast"
PREVIEW = "--pipeline", "preview", "--sensor", "window.yaml"
MOVED = "--set", "white_balance.gains=2,1,1.8", "--set", "tone.exposure=0.75"
ROWS = 96


def planes_of(path):
    """frames × rows × columns: the rows of luma, and then the chroma."""
    header, frames = Path(path).read_bytes().split(b"\n", 1)
    width, height = (int(word[1:]) for word in header.split()[1:3])
    frames = np.frombuffer(frames, np.uint8).reshape(-1, len("FRAME\n") + width * height * 3 // 2)
    return frames[:, len("FRAME\n") :].reshape(len(frames), -1, width)


def expected_video(isp, *options, count=3):
    """Of a small window of the sensor."""
    camera_loop.record("clip.raw", count)
    frames = np.fromfile("clip.raw", np.uint8).reshape(count, camera_loop.HEIGHT, -1)
    frames[:, 240 : 240 + ROWS, 400:592].tofile("clip.raw")
    profile = PROFILE.read_text().replace("600x400", f"144x{ROWS}").replace("768", "192")
    Path("window.yaml").write_text(profile)
    isp("video", "clip.raw", *options, *MOVED, "-o", "expected.y4m")
    return planes_of("expected.y4m")


def assert_agrees(label, planes, expected):
    print(f"{label}: {(found := cv2.PSNR(planes.ravel(), expected.ravel())):.1f} dB")
    assert found > 42


def loop(*arguments, **options):
    return subprocess.run([LOOP, "camera.onnx", *arguments], capture_output=True, **options)


@pytest.mark.parametrize("temporal", [False, True])
def test_the_cpp_program_gives_the_video(isp, temporal):
    expected = expected_video(isp, *PHOTO, "--set", f"demosaic.temporal={temporal}")
    isp("export", *PHOTO, "--camera", "nv12", *["--temporal"] * temporal, "-o", "camera.onnx")
    loop("clip.raw", "cpp.y4m", "gains=2,1,1.8", "exposure=0.75", check=True)
    planes = planes_of("cpp.y4m")
    assert_agrees("luma", planes[:, :ROWS], expected[:, :ROWS])
    assert_agrees("chroma", planes[:, ROWS:], expected[:, ROWS:])


def test_the_cpp_program_names_each_mistake(isp):
    isp("export", "--pipeline", "preview", *SENSOR, "--camera", "nv12", "-o", "camera.onnx")
    camera_loop.record("clip.raw", 1)
    Path("short.raw").write_bytes(bytes(1000))
    for arguments, message in [
        (["short.raw"], "whole frames, each of 307200 bytes"),
        (["-"], "400 rows of 768 bytes, and this buffer has 1000"),
        (["clip.raw", "gains=2"], "gains takes 3 numbers"),
        (["clip.raw", "gains=2,0,1"], "gains takes positive"),
        (["clip.raw", "exposure=nan"], "not a finite number"),
        (["clip.raw", "exposure=1e39"], "not a finite number"),
        (["clip.raw", "shutter=1"], "no control 'shutter'"),
    ]:
        ended = loop(arguments[0], "wrong.y4m", *arguments[1:], input=bytes(1000))
        assert (ended.returncode, message in ended.stderr.decode()) == (1, True), ended.stderr


def test_the_cpp_loop_settles_within_12_frames_of_each_change(isp):
    isp("export", "--pipeline", "preview", *SENSOR, "--camera", "nv12", "-o", "camera.onnx")
    changes, held = [(1, 1), (1 / 64, 1), (1, 0.6), (8, 1), (1 / 8, 0.5), (1 / 8, 1)], 20
    lights = [light for light in changes for _ in range(held)]
    command = [LOOP, "camera.onnx", "-", "live.y4m"]
    answers = np.array(list(camera_loop_cpp.answers(command, lights))).reshape(-1, held, 5)
    luma = planes_of("live.y4m")[:, :200].mean(axis=(1, 2)).reshape(-1, held)
    balance = answers[..., [2, 4]] / answers[..., 3:4]
    # A line states the gains of the frame after it.
    off = abs(luma / luma[:, -1:] - 1) > 0.03
    off[:, 1:] |= (abs(balance / balance[:, -1:] - 1) > 0.03).any(axis=2)[:, :-1]
    print("frames to settle:", settled := (off * np.arange(1, held + 1)).max(axis=1))
    assert settled.max() <= 12
    # It ends where it should: as bright in each light, with the missing blue made up for.
    assert np.ptp(luma[:, -1]) < 10
    blues = balance[:, -1, 1] * np.array(changes)[:, 1]
    assert np.ptp(blues) < 0.25 * blues.mean()


@pytest.mark.parametrize(
    ("provider", "pipeline", "options", "frames"),
    [
        ("wasm", PHOTO, "--camera nv12 --temporal", 3),
        # In software, each shader takes long to compile, and each node to start, at any size.
        ("webgpu", PREVIEW, "--camera rgb --accelerator", 1),
    ],
    ids=["wasm", "webgpu"],
)
def test_the_web_page_plays_the_video(isp, provider, pipeline, options, frames):
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "Install Chromium, or name it in CHROMIUM."
    expected = expected_video(isp, *pipeline, count=frames)
    isp("export", *pipeline, *options.split(), "-o", "camera.onnx")
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "examples/web")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = f"http://127.0.0.1:{server.server_port}/", chromium
        files = "camera.onnx", "clip.raw", provider, "web.png"
        subprocess.run(["node", ROOT / "examples/web/drive.js", *page, *files], check=True)
        server.shutdown()
    luma, _, _ = yuv420(cv2.imread("web.png")[..., ::-1])
    assert_agrees(provider, luma, expected[-1, : len(luma)])
