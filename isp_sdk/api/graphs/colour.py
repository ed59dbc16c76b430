"""The graphs of white balance, colour and tone, whose values are the live controls."""

from dataclasses import replace

import numpy as np

from isp_sdk.color.spaces import rgb_to_xyz
from isp_sdk.color.tone_curve import CONTRAST, SHOULDER
from isp_sdk.core.errors import ConfigError
from isp_sdk.core.metadata import Metadata
from isp_sdk.graph.operators import at_least, concatenate, largest, log, maximum
from isp_sdk.graph.pictures import repeated, srgb_encoded, tents
from isp_sdk.graph.tensor import Array, Tensor
from isp_sdk.pipeline.graph_step import GraphSource, GraphStep
from isp_sdk.stages import ColorCorrection, Tone, WhiteBalance

# Where the matrix is tabulated around the default gains, in natural logarithms: red over blue,
# and their geometric mean over green.
_COOLNESSES, _TINTS = np.linspace(-1.6, 1.6, 41), np.linspace(-0.6, 0.6, 9)
_TO_COOLNESS_AND_TINT = np.array([[1, 0, -1], [0.5, -1, 0.5]])


def gains_control(source: GraphSource) -> Tensor:
    """Red, green and blue. By default the pipeline's, then the profile's, and else all 1."""
    return source.graph.control("gains", _default_gains(source.metadata))


def _default_gains(metadata: Metadata) -> Array:
    gains = np.array(metadata.layers.pipeline.gains or np.divide(1, metadata.neutral or (1, 1, 1)))
    return np.asarray(gains / gains.min())


def white_balance(stage: WhiteBalance, source: GraphSource) -> GraphStep:
    default, cfa, note = _default_gains(source.metadata), source.metadata.cfa, ""
    if stage.gains == "estimate" or (stage.gains == "auto" and not source.metadata.neutral):
        note = (
            "needs the whole frame for an estimate, so the graph takes its `gains` input, which is "
            f"{','.join(f'{gain:.3g}' for gain in default)} if left out. "
            "For another default: --set white_balance.gains=R,G,B"
        )
    fixed = stage.model_copy(update={"gains": tuple(default.tolist())})
    given = gains_control(source)
    gains = given * largest((1 / given).reshape(1, 1, 1, 3)).reshape(1)
    if cfa:
        tile = np.eye(3)[cfa.colours(*cfa.shape).ravel()] @ gains.reshape(3, 1)
        balanced = source.samples * repeated(tile.reshape(*cfa.shape), source.samples)
    else:
        balanced = source.samples * gains.reshape(1, 3, 1, 1)
    return GraphStep(
        balanced.clip(high=1) if stage.clip else balanced,
        fixed.prepare(source.frameless()).metadata,
        gains=gains * source.gains,
        note=note,
    )


def color_correction(stage: ColorCorrection, source: GraphSource) -> GraphStep:
    metadata, samples = source.metadata, source.samples
    to_space = np.linalg.solve(rgb_to_xyz(stage.space), rgb_to_xyz("srgb"))

    def to_srgb(state: Metadata) -> Array:
        step = stage.prepare(replace(source.frameless(), metadata=state))
        return np.asarray(np.linalg.solve(to_space, step.applied["matrix"]))

    gains = source.gains
    if stage.matrix == "auto" and len(metadata.calibrations) > 1 and isinstance(gains, Tensor):
        # The profile's matrix changes with the light, and all zeros ask for it.
        table = np.array([to_srgb(state) for state in _lights_around(metadata)])
        given = source.graph.control("matrix", np.zeros((3, 3)))
        is_given = at_least(abs(given).reshape(1, 9).mean(1), 1e-6)
        matrix = given + (1 - is_given) * _looked_up(table, gains / np.array(metadata.gains))
    else:
        matrix = source.graph.control("matrix", to_srgb(metadata))
    by_rows = (to_space @ matrix) @ samples.transpose(0, 2, 1, 3)
    return GraphStep(by_rows.transpose(0, 2, 1, 3), stage.prepare(source.frameless()).metadata)


def _lights_around(metadata: Metadata) -> list[Metadata]:
    lights = []
    for coolness in _COOLNESSES:
        for tint in _TINTS:
            gains = np.exp([tint + coolness / 2, 0, tint - coolness / 2]) * metadata.gains
            lights.append(replace(metadata, gains=tuple(gains), neutral=tuple(1 / gains)))
    return lights


def _looked_up(table: Array, relative_gains: Tensor) -> Tensor:
    place = _TO_COOLNESS_AND_TINT @ log(relative_gains).reshape(3, 1)
    by_coolness, by_tint = (
        tents((place[axis : axis + 1] - nodes[0]) / (nodes[1] - nodes[0]), len(nodes))
        for axis, nodes in enumerate((_COOLNESSES, _TINTS))
    )
    by_tints = (by_coolness @ table.reshape(len(_COOLNESSES), -1)).reshape(len(_TINTS), 9)
    matrix: Tensor = (by_tint @ by_tints).reshape(3, 3)
    return matrix


def tone(stage: Tone, source: GraphSource) -> GraphStep:
    """As `tone_curve.apply_tone`."""
    if stage.local and stage.curve != "none":
        raise ConfigError("tone.local needs the whole frame first. Give --set tone.local=0.")
    after, baseline = stage.prepare(source.frameless()).metadata, source.metadata.baseline_exposure
    stops = source.graph.control("exposure", stage.exposure).reshape(1) + baseline
    if stage.curve == "none":
        return GraphStep(srgb_encoded((source.samples * 2.0**stops).clip(0, 1)), after)

    white = 2.0 ** stops.clip(baseline)
    light = (source.samples * (2.0**stops / white)).clip(0, 1)
    ends = concatenate([-_largest_channel(-light), _largest_channel(light)])
    share = ends * (ends**0.5) ** 0.5  # to the power of the contrast
    curved = srgb_encoded(share / (share + (1 - share) * (SHOULDER / white**CONTRAST)))
    encoded, floor = srgb_encoded(light), curved[:, :1]
    above_low = encoded + _largest_channel(-encoded)
    slope = (curved[:, 1:] - floor) / _largest_channel(above_low).clip(1e-12)
    return GraphStep((above_low * slope + floor).clip(high=1), after)


def _largest_channel(pixels: Tensor) -> Tensor:
    return maximum(maximum(pixels[:, :1], pixels[:, 1:2]), pixels[:, 2:])
