"""A step's findings as one self-contained page."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import cv2

from isp_sdk.tools.calibrate.finding import Finding, Image
from isp_sdk.tools.templates import fill_template


def report_page(title: str, sources: Sequence[Path], finding: Finding) -> bytes:
    shown = {"title": title, "sources": sources, "finding": finding}
    return fill_template("calibrate/report.html.jinja", **shown, base64_png=_base64_png)


def _base64_png(image: Image) -> str:
    return b64encode(cv2.imencode(".png", image[..., ::-1])[1].tobytes()).decode()
