"""Writes simulated recordings as AlpsenTek's kits lay them out."""

import numpy as np

from isp_sdk.core.cfa import CFA
from isp_sdk.tools.moving_scene import record_ticks

STAMP = "20260101120000000"
START, EXPOSURE, TICK = 5_000_000, 40_000, 1250
_EVENT_FOLDERS = {"eiger": "EventMode16", "gen2": "normal_v2"}


def write_kit(folder, scene, kit="gen2", site=(1, 1), frames=1, readout=0, seed=0, **sensor):
    """Every frame shows the scene's exposure, and the events repeat. Gives the two raw folders."""
    pitch, bits = (2, 8) if kit == "eiger" else (4, 10)
    holes = np.zeros((pitch, pitch), bool)
    holes[site] = True
    cfa = CFA.parse("quad-grbg").with_holes(holes)
    light = sum(map(scene, np.linspace(0, 1, 49).tolist())) / 49
    height, width = light.shape[:2]
    mosaic = np.take_along_axis(light, cfa.colours(height, width)[..., None], 2)[..., 0]
    codes = np.rint(mosaic.clip(0, 1) * (2**bits - 1)) * ~cfa.holes(height, width)
    ticks = record_ticks(scene, cfa, np.random.default_rng(seed), kit == "eiger", **sensor)
    ticks = np.concatenate([ticks[:1], *[ticks[1:]] * frames])

    aps = write_frames(folder, [codes] * frames, kit, readout=readout)
    evs = _write(
        folder / "EVS" / f"{_EVENT_FOLDERS[kit]}_{width // pitch}_{height // pitch}_{STAMP}",
        "" if kit == "eiger" else "evs_raw",
        8,
        ticks,
        {"timestamp": START + TICK * np.arange(len(ticks))},
    )
    return aps, evs


def write_frames(folder, frames, kit="gen2", exposure=EXPOSURE, readout=0):
    """One follows another without a pause. Gives their raw folder."""
    name, inner, bits = ("bit8", "", 8) if kit == "eiger" else ("10bit", "aps_raw", 10)
    (height, width), ends = frames[0].shape, START + exposure * np.arange(1, len(frames) + 1)
    return _write(
        folder / "APS" / f"quadbayer_{name}_{width}_{height}_{STAMP}",
        inner,
        bits,
        [codes.astype("u1" if bits == 8 else "<u2") for codes in frames],
        {"sof": ends, "eof": ends + readout, "exposure_time": [exposure] * len(frames)},
    )


def _write(recording, inner, bits, arrays, columns):
    (recording / inner).mkdir(parents=True)
    lines = [",".join(["index", *columns, "length"])]
    for index, (array, *row) in enumerate(zip(arrays, *columns.values(), strict=True)):
        height, width = array.shape
        array.tofile(recording / inner / f"{width}_{height}_{bits}_{index}_{STAMP}.raw")
        lines.append(",".join([f"{index:010}", *map(str, row), str(array.nbytes)]))
    recording.with_name(f"{recording.name}_info.txt").write_text("\n".join(lines) + "\n")
    return recording / inner
