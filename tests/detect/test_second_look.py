"""The second look, with a stand-in network that finds every red rectangle."""

import numpy as np
import pytest
from detect.red_finder import SCORE, red_finder
from hypothesis import given
from hypothesis import strategies as st

from streetveil.candidates import Candidates
from streetveil.detect.second_look import reconsidered


@given(st.integers(0, 500), st.integers(0, 300), st.integers(10, 300), st.sampled_from([1, 3]))
def test_a_loose_box_moves_halfway_to_its_object(x, y, height, aspect):
    truth = np.array([x, y, x + height * aspect, y + height])
    view = np.zeros((600, 1400, 3), np.uint8)
    view[y : truth[3], x : truth[2], 0] = 255
    loose = truth + np.array([0.2, 0.1, 0.3, 0.1]) * height
    found = reconsidered(red_finder, view, Candidates.from_rows([(*loose, 1 - SCORE, 0)]))
    assert found.xyxy[0] == pytest.approx((truth + loose) / 2, abs=0.5 + 0.03 * height)
    assert found.score[0] == pytest.approx(0.5)


def test_only_doubtful_boxes_that_the_second_look_does_not_see_lose_their_score():
    view = np.zeros((200, 300, 3), np.uint8)
    view[50:80, 50:80, 0] = 255
    rows = [
        (50, 50, 80, 80, 0.5, 1),  # Of another class.
        (85, 50, 115, 80, 0.5, 0),  # Beside the object.
        (310, 220, 330, 240, 0.5, 0),  # Outside the view.
        (200, 100, 230, 130, 0.97, 0),
        (50, 50, 80, 80, 0.021, 0),
    ]
    before = Candidates.from_rows(rows * 9)
    after = reconsidered(red_finder, view, before)
    assert after.score == pytest.approx([0.043, 0.043, 0.043, 0.97, 0.021] * 9, abs=0.001)
    assert after.xyxy == pytest.approx(before.xyxy)
