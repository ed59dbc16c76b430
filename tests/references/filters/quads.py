import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isp_sdk.filters.flaws.quad_stuck import STUCK_RATIO
from isp_sdk.filters.merging import quad_plan as rules


def merge_quads(mosaic, plan, scales):
    rows, columns = (size // 4 for size in mosaic.shape)
    own = mosaic.reshape(rows, 4, columns, 4).transpose(1, 3, 0, 2).reshape(16, rows, columns)
    own, foot = own.clip(max=1).astype(np.float64), scales.foot
    own[plan.shortest] += (own[plan.shortest] - rules.CLIPPED).clip(0) * rules.BLOWN_SLOPE
    light = own * scales.gains[:, None, None] + foot

    def root(values):
        return np.sign(values) * np.sqrt(np.abs(values))

    def squared(roots):
        return roots * np.abs(roots)

    def around(planes, mode):
        margins = [(0, 0)] * (planes.ndim - 2) + [(1, 1)] * 2
        return sliding_window_view(np.pad(planes, margins, mode), (3, 3), (-2, -1))

    def blur(planes):
        return around(planes, "constant") @ rules.BLUR @ rules.BLUR

    def predicted(prediction):
        inputs = around(root(light[prediction.inputs]), "edge")
        return np.einsum("iyxab,giabq->gqyx", inputs, prediction.weights)

    for number, prediction in enumerate(plan.filling):
        sites, checked = prediction.targets, prediction.checked[..., None, None]
        guess = predicted(prediction)
        residual = root(light[sites]) - guess
        weight = np.interp(own[sites], [rules.TRUSTED, rules.CLIPPED], [1, 0])
        residual = np.where(residual > 0, residual, residual * weight)
        seen = checked * residual / scales.ghost_unit(guess.mean(axis=(0, 1)), number)
        share = rules.moved(seen.mean(axis=0)[None], (seen**2).mean(axis=(0, 1)), len(sites), blur)
        kept = squared(guess + residual)
        light[sites] = kept + checked * share * (squared(guess) - kept)
    for prediction in plan.cleaning:
        sites, checked = prediction.targets, prediction.checked[..., None, None]
        shot, read = (term * scales.gains[sites, None, None] for term in scales.noise)
        guess = squared(predicted(prediction))
        change = checked * (guess - light[sites])
        energy = (change**2 / (shot * (guess - foot).clip(0) + read**2)).sum(axis=(0, 1))
        light[sites] += change * rules.mere_noise(energy / checked.sum(), blur)
    merged = ((light - foot) / scales.whites[:, None, None]).clip(max=1)
    return merged.reshape(4, 4, rows, columns).transpose(2, 0, 3, 1).reshape(mosaic.shape)


def stuck_sites(mosaic, exposures, margin):
    """`exposures` has the mosaic's shape. The outermost blocks are never stuck."""
    light, clipped = mosaic / exposures, mosaic >= rules.CLIPPED
    rows, columns = np.abs(np.mgrid[-4:5, -4:5])
    cross = (rows * columns == 0) & np.isin(rows + columns, (1, 4))
    least = sliding_window_view(light, (9, 9))[..., cross].min(axis=-1)
    most = sliding_window_view(np.where(clipped, np.inf, light), (9, 9))[..., cross].max(axis=-1)
    own, margins = light[4:-4, 4:-4], margin / exposures[4:-4, 4:-4]
    is_hot = own - STUCK_RATIO * most.clip(0) >= margins
    is_dead = ~clipped[4:-4, 4:-4] & (least - np.maximum(STUCK_RATIO * own, own) >= margins)
    return np.pad(is_hot | is_dead, 4)
