"""A capture that is RGB already, in pipelines that have stages for mosaics."""

import numpy as np
import pytest
from scenes import develop, photo

from isp_sdk import Frame, InputError
from isp_sdk.color.transfer import srgb_decode


def linear_capture():
    return Frame.from_array(srgb_decode(photo() / np.float32(255)))


def test_photo_takes_it_and_says_what_is_skipped():
    settings = {"white_balance__gains": "1,1,1"}
    picture = develop(linear_capture(), "photo", sharpen__amount=0, **settings)
    assert np.abs(picture.to_uint8().astype(int) - photo()).max() <= 1
    assert any("RGB already" in note and "demosaic" in note for note in picture.notes)


@pytest.mark.parametrize("pipeline", ["hybridevs", "quad_bayer", "bayer", "preview"])
def test_the_others_name_the_pipeline_for_it(pipeline):
    with pytest.raises(InputError, match=r"Use linear\.yaml"):
        develop(linear_capture(), pipeline)
