"""Estimates how the event pixels answer the light: their threshold, and their flaws."""

from collections.abc import Sequence

import cv2
import numpy as np

from isp_sdk.filters.deblur.evidence import Evidence
from isp_sdk.filters.deblur.levels import Response
from isp_sdk.filters.deblur.maps import Floats, correlation
from isp_sdk.filters.deblur.video import SiteVideo

_USUAL_THRESHOLD = Response().threshold
_TRIALS = (0.05, 0.1, 0.2, 0.3, 0.45, 0.7)
# The values to try, and the gain in correlation that a step needs. Latency is hard to tell from
# a wrong path, so it must show clearly.
_FLAWS: dict[str, tuple[tuple[float, ...], float]] = {
    "imbalance": ((-0.24, -0.16, -0.08, 0, 0.08, 0.16, 0.24), 0.003),
    "refractory": ((0, 0.003, 0.008), 0.003),
    "latency": ((0, 0.05, 0.1, 0.16), 0.01),
}
_USUAL_SHARES = 0.83, 0.97  # of the frame's side, that the events' has at the right threshold
_SHARE_REACHES = 3, 8
_PLAUSIBLE = 0.6  # an agreement. Under it, fitting would only flatter wrong events
_SHORTFALLS = 0.8, 1.7
_REACHES = 2, 5.5  # pixels from mid-exposure
_SPREAD = 0.2  # the error, as a share of the usual threshold, at which an estimate counts half
_RAISE, _HIGHEST_RAISED = 1.25, 0.28
_SETTLED, _CLEARLY_BETTER = 0.9, 0.015  # in agreement
_BLOCK = 64
_FADE = 40  # pixels at a region's edge, where contrast comes and goes


def estimate_response(videos: Sequence[SiteVideo], threshold: float | None) -> Response:
    """From a few regions, the busiest last. The `threshold` may be known."""
    response = Response(threshold or _by_contrast(videos))
    for share in (1, 0.6):  # a poor first response misleads the tracking
        if not (regions := _explaining(videos, response)):
            break
        flawed = _with_flaws(regions, response)
        factor = 1 if threshold else _shortfall(regions, flawed) ** share
        settled = flawed == response and abs(factor - 1) < 0.1
        response = flawed._replace(threshold=flawed.threshold * factor)
        if settled:
            break
    return response if threshold else _with_lost_contrast(videos[-1], response)


def _with_lost_contrast(video: SiteVideo, response: Response) -> Response:
    """Slow pixels miss a part of fast changes, so an event may stand for more than it seems to.

    The blur that too small a threshold leaves in shortens the tracks as well, and `_shortfall`
    is then content. So the motions are found again.
    """
    if response.threshold > _HIGHEST_RAISED or not video.moving.any():
        return response
    if (own := Evidence(video.under(response)).agreement) > _SETTLED:
        return response
    # A trial twice as far, so that chance in the tracking does not decide.
    trial, raised = (response._replace(threshold=response.threshold * _RAISE**n) for n in (2, 1))
    return raised if Evidence(video.under(trial)).agreement > own + _CLEARLY_BETTER else response


def _explaining(videos: Sequence[SiteVideo], response: Response) -> list[Evidence]:
    found = (Evidence(video.under(response)) for video in videos[-2:] if video.moving.any())
    return [evidence for evidence in found if evidence.agreement > _PLAUSIBLE]


def _with_flaws(regions: Sequence[Evidence], response: Response) -> Response:
    """Each flaw moves a step at a time, for as long as the events then explain the frame better."""
    seen = np.concatenate([each.seen for each in regions], axis=None)

    def fit(response: Response) -> float:
        sides = [each.predicted(each.video.under(response)) for each in regions]
        return correlation(np.concatenate(sides, axis=None), seen)

    best = fit(response)
    for name, (values, clearly) in _FLAWS.items():
        if name == "refractory" and regions[0].video.events.tick:
            continue
        start = values.index(getattr(response, name))
        for further in (values[start + 1 :], values[:start][::-1]):
            for trial in (response._replace(**{name: value}) for value in further):
                if (own := fit(trial)) <= best + clearly:
                    break
                response, best = trial, own
            if getattr(response, name) != values[start]:
                break
    return response


def _shortfall(regions: Sequence[Evidence], response: Response) -> float:
    """The factor by which the threshold must grow for the events to give all of the frame's blur.

    Blocks count by how well the two sides agree, which leaves out those where a thing was hidden.
    """
    found, expected = 1e-9, 1e-9
    for evidence in regions:
        predicted, seen = evidence.predicted(evidence.video.under(response)), evidence.seen
        both, of_events, of_frame = (
            cv2.blur(each, (16, 16))[::8, ::8].clip(0)
            for each in (predicted * seen, predicted * predicted, seen * seen)
        )
        weights = (both * both / (of_events * of_frame + 1e-12)) ** 6
        found += float((weights * both).sum())
        expected += float((weights * of_frame).sum())
    # A short path crosses too few sites for the events' side to be whole.
    ends = (each.layers.moving[0].motion.shifts(np.arange(2)) for each in regions)
    reach = 1 + max(np.abs(shifts).max(axis=(2, 3)).mean() for shifts in ends)
    factor = np.interp(reach, _SHARE_REACHES, _USUAL_SHARES) * expected / found
    return float(np.clip(factor, *_SHORTFALLS) ** np.interp(reach, _REACHES, (0, 1)))


def _by_contrast(videos: Sequence[SiteVideo]) -> float:
    """Motion moves a scene's contrast about, but does not change how much of it there is.

    Too small a threshold leaves blur in, and the exposure's ends then have less contrast than its
    middle; too large a one gives them more. Fitting it to a motion instead would be ambiguous,
    since a smaller threshold looks much like a shorter path.
    """
    blocks = np.hstack([_excess_contrast(video) for video in videos])
    excess = blocks.sum(axis=1)
    above = int(np.argmax(excess > 0))
    if not above:  # it never crosses 0 from below
        return _USUAL_THRESHOLD
    pair, step = slice(above - 1, above + 1), _TRIALS[above] - _TRIALS[above - 1]
    rise = excess[above] - excess[above - 1]
    share = -excess[above - 1] / rise
    found = _TRIALS[above - 1] + share * step
    # With little motion the blocks disagree, and the usual threshold is the better guess.
    error = np.linalg.norm([1 - share, share] @ blocks[pair]) * step / rise / _USUAL_THRESHOLD
    trust = 1 / (1 + (error / _SPREAD) ** 2)
    if videos[0].events.tick:  # the guess at a kit's lag adds contrast of its own
        trust /= 2
    # The events' own noise passes for contrast, which puts the crossing a tenth too low.
    return float(_USUAL_THRESHOLD * (1.1 * found / _USUAL_THRESHOLD) ** trust)


def _excess_contrast(video: SiteVideo) -> Floats:
    """Trials × blocks: log light's variance at the exposure's ends, less that in its middle."""
    y, x, (height, width) = video.y, video.x, video.region.shape
    weights = np.min([y, x, height - y, width - x], axis=0).clip(0, _FADE)
    blocks = y // _BLOCK * (width // _BLOCK + 1) + x // _BLOCK
    base, sums = video.samples.base - np.log(video.blurred).mean(), []
    for trial in _TRIALS:
        light = video.under(Response(trial)).samples.changes + base[:, None]
        sums.append(np.bincount(blocks, np.square(light) @ video.towards_ends * weights / trial))
    return np.array(sums)
