"""What an object's size, in pixels and as an angle, does to its score."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import texture

from streetveil.candidates import Candidates
from streetveil.detect.sizes import confirm_sphere, has_possible_size, weigh_by_size
from streetveil.geometry.sphere import Sphere

# Ten pixels to a degree.
SPHERE = Sphere((3600, 1800))


def face(side, score, y=900):
    return Candidates.from_rows([(1000, y - side / 2, 1000 + side, y + side / 2, score, 0)])


@given(st.floats(8, 500), st.floats(1, 4), st.floats(0.01, 0.999), st.sampled_from([None, SPHERE]))
def test_a_larger_box_never_scores_higher(side, growth, score, sphere):
    small, large = (weigh_by_size(face(px, score), sphere, 0)[0] for px in (side, side * growth))
    assert large - 1e-9 <= small <= score + 1e-9


def test_a_small_or_sure_box_keeps_its_score_and_a_large_doubtful_one_does_not():
    assert weigh_by_size(face(16, 0.2), None, 0) == pytest.approx([0.2])
    assert weigh_by_size(face(2000, 0.9), None, 0) == pytest.approx([0.9])
    assert weigh_by_size(face(256, 0.4), None, 0) < 0.1


def test_a_cards_own_penalty_lowers_even_a_sure_box():
    assert weigh_by_size(face(128, 0.99), None, np.log(11)) == pytest.approx([0.9])


def test_only_on_a_sphere_can_a_face_be_too_large_to_be_real():
    at_arms_length, helmet = face(220, 0.99), face(1000, 0.99)
    assert has_possible_size(at_arms_length, SPHERE).all()
    assert weigh_by_size(at_arms_length, SPHERE, 0) > 0.9
    assert not has_possible_size(helmet, SPHERE).any()
    assert has_possible_size(helmet, None).all()
    assert has_possible_size(helmet, Sphere((3600, 1800), certain=False)).all()


def test_a_tiny_face_far_below_the_horizon_is_doubted_but_a_plain_one_stays():
    assert weigh_by_size(face(10, 0.4, y=1300), SPHERE, 0) < 0.15
    assert weigh_by_size(face(10, 0.4, y=500), SPHERE, 0) == pytest.approx([0.4])
    assert weigh_by_size(face(10, 0.9, y=1300), SPHERE, 0) > 0.5


def test_a_plate_far_above_the_horizon_is_doubted_but_a_plain_one_stays():
    def weighed(score, y, sphere=SPHERE):
        return weigh_by_size(Candidates.from_rows([(0, y, 20, y + 8, score, 1)]), sphere, 0)

    assert weighed(0.15, y=500) < 0.05
    assert weighed(0.9, y=500) > 0.5
    assert weighed(0.15, y=800) == pytest.approx([0.15])
    assert weighed(0.15, y=500, sphere=None) == pytest.approx([0.15])


def test_a_guessed_sphere_is_confirmed_only_by_a_seam_that_matches():
    flat, guess = texture(800, 400), Sphere((800, 400), certain=False)
    framed = np.pad(flat[4:-4, 4:-4], ((4, 4), (4, 4), (0, 0)))
    assert confirm_sphere(np.roll(flat, 400, 1), guess).certain
    for rgb in (flat, framed, np.zeros_like(flat)):
        assert not confirm_sphere(rgb, guess).certain
