import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streetveil.geometry.cameras import Lens
from streetveil.geometry.poses import Pose
from streetveil.geometry.sphere import Sphere, sample_outlines

PANORAMA = Sphere((13312, 6656))
shares = st.floats(1e-6, 1 - 1e-6)
LENSES = [
    Lens((1600, 1200), (900, 910), (790, 615), (0.09, -0.02)),
    Lens((2000, 2000), (620, 620), (1000, 1000), (0.01,), fisheye=True),
]


@given(shares, shares)
@example(1e-6, 0.5)
@example(1 - 1e-6, 0.5)
@example(0.3, 1e-6)
@example(0.3, 1 - 1e-6)
def test_panorama_round_trip_holds_at_the_seam_and_poles(across, down):
    xy = np.array([across * 13312, down * 6656])
    assert PANORAMA.pixels_from_rays(7 * PANORAMA.rays_from_pixels(xy)) == pytest.approx(
        xy, abs=1e-4
    )


@pytest.mark.parametrize("lens", LENSES)
@given(shares, shares)
def test_lens_round_trip(lens, across, down):
    xy = np.multiply((across, down), lens.size_wh)
    assert lens.pixels_from_rays(lens.rays_from_pixels(xy)) == pytest.approx(xy, abs=0.01)


def test_distortion_does_not_fold_what_is_out_of_view_into_the_picture():
    lens = Lens((3264, 2448), (2839, 2839), (1632, 1224), (0.0885, -0.2324))
    assert np.isnan(lens.pixels_from_rays(np.array([[1.5, 0, 1], [0, 0, -1]]))).all()


@given(st.floats(0, 359), st.floats(-89, 89), st.floats(-179, 179))
def test_pose_round_trip(heading, pitch, roll):
    pose = Pose((1, 2, 3), heading, pitch, roll)
    again = Pose.of(np.array(pose.position_m), pose.world_from_camera)
    assert again.world_from_camera == pytest.approx(pose.world_from_camera, abs=1e-9)
    ray = np.array([0.3, -0.2, 0.9])
    assert pose.rays_to(pose.position_m + pose.directions(ray)) == pytest.approx(ray)


def test_the_signs_of_heading_pitch_and_roll():
    forward, right = np.array([0, 0, 1.0]), np.array([1.0, 0, 0])
    assert Pose((0, 0, 0), 90).directions(forward) == pytest.approx([1, 0, 0], abs=1e-9)
    assert Pose((0, 0, 0), 0, 30).directions(forward)[2] == pytest.approx(0.5)
    assert Pose((0, 0, 0), 0, 0, 30).directions(right)[2] == pytest.approx(-0.5)


def test_an_outline_round_a_pole_takes_the_whole_width():
    flat = sample_outlines(np.array([[-0.1, -0.1, 0.1, 0.1]]))
    nadir = np.stack([flat[..., 0], np.ones_like(flat[..., 0]), flat[..., 1]], axis=-1)
    x0, y0, x1, y1 = PANORAMA.boxes_around(nadir)[0]
    assert (x0, x1, y1) == (0, 13312, 6656)
    assert y0 == pytest.approx(6656 * (1 - np.arctan(0.1 * 2**0.5) / np.pi))


def test_a_resized_lens_sees_a_ray_at_the_scaled_point():
    lens, ray = Lens((400, 300), (500, 500), (190, 160), (0.1,), False), np.array([0.2, -0.1, 1])
    resized = lens.resize((800, 900))
    assert np.allclose(resized.pixels_from_rays(ray), lens.pixels_from_rays(ray) * (2, 3))
