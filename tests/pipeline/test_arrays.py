"""Pictures and boxes, in the forms in which Python programs have them."""

import cv2
import numpy as np
import pytest
from PIL import Image
from support import encoded, put, texture

from streetveil import UsageError, blur_array, demo, detect_array


def test_a_path_a_pil_image_and_opencvs_array_give_the_same(tmp_path):
    upright, exif = demo.draw_demo_picture().reduce(2), Image.Exif()
    exif[274] = 6
    path = put(tmp_path / "a.png", encoded(upright.rotate(90, expand=True), "PNG", exif=exif))
    expected = blur_array(np.array(upright))
    assert {region.label for region in expected.regions} == {"face", "plate"}
    with Image.open(path) as image:
        for given in (path, str(path), image):
            assert np.array_equal(blur_array(given).to_image(), expected.pixels)
    bgr = cv2.cvtColor(np.array(upright), cv2.COLOR_RGB2BGR)
    assert np.array_equal(blur_array(bgr, bgr=True).pixels[..., ::-1], expected.pixels)
    assert detect_array(bgr, bgr=True).rows() == detect_array(upright).rows()


def test_plain_boxes_are_all_hidden_or_refused():
    assert [one.rect for one in blur_array(texture(), candidates=[(20, 20, 60, 60)]).regions] == [
        (17, 17, 63, 63)
    ]
    for wrong in ((100, 100, 40, 40), (0.1, 0.1, 0.5, 0.5), (900, 9, 950, 50), (1, 2, 3)):
        with pytest.raises(UsageError, match="x0, y0, x1, y1"):
            blur_array(texture(), candidates=[wrong])
