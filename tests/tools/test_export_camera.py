"""`isp export --camera`, as an app uses it: a driver's bytes in, pixels and statistics out."""

import cv2
import numpy as np
import onnx
import pytest
import skimage.data
import yaml
from camera_app import App, raw10
from half_precision import in_float16
from scenes import HYBRID, photo

from isp_sdk import Pipeline, Sensor
from isp_sdk.color.transfer import srgb_decode
from isp_sdk.core.buffers.layout import CONTAINER_BITS, GROUPS, Layout
from isp_sdk.core.buffers.packing import view_rows
from isp_sdk.core.cfa import CFA
from isp_sdk.graph.onnx_file import to_model
from isp_sdk.graph.tensor import Graph
from isp_sdk.graph.unpacking import unpacked
from isp_sdk.network.cuda import open_session
from isp_sdk.tools.export.camera import Driver, blank_frame, driver_layout, export_camera
from isp_sdk.tools.training.simulate import SENSOR_GAINS, noisy_capture, sample_mosaic

NOISE = 0.005, 0.008
FAST = {"demosaic.model": "bmtnet-fast"}
LIGHT = {
    "kelvin": 6504,
    "gains": [2.607, 1, 1.3664],
    "matrix": [[1.7115, -0.7066, -0.0049], [-0.1812, 1.6481, -0.4668], [0.0066, -0.5023, 1.4957]],
}


@pytest.fixture
def sensor_of(tmp_path):
    def load(size=(128, 96), noise=(0, 0), **parts):
        profile = {"version": 2, "size": "{}x{}".format(*size), "cfa": "hybridevs", "black": 64}
        profile |= {"format": "raw10", "stride": size[0] * 5 // 4 + 12, "color": [LIGHT]}
        profile |= {"shot_noise": noise[0], "read_noise": noise[1]} if any(noise) else {}
        (path := tmp_path / "sensor.yaml").write_text(yaml.safe_dump(profile | parts))
        return Sensor.load(path)

    return load


def padded(codes):
    return np.pad(raw10(codes), ((0, 0), (0, 12)), constant_values=99)


def bytes_of(picture, noise=(0, 0), seed=0):
    codes = noisy_capture(np.ascontiguousarray(picture), HYBRID, noise, seed=seed).samples
    return padded(np.rint(codes / 16).clip(0, 1023).astype(np.uint16))


def camera_of(sensor, pipeline, settings=None, pixels="nv12", temporal=False, **form):
    frame = blank_frame(sensor)
    driver = Driver(driver_layout(sensor, frame), pixels, temporal)
    stages = Pipeline.load(pipeline, settings).stages
    return export_camera(stages, frame, driver=driver, **form).model


def streamed(sensor, raw, pipeline, settings=None):
    frame = sensor.frame(raw, detect=False)
    stream = Pipeline.load(pipeline, settings).stream(frame, "nv12")
    applied = stream.process(frame, pixels := np.empty(stream.shape, np.uint8))
    return pixels, stream.statistics, applied


@pytest.mark.parametrize(
    ("name", "bits", "align", "shift"),
    [
        *((name, min(CONTAINER_BITS[name], 24), None, 0) for name in GROUPS),
        ("u16", 10, "high", 6),
        ("u16", 10, "high14", 4),
        ("pisp_comp1", 12, None, 4),
    ],
)
def test_every_format_is_unpacked_as_a_dump_is(name, bits, align, shift):
    layout = Layout(size=(37, 200), format=name, bits=bits, align=align, stride=160)
    raw, graph = np.random.default_rng(0).integers(0, 256, (200, 160), np.uint8), Graph()
    unpacked(graph.input("raw", raw.shape, np.uint8), layout).map("Identity")
    session = open_session(to_model(graph, "codes", {}).SerializeToString(), cuda=False)
    expected = (np.asarray(view_rows(raw, layout), np.int64) >> shift) % 2**bits
    assert np.array_equal(session.run(None, {"raw": raw})[0], expected)


@pytest.mark.parametrize("accelerator", [False, True])
def test_a_photo_goes_from_raw10_to_nv12_in_float32_and_float16(sensor_of, accelerator):
    sensor, raw = sensor_of(noise=NOISE), bytes_of(photo(), NOISE)
    model = camera_of(sensor, "photo", FAST, accelerator=accelerator)
    expected, _, _ = streamed(sensor, raw, "photo", FAST)
    for form, decibels in ((model, 42), (in_float16(model), 40)):
        results = App(form)(raw)
        assert cv2.PSNR(results["pixels"][:96], expected[:96]) > decibels
        assert cv2.PSNR(results["pixels"][96:], expected[96:]) > decibels
        assert all(np.isfinite(values).all() for values in results.values())


@pytest.mark.parametrize("accelerator", [False, True])
def test_flat_fields_stay_flat_in_float16(sensor_of, accelerator):
    model = camera_of(sensor_of((64, 48)), "photo", FAST, "rgb", accelerator=accelerator)
    exact, half = App(model), App(in_float16(model))
    colors = HYBRID.colours(48, 64)
    for level in (0, 0.004, 0.05, 0.5, 4):
        codes = np.rint(64 + 959 * level / np.array(LIGHT["gains"])[colors]).clip(0, 1023)
        for noise in ((0, 0), (1e-6, 1e-5), (5e-5, 1e-4), NOISE):
            pixels, expected = (
                app(padded(codes.astype(int)), noise=noise)["pixels"] for app in (half, exact)
            )
            assert np.ptp(pixels, axis=(0, 1)).max() <= 2, (level, noise)
            assert np.abs(pixels - expected.astype(int)).max() <= 2, (level, noise)


@pytest.mark.parametrize("size", [(128, 96), (1100, 600)])
def test_statistics_are_a_streams(sensor_of, size):
    sensor, raw = sensor_of(size), bytes_of(cv2.resize(skimage.data.coffee(), size))
    model, (_, expected, _) = camera_of(sensor, "preview"), streamed(sensor, raw, "preview")
    results, half = App(model)(raw), App(in_float16(model))(raw)
    assert np.allclose(results["histogram"], expected.histogram, atol=1e-6)
    assert np.allclose(results["means"], expected.means, atol=1e-5)
    assert np.allclose(half["histogram"].cumsum(1), expected.histogram.cumsum(1), atol=0.02)
    assert np.allclose(half["means"], expected.means, atol=1e-3)


@pytest.mark.parametrize(
    "mode", [{"quad_exposures": "16,4,4,1"}, {"companding": "0,0;512,512;1023,16383"}]
)
def test_a_binned_camera_takes_each_hdr_mode(sensor_of, mode):
    sensor = sensor_of(version=3, cfa="quad-rggb", **mode)
    light = sample_mosaic(srgb_decode(photo() / np.float32(255)) / 4, CFA.parse("quad-rggb"))
    if "companding" in mode:
        codes = np.interp(64 + 16319 * light, (0, 512, 16383), (0, 512, 1023))
    else:
        codes = 64 + 959 * (light * np.tile([[16, 4], [4, 1]], (48, 64))).clip(0, 1)
    raw, settings = padded(np.rint(codes).astype(int)), {"demosaic.model": "linear"}
    pixels, expected, _ = streamed(sensor, raw, "binned", settings)
    results = App(camera_of(sensor, "binned", settings))(raw)
    assert cv2.PSNR(results["pixels"], pixels) > 42
    assert np.allclose(results["means"], expected.means, atol=1e-4)
    assert np.allclose(results["histogram"].cumsum(1), expected.histogram.cumsum(1), atol=0.01)


@pytest.mark.parametrize(
    ("method", "color"), [("estimate", [LIGHT]), ("estimate", None), ("grey_world", [LIGHT])]
)
def test_the_estimated_gains_are_the_stages(sensor_of, method, color):
    sensor, settings = sensor_of((320, 240), color=color), {"white_balance.gains": method}
    model = camera_of(sensor, "preview", settings)
    exact, half = App(model), App(in_float16(model))
    scene = cv2.resize(skimage.data.astronaut(), (320, 240))
    for light in ((1, 1, 1), (1, 0.85, 0.6), (0.2, 0.25, 0.3), (1, 0.62, 0.85)):
        raw = bytes_of((scene * light).astype(np.uint8))
        gains = streamed(sensor, raw, "preview", settings)[2]["white_balance"]["gains"]
        assert np.allclose(exact(raw)["estimated_gains"], gains, rtol=0.01)
        assert np.allclose(half(raw)["estimated_gains"], gains, rtol=0.03)
    for code in (64, 1023):  # a black or blown frame leaves the balance as it is
        for app in (exact, half):
            results = app(padded(np.full((240, 320), code)), gains=(2, 1, 3))
            assert np.allclose(results["estimated_gains"], (2, 1, 3), rtol=0.01)


def panned(step, light=1.0):
    """A view that moves 3 pixels right and 1 down a frame."""
    scene = skimage.data.chelsea()[60 + step :, 100 + 3 * step :][:96, :128]
    return (scene * light).astype(np.uint8)


@pytest.mark.parametrize("form", [lambda model: model, in_float16])
def test_the_past_lowers_the_noise_and_is_dropped_at_a_cut(sensor_of, form):
    sensor, settings = sensor_of(noise=NOISE), FAST | {"tone.curve": "none"}
    alone = App(camera_of(sensor, "hybridevs", settings, "rgb"))
    merging = App(form(camera_of(sensor, "hybridevs", settings, "rgb", temporal=True)))

    def gain(view, seed):
        raw = bytes_of(view, NOISE, seed)
        return np.subtract(*(cv2.PSNR(app(raw)["pixels"], view) for app in (merging, alone)))

    gains = [gain(panned(step), step) for step in range(6)]
    assert abs(gains[0]) < 0.1
    assert gains[-1] > 1
    assert gain(panned(6, light=0.7), 6) > 1
    assert gain(np.ascontiguousarray(skimage.data.coffee()[100:196, 200:328]), 7) > -0.3


def test_a_past_that_fits_badly_does_no_harm_at_low_noise(sensor_of):
    noise, settings = SENSOR_GAINS["low"], FAST | {"tone.curve": "none"}
    sensor = sensor_of(noise=noise)
    apps = [App(camera_of(sensor, "hybridevs", settings, "rgb", t)) for t in (True, False)]
    rows, columns = np.mgrid[:96, :128]
    for step in range(6):  # fine threads, which move by fractions of a pixel
        radii = np.hypot(rows + 150 + 1.4 * step, columns + 90 - 2.3 * step)
        threads = (0.5 + 0.5 * np.sin(radii * 0.5 + 3 * np.sin(radii * 0.07))) ** 12
        view = (np.array([40, 40, 60]) + 90 * threads[..., None]).astype(np.uint8)
        merged, alone = (app(bytes_of(view, noise, step))["pixels"] for app in apps)
    assert cv2.PSNR(merged, view) > cv2.PSNR(alone, view) - 0.1


def test_the_command_makes_every_control_a_plain_input(isp):
    options = "-p preview --sensor simulated-hybridevs --size 64x48 --format raw14 --stride 128"
    isp("export", *options.split(), "--camera", "NV12", "-o", "camera.onnx")
    app = App(model := onnx.load("camera.onnx"))
    assert not {each.name for each in model.graph.initializer} & set(app.inputs)
    assert {"gains", "exposure", "matrix", "noise", "saturation"} < set(app.inputs)
    raw = np.full((48, 128), 40, np.uint8)
    shapes = {name: values.shape for name, values in app(raw).items()}
    statistics = {"histogram": (3, 256), "means": (12, 16, 3), "estimated_gains": (3,)}
    assert shapes == {"pixels": (36, 32)} | statistics
    assert app(raw, exposure=1)["pixels"][:24].mean() > app(raw)["pixels"][:24].mean() + 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--camera nv12 --size 66x48", "needs an even size"),
        ("--camera rgb --tile 32", "Leave out --tile"),
        ("--camera rgb --format raw10", "samples of 14 bits"),
        ("--camera rgb --stride 100", "takes 128 bytes"),
        ("--camera rgb --temporal", "needs a demosaic stage"),
        ("--temporal", "Add --camera"),
        ("--int8 --accelerator", "is for a CPU"),
    ],
)
def test_a_camera_that_cannot_be_is_refused(isp, tmp_path, options, message):
    common = "-p preview --sensor simulated-hybridevs --size 64x48 -o camera.onnx"
    assert message in isp("export", *common.split(), *options.split(), status=2).stderr
    assert not list(tmp_path.iterdir())
