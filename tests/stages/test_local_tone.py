"""Local tone on scenes of up to 14 stops. `test_light.py` has the milder ones."""

import numpy as np
import pytest
from scenes import photo

from isp_sdk import Domain, Frame, Pipeline
from isp_sdk.core.metadata import Metadata
from isp_sdk.stages import Exposure, Tone
from isp_sdk.tools.hdr_scene import lit


def frame_of(light, **facts):
    light = np.broadcast_to(np.atleast_3d(light), (*np.shape(light)[:2], 3))
    return Frame(light.astype(np.float32), Domain.LINEAR_RGB, Metadata(**facts))


def codes(frame, stage=None):
    return 255 * (stage or Tone(local=0.8))(frame).samples[..., 1]


def room(window=0.16, stops=8):
    light = np.full((128, 256), window / 2**stops)
    light[:, 171:] = window
    return light


def test_a_room_and_its_window_both_show_with_their_texture():
    texture = 1 + 0.1 * (np.indices((128, 256)).sum(axis=0) % 2 * 2 - 1)
    shown = codes(frame_of(room() * texture))
    inside, outside = shown[:, :150], shown[:, 190:]
    assert 70 < inside.mean() < outside.mean() < 210
    for part in (inside, outside):  # a code follows light to the power of about 1 / 2.3
        assert part.std() / part.mean() > 0.6 * 0.1 / 2.3


@pytest.mark.parametrize("step", [1, 2, 3.5])
def test_fourteen_stops_of_steps_stay_flat_and_in_order(step):
    levels = 0.7 / 2 ** np.arange(14, -0.1, -step)
    shown = codes(frame_of(np.tile(levels.repeat(31), (40, 1))))[20].reshape(-1, 31)
    assert np.ptp(shown, axis=1).max() < 1
    assert np.diff(shown[:, 0]).min() > 2
    assert 15 < shown.min() < shown.max() < 250


def test_a_glow_only_ever_gets_brighter_towards_its_lamp():
    light = 2e-4 + 4 * np.exp(-np.hypot(*np.mgrid[-64:64, -192:64]) / 14)
    assert np.diff(codes(frame_of(light))[64, :192]).min() > -0.5


def test_only_an_hdr_capture_gets_it_unasked():
    plain, hdr = (codes(frame_of(room(), hdr_stops=stops), Tone()) for stops in (0, 4))
    assert plain[0, 0] < 5
    assert hdr[0, 0] > 70


def test_an_ordinary_scene_in_an_hdr_capture_is_only_exposed():
    scene = lit(photo(), 0)
    assert np.array_equal(*(codes(frame_of(scene, hdr_stops=stops), Tone()) for stops in (0, 4)))
    dim = Tone()(frame_of(scene / 16, hdr_stops=4))
    stops = dim.metadata.applied["tone"]["brightening"]
    assert 2.5 < stops <= 4
    assert np.allclose(dim.samples, Tone(exposure=stops)(frame_of(scene / 16)).samples, atol=1e-4)


@pytest.mark.parametrize("stages", [[Tone(exposure=1)], [Exposure(stops=1), Tone()]])
def test_the_users_exposure_is_not_metered_away(stages):
    frame = frame_of(room(0.05), hdr_stops=4)
    brighter = Pipeline(stages).run(frame).to_uint8()
    assert brighter[0, 0, 1] > 1.3 * codes(frame, Tone())[0, 0]


def test_noise_and_black_are_not_lifted_into_view():
    assert codes(frame_of(room(), noise_floor=2e-3))[0, 0] < 20
    on_black = frame_of(lit(photo(128, 256), 0) * (room() > 0.1)[..., None], noise_floor=1e-4)
    assert np.array_equal(codes(on_black), codes(on_black, Tone()))


def test_a_stream_follows_a_curtain_slowly_and_settles():
    opened, closed = frame_of(room()), frame_of(room() * 0 + room().min())
    stream = Pipeline([Tone(local=0.8)]).stream(closed)
    out, walls = np.empty(stream.shape, np.uint8), []
    for frame in [closed, opened, closed, *[opened] * 80]:
        stream.process(frame, out)
        walls.append(int(out[0, 0, 1]))
    assert np.abs(np.diff(walls)).max() <= 4
    assert walls[-1] == pytest.approx(codes(opened)[0, 0], abs=1)


def test_a_stream_that_starts_black_shows_its_first_scene_at_once():
    black, opened = frame_of(room() * 0), frame_of(room())
    stream = Pipeline([Tone(local=0.8)]).stream(black)
    out = np.empty(stream.shape, np.uint8)
    for frame in (black, black, opened):
        stream.process(frame, out)
    np.testing.assert_allclose(out[..., 1], codes(opened), atol=1)
