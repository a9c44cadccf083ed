"""What a search leaves out to save time, with a stand-in network that finds red rectangles."""

import math

import numpy as np
import pytest
from detect.red_finder import RED_DETECTOR
from hypothesis import given
from hypothesis import strategies as st

from streetveil import Candidates, Kind
from streetveil.detect import views
from streetveil.detect.geometries import search_fisheyes
from streetveil.detect.pinhole import map_pinhole_view
from streetveil.detect.scope import SearchScope
from streetveil.detect.search import Searcher
from streetveil.detect.views import count_pixels
from streetveil.geometry.outlines import look_at
from streetveil.geometry.sphere import Sphere

SPHERE = Sphere((13312, 6656))
PLANNED = views.plan_views(SPHERE.full_wh, SPHERE, views.LARGE_TILING)


def test_a_large_panorama_is_searched_in_fewer_pixels_and_its_nadir_at_half_size():
    assert count_pixels(PLANNED) < 0.9 * count_pixels(views.plan_views(SPHERE.full_wh, SPHERE))
    polar = [view for view in PLANNED if isinstance(view, views.PolarView)]
    assert {(view.elevation_rad < 0, view.shrink) for view in polar} == {(True, 2), (False, 1)}


@given(st.floats(-math.pi, math.pi), st.floats(-math.pi / 2, -math.radians(45)))
def test_every_point_below_lies_well_inside_a_view(bearing, elevation):
    ray = SPHERE.rays_from_pixels(
        np.array([(bearing / math.tau + 0.5) * 13312, SPHERE.row_at(elevation)])
    )

    def margin_px(view):
        centre, right = view.rays(np.array([[0.5, 0.5], [1, 0.5]]) * view.lens_wh)
        seen = look_at(centre / np.linalg.norm(centre), right - centre) @ ray
        xy = seen[:2] / max(seen[2], 1e-6) * np.linalg.norm(centre)
        return (np.divide(view.lens_wh, 2) - np.abs(xy)).min() * view.shrink

    assert max(margin_px(view) for view in PLANNED if isinstance(view, views.PolarView)) > 48


@given(st.sampled_from(views.plan_views((1024, 512), Sphere((1024, 512)))), st.integers(0, 60))
def test_a_cropped_view_shows_the_same_pixels_at_the_same_places(view, start):
    rgb = np.random.default_rng(0).integers(0, 255, (512, 1024, 3), np.uint8)
    part = view.crop((view.width - 64, start, view.width, start + 64))
    assert np.array_equal(part.pixels(rgb), view.pixels(rgb)[start : start + 64, -64:])
    own, whole = np.array([9.0, 9.0]), np.array([view.width - 55.0, start + 9])
    assert part.picture_points(own) % 1024 == pytest.approx(view.picture_points(whole) % 1024)


def test_what_will_be_covered_is_not_searched_but_what_sticks_out_of_it_is():
    rgb = np.zeros((1024, 512, 3), np.uint8)
    rgb[390:500, 100:200, 0] = rgb[800:840, 100:140, 0] = 255
    scope = SearchScope(covered=((0, 400, 512, 1024),))
    found = Searcher(RED_DETECTOR, 0.02, (0.4, 0.4), False).search(rgb, None, scope=scope)
    assert found.xyxy.tolist() == [pytest.approx([100, 390, 200, 500], abs=1)]
    cap = SearchScope(covered=((0, math.floor(SPHERE.row_at(math.radians(-38))), 13312, 6656),))
    kept = [view for view in PLANNED if isinstance(view, views.PolarView) and cap.trim(view)]
    assert count_pixels(map(cap.trim, (view for view in kept if view.shrink == 2))) < 2e6
    assert all(cap.trim(view).width == view.width for view in kept if view.shrink == 1)


def measure_map_error_px(bearing, dip, focal_px, top, size_wh):
    level = np.array([math.sin(bearing), 0, math.cos(bearing)])
    axes = look_at(level * math.cos(dip) + (0, math.sin(dip), 0), np.cross((0, 1, 0), level))
    xs, ys = map_pinhole_view(SPHERE, axes, focal_px, (-64, top), size_wh)
    seen = SPHERE.rays_from_pixels(np.stack([xs, ys], -1) + 0.5) @ axes.T
    wanted = np.stack(np.meshgrid(*(np.arange(0.5, side) for side in size_wh)), -1) + (-64, top)
    return np.abs(seen[..., :2] / seen[..., 2:] * focal_px - wanted).max()


@given(st.floats(-math.pi, math.pi), st.floats(-1.5, 1.5))
def test_a_close_ups_coarse_map_is_as_good_as_the_exact_one(bearing, dip):
    assert measure_map_error_px(bearing, dip, 900, -64, (128, 128)) < 0.1


@given(
    st.floats(-math.pi, math.pi),
    st.floats(-1.57, 1.57),
    st.integers(40, 2000),
    st.integers(-300, 200),
)
def test_a_window_far_from_the_axis_of_a_wide_view_is_mapped_closely_too(
    bearing, dip, focal_px, top
):
    assert measure_map_error_px(bearing, dip, focal_px, top, (125, 99)) < 0.2


def test_an_unwrapped_fisheye_shows_the_pixels_of_its_circle():
    rgb = np.zeros((400, 400, 3), np.uint8)
    rgb[190:210, 370:390, 0] = 255

    def search(pixels, sphere):
        searcher = Searcher(RED_DETECTOR, 0.02, (0.4, 0.4), False)
        return searcher.search(pixels, sphere) if sphere else Candidates.from_rows([])

    found = search_fisheyes(rgb, 1, search, np.full(len(Kind), 0.4))
    assert found.xyxy.tolist() == [pytest.approx([370, 190, 390, 210], abs=4)]
