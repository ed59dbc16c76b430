"""Compiles every kernel that the built-in pipelines need, by running them on small captures.

Numba compiles a kernel for each combination of argument types, so the runs also vary what changes
those: whole frames and cut ones, each depth of output, and padded buffers.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from isp_sdk.api.pipeline import Pipeline
from isp_sdk.core.capture import HueSatMap
from isp_sdk.core.cfa import CFA
from isp_sdk.core.frame import Frame
from isp_sdk.core.quad_exposures import QuadExposures
from isp_sdk.core.tone_gains import GainTable
from isp_sdk.io.atomic import writing
from isp_sdk.io.pixels import picture_pixels
from isp_sdk.network.architecture import Architecture
from isp_sdk.network.model import Model
from isp_sdk.network.model_file import Contract, ModelFile
from isp_sdk.pipeline.config import built_in_pipelines
from isp_sdk.tools.hdr_scene import exposed, lit
from isp_sdk.tools.moving_scene import simulate_motion
from isp_sdk.tools.training.presets import preset_architecture
from isp_sdk.tools.training.simulate import SENSOR_GAINS, camera_capture, noisy_capture

_SHAPE = 32, 640  # wider than a cut and every halo around it
_CUT = {"crop.box": "312,8,16,16"}
_PHOTO_SETTINGS: tuple[Mapping[str, object], ...] = (
    {"demosaic.model": "linear", "event_inpaint.model": "linear", "glints.enabled": True},
    {"demosaic.model": "bmtnet-fast", "denoise.method": "dct", "sharpen.amount": 1},
    {"demosaic.model": "bmtnet-large", "resize.size": 8, "stuck_pixels.strength": 4},
)
_CURVES_AND_CUBE = "LUT_1D_SIZE 2\nLUT_3D_SIZE 2\n" + "0.5 0.5 0.5\n" * (2 + 2**3)


def warm(progress: Callable[[float], None] = lambda share: None) -> None:
    """Afterwards, each kernel has been loaded from the cache or compiled into it."""
    runs = list(_runs())
    for done, run in enumerate(runs):
        progress(done / len(runs))
        run()


def _runs() -> Iterator[Callable[[], None]]:
    photo = np.random.default_rng(0).integers(0, 256, (*_SHAPE, 3), np.uint8)
    hybrid, bayer = (camera_capture(photo, CFA.parse(name)) for name in ("hybridevs", "rggb"))
    rgb = _with_flaws(Frame.from_array(photo.astype(np.uint16), white=255))
    own_frames = {"linear": rgb, "bayer": bayer, "deblur": _shaken(photo)}
    for name in built_in_pipelines():
        yield partial(_develop, name, {}, own_frames.get(name, hybrid))
    noisy = (noisy_capture(photo, CFA.parse("hybridevs"), n) for n in SENSOR_GAINS.values())
    for frame in (_with_flaws(hybrid), bayer, *noisy):
        for cut in ({}, _CUT):
            yield partial(_develop, "hybridevs" if frame is not bayer else "bayer", cut, frame)
    for settings in _PHOTO_SETTINGS:
        for cut in ({}, _CUT):
            yield partial(_develop, "photo", {**settings, **cut}, hybrid)
    backlit = photo // np.where(np.arange(_SHAPE[1]) < _SHAPE[1] // 2, 16, 1)[:, None]
    yield partial(
        _develop, "photo", {}, camera_capture(backlit.astype(np.uint8), CFA.parse("rggb"))
    )
    yield partial(_apply_a_look, rgb)
    yield partial(_stream, hybrid)
    yield partial(_inpaint, hybrid)
    yield _network_of_version_1
    quads = exposed(lit(photo, 7), CFA.parse("quad-rggb"), QuadExposures(16, 4, 4, 1))
    for name, cut in product(("quad_bayer", "photo"), ({}, _CUT)):
        yield partial(_develop, name, cut, _with_flaws(quads))
    yield partial(_merge, noisy_capture(photo, CFA.parse("hybridevs"), SENSOR_GAINS["high"]))


def _shaken(photo: NDArray[np.uint8]) -> Frame:
    """With its events. The scene has large squares, so that a motion is found in it."""
    cfa, squares = CFA.parse("hybridevs"), photo[:8, :8].repeat(12, axis=0).repeat(12, axis=1)
    blurred, events = simulate_motion(squares, cfa, "shake")
    events = replace(events, tick_us=100)  # as a kit's, whose lag has kernels of its own
    frame = camera_capture(blurred, cfa)
    return replace(frame, metadata=replace(frame.metadata, side_inputs={"event_stream": events}))


def _with_flaws(frame: Frame) -> Frame:
    """With a listed bad pixel, and a colour profile's table."""
    defects = np.zeros(_SHAPE, np.bool_)
    defects[_SHAPE[0] // 2, _SHAPE[1] // 2] = True
    table = HueSatMap(np.ones((1, 2, 2, 3), np.float32))
    calibrations = tuple(replace(c, hue_sat_map=table) for c in frame.metadata.calibrations)
    metadata = replace(frame.metadata, defects=defects, calibrations=calibrations)
    return replace(frame, metadata=metadata)


def _develop(pipeline: str, settings: Mapping[str, object], frame: Frame) -> None:
    picture = Pipeline.load(pipeline, settings, device="cpu").run(frame, threads=1)
    if not picture.domain.is_mosaic:
        floats = Frame(
            np.array(picture_pixels(picture, np.float32)), picture.domain, picture.metadata
        )
        for source in (picture, floats):
            for depth in (np.uint8, np.uint16):
                picture_pixels(source, depth)


def _apply_a_look(frame: Frame) -> None:
    table = GainTable(np.ones((1, 1, 2), np.float32), (0, 0), (1, 1), (0, 1, 0, 0, 0))
    frame = replace(frame, metadata=replace(frame.metadata, gain_table=table))
    with writing(Path("look.cube")), tempfile.TemporaryDirectory() as folder:
        (look := Path(folder, "look.cube")).write_text(_CURVES_AND_CUBE)
        _develop("photo", {"lut.file": str(look), "tone.contrast": 1.1}, frame)


def _merge(frame: Frame) -> None:
    for model in ("bmtnet", "linear"):
        pipeline = Pipeline.load("hybridevs", {"demosaic.model": model}, device="cpu")
        pipeline.run([frame, frame], threads=1)
        stream = pipeline.stream(frame, threads=1)
        for _ in range(2):
            stream.process(frame, np.empty(stream.shape, np.uint8))


def _inpaint(frame: Frame) -> None:
    """The built-ins' demosaicers see to the holes themselves. A user's own may not."""
    Pipeline.load("hybridevs", device="cpu").run(frame, until="event_inpaint", threads=1)


def _network_of_version_1() -> None:
    """A user's own may have several blocks in a pass, which no shipped one has."""
    changes = {"task": "demosaic", "reach": 4, "passes": (("conv", "conv"),)}
    shape, cfa = preset_architecture("inpainter", "quad"), CFA.parse("hybridevs")
    shape = shape.model_copy(update=changes)
    assert isinstance(shape, Architecture)
    weights = {
        name: np.full(size, 1e-3, np.float32) for name, size in shape.weight_shapes().items()
    }
    contract = Contract(pattern=str(cfa), halo=0, alignment=0, architecture=shape, commands=())
    model = Model(ModelFile(contract, weights, b""), "packed", cuda=False)
    for spare in (0, 16):
        list(model.bands(np.ones((32, 32 + spare), np.float32)[:, :32], cfa))


def _stream(frame: Frame) -> None:
    stream = Pipeline.load("preview", device="cpu").stream(frame, "nv12", threads=1)
    height, width = stream.shape
    for padding in (0, 16):
        stream.process(frame, np.empty((height, width + padding), np.uint8)[:, :width])
