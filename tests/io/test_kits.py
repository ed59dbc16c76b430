import json
import shutil
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from kits import EXPOSURE, START, TICK, write_kit

import isp_sdk
from isp_sdk import InputError, Layout
from isp_sdk.io.photos import read_photo
from isp_sdk.tools.moving_scene import moving_scene

PHOTO = np.ascontiguousarray(skimage.data.astronaut()[30:158, 150:310])
PLAIN = {"tone.curve": "none", "white_balance.gains": "1,1,1"}
QUICK = {"demosaic.model": "linear", "event_inpaint.model": "linear"}
QUICK_FLAGS = "--pipeline", "deblur.yaml", "--set", "demosaic.model=linear"
INNER = np.s_[24:-24, 24:-24]


@cache
def scene(height=32, width=48):
    return cache(moving_scene(PHOTO[:height, :width], "shake", np.random.default_rng(3)))


def deblurred(path, frame=None, **settings):
    settings = PLAIN | QUICK | {f"deblur.{name}": value for name, value in settings.items()}
    read = isp_sdk.read(path, layout=Layout(frame=frame))
    return isp_sdk.Pipeline.load("deblur", settings).run(read)


def gain(path, sharp, settings):
    frame = isp_sdk.read(path)
    before, after = (
        cv2.PSNR(isp_sdk.Pipeline.load(name, settings).run(frame).to_uint8()[INNER], sharp[INNER])
        for name in ("hybridevs", "deblur")
    )
    return after - before


def numbered(folder, number):
    (file,) = folder.glob(f"*_*_*_{number}_*.raw")
    return file


@pytest.mark.parametrize(
    ("kit", "site", "pattern", "white"),
    [("gen2", (2, 1), "GGRR/GGRR/BEGG/BBGG", 1023), ("eiger", (0, 1), "GERE/GGRR/BEGE/BBGG", 255)],
)
def test_all_comes_from_the_names_the_index_and_the_samples(tmp_path, kit, site, pattern, white):
    aps, _ = write_kit(tmp_path, scene(), kit, site, frames=3, readout=700)
    frame = isp_sdk.read(tmp_path, layout=Layout(frame=1))
    metadata, stream = frame.metadata, frame.metadata.side_inputs["event_stream"]
    assert (frame.samples.shape, str(metadata.cfa)) == ((32, 48), pattern)
    assert (metadata.levels.white, metadata.exposure_time, metadata.frames_in_file) == (
        white,
        0.04,
        3,
    )
    assert stream.exposure_us.tolist() == [[START + EXPOSURE, START + 2 * EXPOSURE]]
    assert stream.readout_us == 700
    for path in (aps, numbered(aps, 0)):
        assert isp_sdk.read(path).metadata.cfa == metadata.cfa


@pytest.mark.parametrize(("kit", "least"), [("gen2", 4), ("eiger", 5.5)])
def test_a_shaken_capture_is_deblurred(tmp_path, kit, least):
    write_kit(tmp_path, scene(128, 160), kit, site=(0, 1))
    assert gain(tmp_path, PHOTO, PLAIN | QUICK) > least


@pytest.mark.parametrize(("kit", "least"), [("gen2", 4), ("eiger", 5.5)])
def test_known_answers(data, kit, least):
    assert gain(data / "events" / kit, read_photo(data / "events" / f"{kit}.png"), PLAIN) > least


@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: file.write_bytes(b"\0")])
def test_a_bad_file_is_an_error_only_for_the_frame_that_needs_it(tmp_path, spoil):
    aps, evs = write_kit(tmp_path, scene(), frames=3)
    whole = deblurred(tmp_path, 0)
    spoil(events := numbered(evs, 40))
    spoil(frame := numbered(aps, 2))
    picture = deblurred(tmp_path, 0)
    assert np.array_equal(picture.samples, whole.samples)
    assert all(any(file.name in note for note in picture.notes) for file in (events, frame))
    for number, file in enumerate((events, frame), 1):
        with pytest.raises(InputError, match=f"{file.name}: .*(missing|cut short)"):
            deblurred(tmp_path, number)


@pytest.mark.parametrize("side", ["APS", "EVS"])
def test_a_cut_or_missing_index_is_named(tmp_path, side):
    write_kit(tmp_path, scene(), frames=2)
    (index,) = (tmp_path / side).glob("*.txt")
    index.write_text(index.read_text()[: -20 if side == "APS" else -400])
    deblurred(tmp_path, 0)
    for _ in range(2):
        with pytest.raises(InputError, match=index.name):
            deblurred(tmp_path, 1)
        index.unlink(missing_ok=True)


def test_a_kit_as_people_copy_it(tmp_path):
    aps, evs = write_kit(tmp_path, scene(), "eiger")
    clean = deblurred(tmp_path)
    for index in tmp_path.glob("*/*.txt"):
        index.write_bytes(b"\xef\xbb\xbf" + index.read_bytes().upper().replace(b"\n", b"\r\n"))
    for folder in (aps, evs):
        (folder / "preview.png").touch()
    (tmp_path / "EVS").rename(tmp_path / "dvs")
    assert np.array_equal(deblurred(tmp_path).samples, clean.samples)


def test_ticks_without_times_take_the_users(tmp_path):
    write_kit(tmp_path, scene())
    clean = deblurred(tmp_path)
    (index,) = tmp_path.glob("EVS/*.txt")
    index.write_text("index,timestamp\n" + "".join(f"{number},0\n" for number in range(33)))
    with pytest.raises(InputError, match=r"deblur\.ticks=FIRST,STEP"):
        deblurred(tmp_path)
    assert np.array_equal(deblurred(tmp_path, ticks=f"{START},{TICK}").samples, clean.samples)


def test_a_frame_that_the_events_miss_stays_blurred(tmp_path):
    write_kit(tmp_path, scene())
    picture = deblurred(tmp_path, ticks=f"{START + 20_000},{TICK}")
    assert picture.applied["deblur"]["events"] == 0
    assert any("miss a part of its exposure" in note for note in picture.notes)


def test_packed_samples_need_their_order(tmp_path):
    aps, _ = write_kit(tmp_path, scene())
    codes = isp_sdk.read(tmp_path).samples
    fours = codes.reshape(-1, 4)
    low = ((fours & 3) << [0, 2, 4, 6]).sum(axis=1)
    np.column_stack([fours >> 2, low]).astype("u1").tofile(numbered(aps, 0))
    with pytest.raises(InputError, match="--format raw10"):
        isp_sdk.read(tmp_path)
    assert np.array_equal(isp_sdk.read(tmp_path, layout=Layout(format="raw10")).samples, codes)


def test_of_two_recordings_one_must_be_named(tmp_path):
    aps, _ = write_kit(tmp_path, scene(), "eiger")
    shutil.copytree(aps, f"{aps}1")
    with pytest.raises(InputError, match="2 recordings"):
        isp_sdk.read(tmp_path)
    assert "event_stream" in isp_sdk.read(aps).metadata.side_inputs


def test_the_commands_take_the_folder(isp):
    write_kit(Path("kit"), scene(), frames=2)
    assert "from 5,000,000 to 5,040,000" in isp("info", "kit", "--draw-events", "e.png").output
    isp("run", "kit", "--frame", "1", *QUICK_FLAGS)
    assert cv2.imread("kit.png").shape == (32, 48, 3)
    for flags, count in (((), 2), (QUICK_FLAGS, 2), ((*QUICK_FLAGS, "--frame", "1"), 24)):
        isp("video", "kit", "-o", "kit.y4m", *flags)
        assert Path("kit.y4m").read_bytes().count(b"FRAME\n") == count
    assert "2 done, 0 up to date, 0 failed" in isp("batch", "kit", "-o", "out", *QUICK_FLAGS).output
    lines = Path("out/isp-batch.jsonl").read_text().splitlines()
    starts = {json.loads(line)["applied"]["deblur"]["exposure"][0] for line in lines}
    assert starts == {START, START + EXPOSURE}


@pytest.mark.parametrize("flags", [(), QUICK_FLAGS])
def test_a_video_follows_the_times_in_the_index(isp, flags):
    write_kit(Path("kit"), scene(), frames=4)
    (index,) = Path().glob("kit/APS/*.txt")
    last = START + 4 * EXPOSURE
    index.write_text(index.read_text().replace(str(last), str(last + 2 * EXPOSURE + 9)))
    assert "2 frames are missing" in isp("video", "kit", "-o", "kit.y4m", *flags).output
    video = Path("kit.y4m").read_bytes()
    assert b" F25:1 " in video[:80] and video.count(b"FRAME\n") == 6


def test_calibration_takes_the_folder(isp):
    aps, _ = write_kit(Path("kit"), scene(64, 64), frames=3)
    for seed, file in enumerate(aps.iterdir()):
        np.random.default_rng(seed).normal(40.5, 2, (64, 64)).astype("<u2").tofile(file)
    isp("calibrate", "dark", "kit", "-o", "sensor.yaml")
    black = isp_sdk.read("kit", sensor="sensor.yaml").metadata.levels.black
    assert black.mean() == pytest.approx(40, abs=0.5)
