import numpy as np

from isp_sdk.filters.deblur import levels as fast


def levels(signed_times, times, imbalance, refractory):
    """Of one site, in steps. Its events are ±(1 + their time), and it starts at level 0."""
    if not len(signed_times):
        return np.zeros(len(times))
    at, signs = np.abs(signed_times) - 1, np.sign(signed_times)
    starts, earlier_signs = np.append(0, at[:-1]), np.append(0, signs[:-1])
    gaps = at - starts + fast._INSTANT
    # A step comes late if the next gap is shorter than the last, and early if it is longer.
    before, after = np.append(1, gaps[:-1]), np.append(gaps[1:], gaps[-1])
    late = np.sqrt(np.minimum(before, gaps) / np.minimum(after, gaps))
    done = ((times[:, None] - starts) / gaps).clip(0, 1)
    done = done / (done + (1 - done) * late)
    steps = (signs + imbalance) * gaps / np.maximum(gaps - refractory, gaps / 2)
    # Between events of opposite signs the light went on a little, and then turned.
    turns = 4 * fast._TURN * earlier_signs * (earlier_signs != signs)
    # After its last event it comes to rest, the sooner the quicker it was changing.
    since = (times - at[-1]).clip(0)
    rest = signs[-1] * fast._OVERSHOOT * since / (since + 0.4 * gaps[-1])
    return done @ steps + done * (1 - done) @ turns + rest


def lags(signed_times, times, tick):
    """How far the light is ahead of a site that fires once a tick at most."""
    at, signs = np.abs(signed_times) - 1, np.sign(signed_times)
    follows = np.diff(at, prepend=-np.inf) < fast._NEXT_TICK * tick
    starts = np.flatnonzero(~follows | (np.diff(signs, prepend=0) != 0))
    out = np.zeros(len(times))
    for first, end in zip(starts, [*starts[1:], len(at)], strict=False):
        rise, fall = np.arange(end - first) + 0.7, np.arange(end - first)[::-1] + 0.45
        size = signs[first] * (fast._TURNING_BACK if end < len(at) and follows[end] else 1)
        nearness = (1 - np.abs(times[:, None] - at[first:end]) / tick).clip(0)
        out += nearness @ (size * (2 * rise * fall / (rise + fall) - 0.548))
    return out


def integrate(levels, lags, wanted, threshold):
    """Sites × instants, of which the last is extra: changes, their variance, and sites' ranges."""
    light = (levels * threshold).clip(-fast._LARGEST_CHANGE, fast._LARGEST_CHANGE)
    changes = light - np.log(np.exp(light[:, :-1]).mean(axis=1, keepdims=True))
    around = np.pad(light[:, :-1], ((0, 0), (1, 1)), "edge")
    slopes = (around[:, 2:] - around[:, :-2]) * (light.shape[1] - 1) / 2
    variance = (fast._THRESHOLD_ERROR * changes[:, :-1]) ** 2 + (fast._TIMING_ERROR * slopes) ** 2
    variance += (lags[:, :-1] + fast._STEP_ERROR**2) * threshold**2
    variance = np.column_stack([variance, variance[:, wanted]])
    return changes, variance, np.ptp(light, axis=1) / threshold
