"""`isp compare`"""

import base64
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np
import pytest
from scenes import capture, develop, photo

import isp_sdk
from isp_sdk.tools.compare.crops import telling_crops
from isp_sdk.tools.training.scores import psnr, ssim

LINEAR = ("-m", "linear", "--set", "tone.curve=none")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.crops = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        attributes = dict(attrs)
        assert attributes.get("href", "#").startswith("#")
        assert attributes.get("src", "data:").startswith("data:")
        if attributes.get("src", "").startswith("data:image/png"):
            png = np.frombuffer(base64.b64decode(attributes["src"].partition(",")[2]), np.uint8)
            self.crops.append((attributes["alt"], cv2.imdecode(png, cv2.IMREAD_COLOR_RGB)))

    def handle_data(self, data):
        self.text.append(data)


def test_crops_and_scores_are_those_of_the_upright_pictures(isp):
    frame = capture(picture=photo(64, 300))
    isp_sdk.write(replace(frame, metadata=replace(frame.metadata, orientation=6)), "a.dng")
    truth = np.rot90(photo(64, 300), -1)
    cv2.imwrite("truth.png", truth[..., ::-1])
    crop = ("--crop", "20,295", "--crop-size", 32)
    isp("compare", "a.dng", *LINEAR, "-m", "bmtnet-fast", "--reference", "truth.png", *crop)

    page = Page("a.html")
    expected = {"reference: truth.png": truth}
    for model in ("linear", "bmtnet-fast"):
        pixels = develop("a.dng", demosaic__model=model).to_uint8()
        expected[f"hybridevs.yaml, {model}"] = pixels
        assert {f"{psnr(pixels, truth):.2f}", f"{ssim(pixels, truth):.4f}"} <= set(page.text)
    assert [label for label, _ in page.crops] == list(expected)
    assert all(np.array_equal(shown, expected[label][268:, 4:36]) for label, shown in page.crops)


def test_a_dump_gets_the_usual_columns(isp):
    capture().samples.tofile("a.raw")
    layout = ("--size", "128x96", "--format", "u16", "--bits", 14, "--cfa", "hybridevs")
    isp("compare", "a.raw", *layout, "--set", "sharpen.amount=1", "-o", "pages/")
    assert [label for label, _ in Page("pages/a.html").crops] == [
        *(f"hybridevs.yaml, {model}" for model in ("linear", "bmtnet-fast", "bmtnet")),
        "photo.yaml",
    ]


def test_a_half_size_picture_shows_the_same_scene_unscored(isp):
    isp_sdk.write(capture(), "a.dng")
    cv2.imwrite("truth.png", photo()[..., ::-1])
    shown = ("--reference", "truth.png", "--crop", "90,60", "--crop-size", 48)
    result = isp("compare", "a.dng", "-p", "preview", "--set", "tone.curve=none", *shown)
    (_, truth), (_, preview) = Page("a.html").crops
    assert psnr(preview, truth) > 24
    assert "not scored" in result.output


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such names")
def test_names_stay_text(isp):
    name = "<b>\"a\" & 'é'"
    isp_sdk.write(capture(), f"{name}.dng")
    cv2.imencode(".png", photo())[1].tofile(f"{name}.png")
    Path(f"{name}.yaml").write_text(isp("pipelines", "hybridevs").stdout)
    isp("compare", f"{name}.dng", "-p", f"{name}.yaml", *LINEAR, "--reference", f"{name}.png")
    page = Page(f"{name}.html")
    assert not page.tags & {"b", "script"}
    assert {f"{name}.dng", f"{name}.yaml, linear", f"reference: {name}.png"} <= set(page.text)
    assert page.crops[1][0] == f"{name}.yaml, linear"


def test_crops_go_where_there_is_something_to_see():
    random = np.random.default_rng(0)
    first = random.integers(120, 130, (64, 96, 3), np.uint8)
    first[:32, 32:64], first[32:, 32:64] = 255, 100
    first[:32, :32] = random.integers(0, 255, (32, 32, 3))
    second = first // 2 * 2
    second[32::2, 64:] = 0
    found = [crop.rect[:2] for crop in telling_crops([first, second], 32, (64, 96))]
    assert found == [(32, 64), (0, 0), (32, 32)]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["-o", "a.dng"], 2, "replace the input"),
        (["-o", "a.png"], 2, "end in .html"),
        (["-p", "remosaic"], 2, "not a picture"),
        (["-p", "preview", "-m", "linear"], 2, "no demosaic stage"),
        (["-m", "bmtnett"], 2, "Did you mean 'bmtnet'"),
        (["--set", "tones.curve=none"], 2, "Did you mean 'tone'"),
        (["--crop", "128,0"], 2, "outside the 128×96"),
        (["--crop", "middle"], 2, "640,360"),
        (["-m", "linear"] * 13, 2, "limit of 12"),
        (["--reference", "small.png"], 1, "8×8"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_named_and_writes_nothing(isp, arguments, status, message):
    isp_sdk.write(capture(), "a.dng")
    cv2.imwrite("small.png", photo(8, 8))
    assert message in isp("compare", "a.dng", *arguments, status=status).output
    assert sorted(path.name for path in Path().iterdir()) == ["a.dng", "small.png"]
