import numpy as np
import pytest

from isp_sdk.core.cfa import CFA
from isp_sdk.network.catalogue import shipped_model
from isp_sdk.network.model import load_model

HYBRID = CFA.parse("hybridevs")
SPARSE = HYBRID.without_events().with_events(((1, 1), (6, 3), (3, 7)))


@pytest.mark.parametrize("engine", ["packed", "onnxruntime"])
@pytest.mark.parametrize(
    ("cfa", "shape"),
    [(HYBRID, (1100, 70)), (HYBRID.shifted(1, 3), (37, 301)), (SPARSE, (41, 90)), (HYBRID, (2, 3))],
)
def test_an_inpainter_writes_its_whole_pictures_values_into_the_holes_alone(engine, cfa, shape):
    model = load_model(shipped_model("inpainter", "quad"), engine)
    mosaic = np.random.default_rng(0).random(shape, np.float32)
    whole, holes = np.concatenate(list(model.bands(mosaic, cfa)))[..., 0], cfa.holes(*shape)
    filled = mosaic.copy()
    model.fill_holes(filled, cfa)
    assert np.array_equal(filled[~holes], mosaic[~holes])
    assert np.allclose(filled[holes], whole[holes], atol=1e-5)
    assert not np.allclose(filled[holes], mosaic[holes])
