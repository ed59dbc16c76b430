"""A step's findings as one self-contained page."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import cv2
import jinja2

from isp_sdk.tools.calibrate.finding import Finding, Image


def report_page(title: str, sources: Sequence[Path], finding: Finding) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("isp_sdk.tools.calibrate", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    page = templates.get_template("report.html.jinja").render(
        title=title, sources=sources, finding=finding, base64_png=_base64_png
    )
    return page.encode(errors="replace")  # a file's name need not be valid Unicode


def _base64_png(image: Image) -> str:
    return b64encode(cv2.imencode(".png", image[..., ::-1])[1].tobytes()).decode()
