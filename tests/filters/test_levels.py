import numpy as np
import pytest

from isp_sdk.core.geometry import Rect
from isp_sdk.core.levels import Levels
from isp_sdk.filters.levels import normaliser

VIEWS = {
    "padded rows": lambda codes: codes,
    "upside down": lambda codes: codes[::-1],
    "every other column": lambda codes: codes[:, ::2],
    "transposed": lambda codes: codes.T,
    "big-endian": lambda codes: codes.astype(">u2"),
    "odd pitch": lambda codes: np.ndarray((30, 30), np.uint16, codes, strides=(81, 2)),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("period", [(1, 1), (2, 2), (4, 3)])
def test_the_kernel_gives_the_same_samples_as_its_reference(view, period):
    random = np.random.default_rng(0)
    levels = Levels(random.uniform(50, 70, (*period, 1)), np.array([4095.0]))
    region = Rect(3, 5, 24, 28)
    codes = VIEWS[view](random.integers(0, 4096, (60, 80), np.uint16))[region.slices()]
    assert np.array_equal(normaliser(levels)(codes, region), levels.normalise(codes, region))


def test_the_usual_capture_takes_the_kernel(monkeypatch):
    monkeypatch.delattr(Levels, "normalise")
    codes = np.array([[64, 576, 1088, 0]] * 2, np.uint16)[:, :3]
    samples = normaliser(Levels.uniform(64, 1088))(codes, Rect(0, 0, 2, 3))
    assert samples.tolist() == [[0, 0.5, 1]] * 2
