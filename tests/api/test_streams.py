import ctypes
import mmap
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references.color.yuv import yuv420
from scenes import BAYER, HYBRID, QUAD, capture, photo

from isp_sdk import ConfigError, Frame, InputError, Layout, Pipeline, stages
from isp_sdk.api.statistics import FrameStatistics
from isp_sdk.core.cfa import CFA
from isp_sdk.core.geometry import Rect
from isp_sdk.core.levels import Levels
from isp_sdk.io.planes import PlaneLayout
from isp_sdk.sensor.recognise import cells

PREVIEW = Pipeline.load("preview")
LINEAR = Pipeline(
    [stages.BlackLevel(), stages.WhiteBalance(), stages.Demosaic(model="linear"), stages.Tone()]
)
RGB = photo(4, 6)


def changed(frame, samples=None, **metadata):
    samples = frame.samples if samples is None else samples
    return replace(frame, samples=samples, metadata=replace(frame.metadata, **metadata))


def developed(stream, frame, **controls):
    out = np.empty(stream.shape, np.uint8)
    return out, stream.process(frame, out, **controls)


@pytest.mark.parametrize("cfa", [HYBRID, HYBRID.shifted(1, 2), BAYER])
def test_statistics_are_the_sensors_and_leave_out_event_sites(cfa):
    codes = np.array([164, 464, 264], np.uint16)[cfa.colours(96, 128)]
    codes[:24] = 1064
    codes[cfa.holes(96, 128)] = 1064
    stream = PREVIEW.stream(Frame.from_array(codes * 0, cfa, 64, 1064))
    developed(stream, Frame.from_array(codes, cfa, 64, 1064, exposure_time=0.01), exposure=2)
    codes[:] = 0  # the driver takes its buffer back
    seen = stream.statistics
    assert (seen.exposure_time, seen.analogue_gain, seen.clipped) == (0.01, None, 0.25)
    assert np.allclose(seen.means[3:], (0.1, 0.4, 0.2))
    assert np.allclose(seen.means[:3], 1)
    assert seen.histogram[[0, 1, 2], [25, 102, 51]].tolist() == [0.75] * 3
    assert seen.histogram[:, 255].tolist() == [0.25] * 3


def test_focus_falls_with_blur_and_not_with_light():
    blurred = [cv2.GaussianBlur(photo(), (0, 0), sigma) for sigma in (0.3, 1, 2, 4)]
    frames = [capture(picture=picture) for picture in blurred]
    focus = [FrameStatistics(frame).focus for frame in frames]
    assert (np.diff(focus) < 0).all()
    dim = changed(frames[0], (frames[0].samples - 512) // 4 + 512)
    assert FrameStatistics(dim).focus == pytest.approx(focus[0], rel=0.01)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["hybridevs", "rggb", "mono"]))
def test_any_size_has_statistics(height, width, cfa):
    seen = FrameStatistics(Frame.from_array(np.full((height, width), 0.5), cfa))
    assert seen.means.shape == (12, 16, 3)
    assert np.allclose(seen.means, 0.5)
    assert (seen.histogram[:, 128].tolist(), seen.clipped, seen.focus) == ([1, 1, 1], 0, 0)


def test_statistics_read_packed_rows_and_keep_to_the_crop():
    packed = np.full((16, 40), 64, np.uint8)
    packed[:, 4::5], packed[0] = 0, 255
    frame = Frame.from_array(packed, "rggb", layout=Layout(size=(32, 16), format="raw10"))
    assert FrameStatistics(frame).clipped == 1 / 16
    assert np.allclose(FrameStatistics(changed(frame, crop=Rect(1, 1, 16, 32))).means, 256 / 1023)


def test_a_still_matches_the_viewfinder():
    frame = changed(capture(), neutral=None, baseline_exposure=0.5)
    stream = LINEAR.stream(changed(frame, frame.samples[::-1].copy()))
    out, applied = developed(stream, frame, exposure=-1)
    still = LINEAR.run(frame, gains=applied["white_balance"]["gains"], exposure=-1)
    assert np.array_equal(still.to_uint8(), out)
    assert not np.array_equal(LINEAR.run(frame).to_uint8(), out)
    with pytest.raises(ConfigError, match="no stage that takes gains"):
        Pipeline([stages.BlackLevel()]).run(frame, gains=(2, 1, 2))


def rows_of(name):
    """What each plane of RGB should hold, a row of bytes at a time."""
    luma, blue, red = (np.rint(plane) for plane in yuv420(RGB))
    planes = {"nv12": [luma, np.dstack([blue, red])], "i420": [luma, blue, red]}
    return [p.reshape(len(p), -1) for p in (planes | {"rgb": [RGB], "bgr": [RGB[..., ::-1]]})[name]]


@given(st.sampled_from(["rgb", "bgr", "nv12", "i420"]), st.integers(-2, 24), st.integers(0, 130))
def test_any_stride_and_length_is_filled_exactly_or_refused(name, stride, length):
    memory, expected = np.full((2, 1000), 7, np.uint8)
    start, fits = 400, not (name == "i420" and stride % 2)
    for index, plane in enumerate(rows_of(name)):
        for row in plane:
            step = stride // 2 if index and name == "i420" else stride
            expected[start : start + len(row)] = row
            fits &= step >= len(row) and start + len(row) <= 400 + length
            start += step
    out, layout = memoryview(memory)[400 : 400 + length], PlaneLayout(name, 4, 6)
    if fits:
        layout.filler(out, stride)(RGB.copy())
        assert np.array_equal(memory, expected)
    else:
        with pytest.raises(ConfigError):
            layout.filler(out, stride)


@pytest.mark.parametrize("name", ["nv12", "i420"])
def test_every_kind_of_buffer_gets_the_same_picture(name):
    stream, frame = PREVIEW.stream(capture(), name), capture()
    expected, _ = developed(stream, frame)
    luma, blue, red = yuv420(PREVIEW.run(frame).to_uint8())
    chroma = [np.dstack([blue, red]).reshape(24, 64)] if name == "nv12" else [blue, red]
    assert np.abs(expected.ravel() - np.concatenate([luma, *chroma], axis=None)).max() < 0.51

    size = expected.size
    for out in (bytearray(size), mmap.mmap(-1, size), ctypes.create_string_buffer(size)):
        stream.process(frame, out)
        assert bytes(memoryview(out)) == expected.tobytes()

    memory = np.full((3, 80, 160), 7, np.uint8)
    shapes = [plane.shape for plane in (luma, *chroma)]
    planes = [memory[i, ::-1, 8::2][:rows, :columns] for i, (rows, columns) in enumerate(shapes)]
    for out in (planes, [memory[0, 4:76, 8:72]]):
        stream.process(frame, out if len(out) > 1 else out[0])
        assert np.array_equal(np.concatenate(out, axis=None), expected.ravel())
        for view in out:
            view[:] = 7
        assert (memory == 7).all()


def test_an_encoders_own_planes_are_filled():
    av = pytest.importorskip("av")
    frame = capture(picture=photo(96, 100))
    stream, picture = PREVIEW.stream(frame, "i420"), av.VideoFrame(50, 48, "yuv420p")
    stream.process(frame, picture.planes, stride=[plane.line_size for plane in picture.planes])
    assert np.array_equal(picture.to_ndarray(), developed(stream, frame)[0])


@pytest.mark.parametrize(
    ("out", "stride", "message"),
    [
        (bytes(36), None, "writable"),
        (None, None, "writable"),
        (np.zeros((6, 6), np.uint16), None, "uint8"),
        (bytearray(48), None, "give stride"),
        (np.zeros((6, 16), np.uint8)[:, :8], 8, "Leave out stride"),
        ([bytearray(24)], None, "one for each"),
        ([bytearray(24), bytearray(12)], [6], "one for each"),
        ([bytearray(24)] * 2, 6, "overlap"),
        (bytearray(36), 2**70, "too few"),
    ],
)
def test_a_buffer_that_does_not_fit_is_refused(out, stride, message):
    with pytest.raises(ConfigError, match=message):
        PlaneLayout("nv12", 4, 6).filler(out, stride)


def clipping_at(level, blown=True):
    """A camera's frame, whose sensor stops below the stated white of 16,383."""
    frame = capture(BAYER)
    codes = np.minimum(frame.samples // 2 + 256, level)
    if blown:
        codes[:32, :32] = level
    return changed(frame, codes)


def test_early_clipping_is_found_after_settling_and_then_held():
    plain, blown = clipping_at(12000, blown=False), clipping_at(12000)
    stream = LINEAR.stream(plain)
    assert developed(stream, plain)[1]["black_level"]["white"] == 16383
    with_highlight, _ = developed(stream, blown)
    assert np.array_equal(with_highlight, LINEAR.run(blown).to_uint8())
    assert (with_highlight[:24, :24] == 255).all()
    assert any("clip at 12000" in note for note in stream.notes)
    for frame in (plain, blown, plain):
        assert np.array_equal(developed(stream, frame)[0][48:], with_highlight[48:])


def test_a_held_clipping_level_yields_to_brighter_samples_and_to_the_caller():
    stream = LINEAR.stream(clipping_at(12000))
    for level in (15000, 11000, 16383):
        assert developed(stream, clipping_at(level))[1]["black_level"]["white"] == level
    developed(stream, clipping_at(12000))
    deeper = changed(clipping_at(12000, blown=False), levels=Levels.uniform(512, 30000))
    assert developed(stream, deeper)[1]["black_level"]["white"] == 30000


def test_a_pattern_is_sought_once_and_each_frame_keeps_its_own_levels(monkeypatch):
    def tagged_as_bayer(blacks):
        frame = capture(QUAD)
        own = np.reshape(blacks, (2, 2, 1)).astype(float)
        codes = frame.samples - 512 + np.tile(own[..., 0].repeat(2, 0).repeat(2, 1), (24, 32))
        frame = Frame.from_array(codes.astype(np.uint16), "rggb", white=16383, gains=(2, 1, 2))
        levels, layers = replace(frame.metadata.levels, black=own), frame.metadata.layers.as_read()
        return changed(frame, levels=levels, layers=layers)

    stream, later = LINEAR.stream(tagged_as_bayer([500, 510, 520, 530])), [560, 470, 480, 540]
    expected = LINEAR.run(tagged_as_bayer(later))
    assert expected.metadata.captured_cfa == CFA.parse("quad-rggb")
    monkeypatch.delattr(cells, "_cells_under_bayer")
    assert np.array_equal(developed(stream, tagged_as_bayer(later))[0], expected.to_uint8())


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_box_zooms_into_the_streams_own_size(orientation):
    frame = changed(capture(picture=photo(128, 128)), orientation=orientation)
    settings = {"crop.box": "0,0,64,48", "resize.size": "32x24"}
    stream = Pipeline.load("preview", settings).stream(frame)
    for box, same in [("9,5,16,12", "9,5,16,12"), ("4,0,20,45", "4,15,20,15")]:
        still = Pipeline.load("preview", settings | {"crop.box": same}).run(frame).to_uint8()
        assert np.array_equal(developed(stream, frame, box=box.split(","))[0], still)
    whole = Pipeline.load("preview", settings).run(frame).to_uint8()
    assert np.array_equal(developed(stream, frame)[0], whole)
    with pytest.raises(InputError, match="reaches past"):
        developed(stream, frame, box=(40, 0, 32, 24))
