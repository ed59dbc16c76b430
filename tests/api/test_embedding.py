import gc
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from dump_builder import pack
from scenes import HYBRID, capture, photo
from threadpoolctl import threadpool_info, threadpool_limits

import isp_sdk
from isp_sdk import Domain, Frame, Layout, Pipeline, stages

FAST = Pipeline.load("hybridevs", {"demosaic.model": "bmtnet-fast"})


def bare(codes=None):
    return Frame.from_array(capture().samples if codes is None else codes, "hybridevs", 512, 16383)


def test_importing_loads_nothing_heavy():
    script = "import sys, isp_sdk.stages; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_python_and_yaml_build_the_same_pipeline():
    chain = [
        stages.BlackLevel(),
        stages.StuckPixels(),
        stages.SensorFlaws(),
        stages.LensShading(),
        stages.WhiteBalance(),
        stages.LateralColor(),
        stages.EventInpaint(),
        stages.Demosaic(model="bmtnet-fast", denoise=1, expect="quad"),
        stages.Glints(enabled=False),
        stages.LensWarp(),
        stages.ColorCorrection(),
        stages.Crop(),
        stages.Resize(),
        stages.Tone(),
    ]
    assert Pipeline(chain).stages == FAST.stages
    frame = capture()
    for stage in chain:
        frame = stage(frame)
    assert np.abs(frame.samples - FAST.run(capture()).samples).max() < 1 / 65535  # held in 16 bits


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: stages.Tone(curve="flat"), "Tone: curve can't be 'flat'"),
        (lambda: stages.Tone(curv="none"), "curv"),
        (lambda: Pipeline([stages.Tone]), "not a stage"),
        (lambda: Pipeline("hybridevs"), "Pipeline.load"),
        (lambda: Pipeline([stages.WhiteBalance(), stages.WhiteBalance()]), "share a name"),
        (lambda: stages.Demosaic()(capture()), "come before"),
        (lambda: FAST.run(capture(), until="demosiac"), "Did you mean 'demosaic'"),
        (lambda: FAST.run(capture(), until="white_balance").to_uint8(), "not a picture"),
        (lambda: FAST.stream(capture(), "yuv"), "no format"),
        (
            lambda: Frame.from_array(bytes(9), "rggb", layout=Layout(size=(8, 2), format="raw10")),
            "20 contiguous",
        ),
    ],
)
def test_every_mistake_is_in_one_family(mistake, message):
    with pytest.raises(isp_sdk.IspError, match=message):
        mistake()


def test_stopping_early_still_knows_the_event_sites():
    frame = Frame.from_array(capture().samples, "quad-rggb", 512, 16383)
    picture = FAST.run(frame, until="stuck_pixels")
    assert (picture.domain, picture.metadata.cfa) == (Domain.MOSAIC, HYBRID)
    assert list(picture.applied) == ["black_level", "stuck_pixels"]


@pytest.mark.parametrize("name", ["raw10", "u16"])
def test_a_drivers_buffer_is_wrapped_without_a_copy(name):
    codes = np.tile(capture().samples >> 4, (1, 9))[:, :1150]
    buffer = np.array([list(pack(row, name) + bytes(24)) for row in codes], np.uint8)
    stored, buffer[:] = buffer.copy(), 0
    frame = Frame.from_array(
        buffer, "hybridevs", 32, layout=Layout(size=(1150, 96), format=name, bits=10)
    )
    buffer[:] = stored
    expected = FAST.run(Frame.from_array(codes, "hybridevs", 32, 1023)).samples
    assert np.array_equal(FAST.run(frame, threads=3).samples, expected)


def test_a_stream_fills_padded_buffers_in_each_format():
    expected, results = FAST.run(capture()).to_uint8(), {}
    for name in ("rgb", "bgr", "nv12"):
        stream = FAST.stream(capture(), name)
        padded = np.full((stream.shape[0], 160, *stream.shape[2:]), 7, np.uint8)
        stream.process(capture(), padded[:, :128])
        assert (padded[:, 128:] == 7).all()
        results[name] = padded[:, :128]
    assert np.array_equal(results["rgb"], expected)
    assert np.array_equal(results["bgr"], expected[..., ::-1])
    to_ycbcr = np.array(
        [[46.559, 156.629, 15.812], [-25.664, -86.336, 112], [112, -101.730, -10.270]]
    )
    ycbcr = expected / 255 @ to_ycbcr.T + [16, 128, 128]
    chroma = ycbcr[..., 1:].reshape(48, 2, 64, 2, 2).mean(axis=(1, 3)).reshape(48, 128)
    assert np.abs(results["nv12"] - np.vstack([ycbcr[..., 0], chroma])).max() < 0.51


def test_controls_hold_for_one_frame_and_are_reported():
    stream = FAST.stream(capture())
    out, usual = np.empty((2, *stream.shape), np.uint8)
    applied = stream.process(capture(), out, gains=np.array([2, 1, 1.5]), exposure=1)
    assert (applied["white_balance"]["gains"], applied["tone"]["exposure"]) == ((2, 1, 1.5), 1)
    assert stream.process(capture(), usual)["white_balance"]["origin"] == "as shot"
    assert out.mean() > usual.mean() + 20
    with pytest.raises(isp_sdk.ConfigError, match="shape"):
        stream.process(capture(), out[1:])
    with pytest.raises(isp_sdk.InputError, match="new stream"):
        stream.process(capture(picture=photo(64, 64)), out)


def test_an_estimate_follows_a_change_of_light_smoothly():
    warm = capture(picture=(photo() * [1, 1, 0.6]).astype(np.uint8)).samples
    stream = FAST.stream(bare())
    out = np.empty(stream.shape, np.uint8)
    start, goal = (
        FAST.run(frame).applied["white_balance"]["gains"][2] for frame in (bare(), bare(warm))
    )
    blue = [stream.process(bare(warm), out)["white_balance"]["gains"][2] for _ in range(30)]
    assert start < blue[0] < start + 0.2 * (goal - start)
    assert blue == sorted(blue)
    assert blue[-1] == pytest.approx(goal, rel=0.01)


def test_a_stream_keeps_nothing_from_frame_to_frame():
    frame = bare(capture().samples[:32, :32])
    stream = FAST.stream(frame)
    out, held = np.empty(stream.shape, np.uint8), []
    tracemalloc.start()
    for _ in range(3):
        for _ in range(30):
            stream.process(replace(frame), out, exposure=0.1)
        gc.collect()
        sys._clear_type_cache()  # it holds on to a bounded number of names
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] - held[1] < 10_000


def test_eight_threads_on_one_pipeline_give_the_same_pixels():
    frames = [capture(HYBRID.shifted(n, n // 2), photo() >> n % 3) for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(FAST.run, frames))
    assert all(
        np.array_equal(p.samples, FAST.run(f).samples)
        for p, f in zip(together, frames, strict=True)
    )


def test_blas_has_one_thread_until_the_last_run_ends():
    def numpys_threads():
        return {lib["num_threads"] for lib in threadpool_info() if "numpy" in lib["filepath"]}

    if not numpys_threads():
        pytest.skip("this NumPy brings no BLAS of its own")
    seen = []

    def after_another_run(_fraction):
        FAST.run(capture())
        seen.append(numpys_threads())

    with threadpool_limits(3, "blas"):
        FAST.run(capture(), progress=after_another_run)
        assert seen and all(threads == {1} for threads in seen)
        with pytest.raises(isp_sdk.IspError):
            FAST.run(FAST.run(capture()))
        assert numpys_threads() == {3}


def test_work_is_cancelled_inside_a_tile():
    cancel, seen = threading.Event(), []

    def progress(fraction):
        seen.append((fraction, threading.current_thread()))
        if fraction > 0.2:
            cancel.set()

    frame = capture(picture=np.tile(photo(), (20, 15, 1)))
    with pytest.raises(isp_sdk.CancelledError):
        Pipeline.load("hybridevs").run(frame, threads=1, progress=progress, cancel=cancel)
    assert 0.2 < seen[-1][0] < 0.9
    assert {thread for _, thread in seen} == {threading.current_thread()}
