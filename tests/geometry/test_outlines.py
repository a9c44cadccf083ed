import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streetveil.candidates import Candidates, join_candidates
from streetveil.decide.threshold import Canvas
from streetveil.detect.views import PolarView
from streetveil.geometry.sphere import Sphere

SIZE_WH = (2048, 1024)
SPHERE = Sphere(SIZE_WH)


def hidden_and_inside(bearing_rad, elevation_rad, width_px, height_px):
    """The mask of an upright object's region, and the pixels of points all over the object."""
    view = PolarView(SPHERE, bearing_rad, elevation_rad, (width_px, height_px))
    xyxy = np.array([[0.0, 0, width_px, height_px]])
    outline = tuple(map(tuple, view.picture_corners(xyxy)[0]))
    found = Candidates.from_rows([(*view.picture_boxes(xyxy)[0], 0.9, 0)], {0: outline})
    region = Canvas("", SIZE_WH, True, SPHERE).candidate_region(found, 0, 0.1, "detected")
    mask = np.zeros(SIZE_WH[::-1], bool)
    for x0, y0, x1, y1 in region.pieces(SIZE_WH, True):
        mask[y0:y1, x0:x1] = True
    points = np.stack(np.meshgrid(np.linspace(0, width_px, 40), np.linspace(0, height_px, 40)), -1)
    x, y = np.moveaxis(SPHERE.pixels_from_rays(view.rays(points)).astype(int), -1, 0)
    return mask, region, (y.clip(0, SIZE_WH[1] - 1), x % SIZE_WH[0])


@given(st.floats(-3.2, 3.2), st.floats(-1.57, 1.57), st.integers(8, 300), st.integers(8, 300))
def test_an_outlines_strips_cover_all_of_its_object(bearing_rad, elevation_rad, width, height):
    mask, _, inside = hidden_and_inside(bearing_rad, elevation_rad, width, height)
    assert mask[inside].all()


def test_an_object_that_touches_the_pole_is_no_band_across_the_picture():
    mask, region, _ = hidden_and_inside(1.0, -1.3, 120, 190)
    x0, y0, x1, y1 = region.rect
    assert x1 - x0 == SIZE_WH[0]
    assert mask.sum() < 0.4 * (x1 - x0) * (y1 - y0)


def test_outlines_follow_their_rows():
    outline, row = ((0.0, 0.0), (1.0, 0.0), (1.0, 1.0)), (0, 0, 1, 1, 0.5, 0)
    both = join_candidates(
        [Candidates.from_rows([row] * 2), Candidates.from_rows([row] * 2, {1: outline})]
    )
    assert both.outlines == {3: outline}
    assert both[np.array([3, 0])].outlines == {0: outline}
    assert both[np.array([False, True, True, False])].outlines == {}
