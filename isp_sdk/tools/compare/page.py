"""One HTML page that needs no script and no other file."""

import base64
import io
from collections.abc import Sequence
from html import escape

import cv2
import numpy as np

from isp_sdk.core.frame import Domain, Frame
from isp_sdk.core.metadata import Metadata
from isp_sdk.core.sample_state import ColourSpace
from isp_sdk.io.writing import encode
from isp_sdk.tools.compare.crops import Crop, cut
from isp_sdk.tools.compare.entries import Entry, Pixels

_OVERVIEW_SIDE = 480
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: dark }
body { margin: 24px; background: #262626; color: #e8e8e8; font: 15px/1.45 system-ui, sans-serif }
h1 { font-size: 22px; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 15px; margin: 24px 0 6px }
p, small, li { color: #b4b4b4; font-weight: normal; overflow-wrap: anywhere }
header { display: flex; flex-wrap: wrap; gap: 24px; align-items: start; margin: 16px 0 }
header > section { flex: 1 1 360px; max-width: 720px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 4px 12px; text-align: right; border-bottom: 1px solid #444; white-space: nowrap }
th:first-child { padding-left: 0; text-align: left; white-space: normal; overflow-wrap: anywhere }
tbody th { font-weight: normal }
ul { padding-left: 18px }
.overview { position: relative; line-height: 0 }
.overview img { max-width: 100% }
.overview a { position: absolute; outline: 2px solid #ffd24a; color: #ffd24a; line-height: 1.2;
  font-weight: bold; text-decoration: none; text-shadow: 0 0 3px #000 }
.row { display: flex; flex-wrap: wrap; gap: 8px }
figure { margin: 0; width: max(120px, calc(var(--width) * var(--zoom))) }
figure img { display: block; width: calc(var(--width) * var(--zoom)); image-rendering: pixelated }
figcaption { font-size: 13px; overflow-wrap: anywhere }
#x1:checked ~ main { --zoom: 1 } #x2:checked ~ main { --zoom: 2 } #x4:checked ~ main { --zoom: 4 }
"""
_ZOOM = "".join(
    f'<input type="radio" name="zoom" id="x{zoom}"{" checked" * (zoom == 1)}>'
    f'<label for="x{zoom}">{100 * zoom}%</label> '
    for zoom in (1, 2, 4)
)


def summary(entries: Sequence[Entry]) -> list[list[str]]:
    """A heading and a row for each pipeline, as plain text."""
    rows = [["pipeline", "seconds", "PSNR, dB", "SSIM"]]
    for entry in entries:
        if entry.seconds is not None:
            scores = map(format, entry.scores, (".2f", ".4f")) if entry.scores else ("–", "–")
            rows.append([entry.label, f"{entry.seconds:.2f}", *scores])
    return rows if any(entry.scores for entry in entries) else [row[:2] for row in rows]


def render(
    title: str,
    caption: str,
    entries: Sequence[Entry],
    crops: Sequence[Crop],
    shape: tuple[int, int],
) -> bytes:
    page = f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
<h1>{escape(title)}</h1>
<p>{escape(caption)}</p>
<header>
{_overview(entries[0], crops, shape)}
<section>{_table(entries)}{_notes(entries)}</section>
</header>
{_ZOOM}
<main>
{"".join(_row(number, crop, entries, shape) for number, crop in enumerate(crops, 1))}</main>
</html>
"""
    return page.encode(errors="backslashreplace")  # a file's name need not be Unicode


def _image(pixels: Pixels, space: ColourSpace, text: str, kind: str = "png") -> str:
    stream, samples = io.BytesIO(), np.divide(pixels, 255, dtype=np.float32)
    encode(stream, Frame(samples, Domain.DISPLAY, Metadata(space=space)), f".{kind}", 8, 90)
    data = base64.b64encode(stream.getvalue()).decode()
    return f'<img alt="{escape(text)}" src="data:image/{kind};base64,{data}">'


def _overview(entry: Entry, crops: Sequence[Crop], shape: tuple[int, int]) -> str:
    height, width = shape
    size = [max(round(side * min(_OVERVIEW_SIDE / max(shape), 1)), 1) for side in (width, height)]
    small = np.asarray(cv2.resize(entry.pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
    boxes = "".join(
        f'<a href="#crop{number}" style="top:{rect.top / height:.2%};left:{rect.left / width:.2%};'
        f'height:{rect.shape[0] / height:.2%};width:{rect.shape[1] / width:.2%}">{number}</a>'
        for number, (_, rect) in enumerate(crops, 1)
    )
    return f'<div class="overview">{_image(small, entry.space, "The scene", "jpeg")}{boxes}</div>'


def _table(entries: Sequence[Entry]) -> str:
    heading, *rows = ([escape(cell) for cell in row] for row in summary(entries))
    body = "".join(f"<tr><th>{label}<td>{'<td>'.join(cells)}" for label, *cells in rows)
    return f"<table><thead><tr><th>{'<th>'.join(heading)}<tbody>{body}</table>"


def _notes(entries: Sequence[Entry]) -> str:
    """A note that every pipeline makes is given once, without a label."""
    developed = [entry for entry in entries if entry.seconds is not None]
    lines = dict.fromkeys(
        note
        if note.startswith(entry.label) or all(note in other.notes for other in developed)
        else f"{entry.label}: {note}"
        for entry in developed
        for note in entry.notes
    )
    return f"<ul>{''.join(f'<li>{escape(line)}' for line in lines)}</ul>"


def _row(number: int, crop: Crop, entries: Sequence[Entry], shape: tuple[int, int]) -> str:
    (top, left, _, _), (height, width) = crop.rect, crop.rect.shape
    figures = "".join(
        f"<figure>{_image(cut(entry.pixels, crop.rect, shape), entry.space, entry.label)}"
        f"<figcaption>{escape(entry.label)}</figcaption></figure>"
        for entry in entries
    )
    return (
        f'<h2 id="crop{number}">{number}. {crop.title} '
        f"<small>around {left + width // 2},{top + height // 2}</small></h2>\n"
        f'<div class="row" style="--width:{width}px">{figures}</div>\n'
    )
