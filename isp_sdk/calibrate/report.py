"""A step's findings as one self-contained page."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path

import cv2

from isp_sdk.calibrate.finding import Finding, Image

_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;margin:2em;background:#222;color:#ddd}"
    "th{text-align:left;vertical-align:top;padding-right:2em;white-space:nowrap}"
    "td,li,h1,figcaption{overflow-wrap:anywhere}"
    "figure{display:inline-block;vertical-align:top;margin:1.5em 1.5em 0 0}img{max-width:100%}"
)


def report_page(title: str, sources: Sequence[Path], finding: Finding) -> bytes:
    facts = [("from", ", ".join(map(str, sources))), *finding.facts]
    rows = "".join(f"<tr><th>{escape(name)}<td>{escape(value)}" for name, value in facts)
    notes = "".join(f"<li>{escape(note)}" for note in finding.notes)
    figures = "".join(_figure(caption, image) for caption, image in finding.pictures)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>"
        f"<table>{rows}</table><ul>{notes}</ul>{figures}</html>\n"
    ).encode(errors="replace")


def _figure(caption: str, image: Image) -> str:
    png = b64encode(cv2.imencode(".png", image[..., ::-1])[1].tobytes()).decode()
    return (
        f'<figure><figcaption>{escape(caption)}</figcaption><img alt="{escape(caption)}" '
        f'src="data:image/png;base64,{png}"></figure>'
    )
