import numpy as np

from isp_sdk.tools.training import cropping


def test_a_photos_edges_are_seen_as_often_as_its_middle(monkeypatch):
    monkeypatch.setattr(cropping, "_RESAMPLED_SHARE", 0)
    monkeypatch.setattr(cropping, "_RECOLORED_SHARE", 0)
    rows, columns = np.indices((40, 64), np.uint8)
    photo, random = np.dstack([rows, columns, rows]), np.random.default_rng(0)
    squares = np.array([cropping.random_square(photo, 24, random) for _ in range(4000)])
    for channel in (0, 1):
        seen = np.bincount(squares[..., channel].ravel())[1:-1]  # a mirror's own line is single
        assert seen.min() > 0.85 * seen.max()


def test_most_squares_keep_the_photos_own_pixels():
    random = np.random.default_rng(0)
    photo = random.choice(np.uint8([40, 200]), (48, 48, 3))
    squares = [cropping.random_square(photo, 16, random) for _ in range(300)]
    assert 0.5 < np.mean([np.isin(square, photo).all() for square in squares]) < 0.7
