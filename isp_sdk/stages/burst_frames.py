"""Looks at a burst's whole frames: how each has moved, its light and noise, and if it is of use."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from isp_sdk.core.errors import InputError
from isp_sdk.core.geometry import Rect
from isp_sdk.core.metadata import Metadata
from isp_sdk.filters.demosaicing.linear import fill_linearly
from isp_sdk.filters.gains import multiply_lines
from isp_sdk.filters.merging.alignment import Motion, binned, grey_of
from isp_sdk.filters.merging.cells import CellNoise, cells_of
from isp_sdk.filters.merging.survey import Comparison, View, compare, compare_in_stops, light_ratio
from isp_sdk.io.exif import aperture_in, sensitivity_in
from isp_sdk.network.denoising import FAINT_NOISE, Noise
from isp_sdk.pipeline.stage import Source
from isp_sdk.stages.noise import FoundNoise, estimated_noise
from isp_sdk.stages.parameters import pattern_of, split_numbers

_FAINTEST = FoundNoise(1e-6, 1e-5, "none")  # taken for frames that show no noise at all
_MOST_OVER_ONE_FRAME = 1.5  # differences also hold whatever moved, so one frame bounds them
# In stops: the least that a bracket spans, and that another exposure is from the reference.
_BRACKET, _OTHER_EXPOSURE = 0.85, 0.5
_FRAMES_WORTH = 0.3  # what a handheld frame usually adds to a cell's samples
_MOST_THREADS = 3  # each holds about 14 bytes a pixel
_MISSTATED = 0.7  # stops; a shutter and a flickering lamp explain less


def _factors(value: object) -> object:
    """Times such as 1/100 will do."""
    if isinstance(value, str) and value.lower() == "auto":
        return "auto"
    with suppress(TypeError, ValueError, ArithmeticError):
        factors = [float(Fraction(n) if "/" in str(n) else n) for n in split_numbers(value)]
        if len(factors) > 1 and all(0 < each < math.inf for each in factors):
            return factors
    raise ValueError("give a positive factor for each frame, as in 1,4,16")


Exposures = Annotated[Literal["auto"] | tuple[float, ...], BeforeValidator(_factors)]


class Other(NamedTuple):
    source: Source
    motion: Motion
    gain: float
    """What brings it to the reference's light."""
    noise: FoundNoise


class _LeftOut(NamedTuple):
    name: str
    flaw: str
    gain: float
    """As in `Other`, or 1 where that can't be told."""


class BurstFrames:
    """The other frames, aligned and judged. Those of no use are left out, with a note."""

    alike: list[Other]
    bracketed: list[Other]
    """Those that were meant to have another exposure, from the darkest on."""
    noise: FoundNoise
    """The reference's."""
    notes: list[str]

    def __init__(
        self, source: Source, noise: FoundNoise | None, is_given: bool, exposures: Sequence[float]
    ) -> None:
        """`noise` is the reference's. Unless it `is_given`, each frame may state its own."""
        cfa, metadata, others = pattern_of(source), source.metadata, source.others()
        if exposures and len(exposures) != 1 + len(others):
            raise InputError(
                f"the exposures {_listed(exposures)} are for {len(exposures)} frames, and the "
                f"burst has {1 + len(others)}. Give one for each."
            )
        stated = exposures or _tagged([metadata, *(other.metadata for other in others)])
        is_bracket = math.log2(max(stated) / min(stated)) > _BRACKET
        view, bound = view_of(source, metadata.gains), noise or estimated_noise(source)

        def judged(number: int) -> Other | _LeftOut:
            other = others[number - 1]
            seen = _compared(source, view, other, is_bracket or bool(exposures))
            own = noise or _from_differences(seen, source, bound)
            name = _name_of(other, source, number)
            if flaw := seen.flaw(cfa, *in_grey(own, metadata)):
                return _LeftOut(name, flaw, seen.gain if flaw == "blown out" else 1)
            if exposures:
                _check_exposure(exposures, number, name, seen.gain)
            if noise and not is_given and other.metadata.noise:
                own = FoundNoise(*other.metadata.noise, noise.origin)
            (shot, read), gain = in_grey(own, metadata), max(seen.gain, 1)
            motion = seen.alignment.motion(cfa, shot * gain, read * gain)
            return Other(other, motion, seen.gain, own)

        with ThreadPoolExecutor(min(source.threads, _MOST_THREADS)) as pool:
            frames = list(pool.map(judged, range(1, 1 + len(others))))
        used = [each for each in frames if isinstance(each, Other)]

        self.noise = noise or bound
        if not noise and used:
            shot, read = np.median([other.noise[:2] for other in used], axis=0).tolist()
            self.noise = FoundNoise(shot, read, "frames' differences")
            used = [other._replace(noise=self.noise) for other in used]
        self.alike, self.bracketed = [], []
        for each in used:
            differs = is_bracket and abs(math.log2(each.gain)) > _OTHER_EXPOSURE
            (self.bracketed if differs else self.alike).append(each)
        self.bracketed.sort(key=lambda other: -other.gain)
        self.notes = _notes_on(frames, is_bracket)

    @property
    def stops(self) -> float:
        """From the darkest frame of a bracket to its brightest."""
        gains = [1, *(other.gain for other in self.bracketed)]
        return math.log2(max(gains) / min(gains))

    @property
    def worth(self) -> float:
        """How many frames' worth of samples the merge of those `alike` will mostly hold."""
        return 1 + _FRAMES_WORTH * len(self.alike)


def _notes_on(frames: Sequence[Other | _LeftOut], is_bracket: bool) -> list[str]:
    flaws = dict[str, list[str]]()
    for each in frames:
        if isinstance(each, _LeftOut):
            flaws.setdefault(each.flaw, []).append(each.name)
    notes = [f"left out of the burst as {flaw}: {', '.join(own)}." for flaw, own in flaws.items()]
    apart = max((abs(math.log2(each.gain)) for each in frames), default=0)
    if not is_bracket and apart > 2 * _BRACKET:
        notes.append(
            f"the frames' light differs by {apart:.1f} stops. If they are a bracket, give "
            "--exposures to keep its whole range."
        )
    return notes


def view_of(source: Source, balance: Any, share: float = 1) -> View:
    """From before any repair or binning, and clipped at this share of white."""
    frame = source.measured()
    mosaic, then, cfa = np.ascontiguousarray(frame.samples), frame.metadata, frame.metadata.cfa
    assert cfa
    whites = np.multiply(balance, source.metadata.scale)
    gains = (whites / np.multiply(then.gains, then.scale)).astype(np.float32)
    lines = np.ascontiguousarray(gains[cfa.colours(cfa.shape[0], mosaic.shape[1])])
    multiply_lines(mosaic, lines, 0, white := np.float32(share * whites.min()))
    if cfa.events:
        fill_linearly(mosaic, cfa)
    grey = grey_of(mosaic, cfa)
    return View.of(grey if mosaic.shape == source.shape else binned(grey, source.shape), white)


def in_grey(noise: FoundNoise, metadata: Metadata) -> tuple[float, float]:
    shot, read = _grey_gains(metadata)
    return noise.shot * shot, noise.read * read


def noise_by_cell(noise: FoundNoise, metadata: Metadata, region: Rect) -> CellNoise:
    floored = max(noise.shot, _FAINTEST.shot), max(noise.read, _FAINTEST.read)
    shot, read, shading, *_ = Noise.of(*floored, metadata)
    gains = shading(*cells_of(region)) if shading else 1
    return CellNoise.of(shot * gains, read * gains)


def _compared(source: Source, view: View, other: Source, is_bracket: bool) -> Comparison:
    """In a bracket, the darker of the two is clipped where the brighter one is."""
    balance = source.metadata.gains
    seen = view_of(other, balance)
    if not is_bracket or abs(math.log2(gain := light_ratio(view, seen))) < _OTHER_EXPOSURE:
        return compare(view, seen)
    for _ in range(2):  # where it is clipped depends on the ratio, too
        if (ratio := gain * seen.white / view.white) > 1:
            found = compare_in_stops(view, view_of(other, balance, 1 / ratio), gain)
        else:
            found = compare_in_stops(view_of(source, balance, ratio), seen, gain)
        gain = found.gain
    return found


def _tagged(frames: Sequence[Metadata]) -> list[float]:
    """Their relative exposures, from whatever all of them state."""
    factors = zip(
        *(
            (
                each.exposure_time,
                each.analogue_gain or sensitivity_in(each.exif),
                (aperture := aperture_in(each.exif)) and aperture**-2,
            )
            for each in frames
        ),
        strict=True,
    )
    stated: Any = [[1.0] * len(frames), *filter(all, factors)]
    return list(np.prod(stated, axis=0))


def _check_exposure(exposures: Sequence[float], number: int, name: str, gain: float) -> None:
    stated = exposures[number] / exposures[0]
    if abs(math.log2(stated * gain)) > _MISSTATED:
        raise InputError(
            f"the exposures {_listed(exposures)} give {name} {stated:.3g} times the reference's "
            f"light, and it has {1 / gain:.3g} times. Give them as factors, in the frames' order."
        )


def _listed(exposures: Sequence[float]) -> str:
    return ",".join(f"{each:g}" for each in exposures)


def _name_of(other: Source, reference: Source, number: int) -> str:
    name = other.metadata.source
    return f"frame {number}" if name in (reference.metadata.source, Metadata().source) else name


def _grey_gains(metadata: Metadata) -> tuple[float, float]:
    """What the gains have multiplied the shot and read noise of a grey's samples by."""
    gains = np.multiply(metadata.gains, metadata.scale)[[0, 1, 1, 2]]
    return float(gains.mean()), float(np.mean(gains**2) ** 0.5)


def _from_differences(seen: Comparison, source: Source, bound: FoundNoise) -> FoundNoise:
    if (estimate := seen.noise(pattern_of(source))) is None:
        return bound
    shot, read = np.divide(estimate, _grey_gains(source.metadata)).tolist()
    found = FoundNoise(shot, read, bound.origin)
    most = max(_MOST_OVER_ONE_FRAME * bound.deviation, FAINT_NOISE)
    return found if found.deviation <= most else bound
