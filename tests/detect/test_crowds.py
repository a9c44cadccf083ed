"""What a face's neighbours do to its score."""

import numpy as np
import pytest
from detect.red_finder import RED_DETECTOR, SCORE, hits_of
from hypothesis import given
from hypothesis import strategies as st

from streetveil.candidates import Candidates
from streetveil.detect.close_ups import Pyramid
from streetveil.detect.crowds import boost_in_crowds
from streetveil.detect.search import Searcher


def face(x, score, side=10, kind=0):
    return (x, 100, x + side, 100 + side, score, kind)


def first_score(rows, wrap_px=None):
    found = Candidates.from_rows(rows)
    return boost_in_crowds(found, found, wrap_px).score[0]


def test_three_sure_neighbours_double_the_odds():
    crowd = [face(500 + 11 * step, 0.9) for step in range(1, 4)]
    assert first_score([face(500, 0.2), *crowd]) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "other",
    [
        face(520, 0.7),
        face(590, 0.9),
        face(520, 0.9, 25),
        face(520, 0.9, kind=1),
        face(503, 0.9, 14),
    ],
    ids=["doubtful", "far", "much larger", "a plate", "the same face"],
)
def test_this_is_no_company(other):
    assert first_score([face(500, 0.2), other]) == pytest.approx(0.2)


def test_plates_gain_nothing():
    rows = [face(500, 0.2, kind=1), face(520, 0.9, kind=1), face(540, 0.9)]
    assert first_score(rows) == pytest.approx(0.2)


def test_company_reaches_across_the_seam():
    rows = [face(5, 0.2), face(1980, 0.9)]
    assert first_score(rows) == pytest.approx(0.2)
    assert first_score(rows, wrap_px=2000) == first_score([face(500, 0.2), face(520, 0.9)]) > 0.23


@given(st.lists(st.tuples(st.integers(0, 999), st.floats(0.02, 1), st.integers(4, 900))))
def test_no_score_falls_and_it_does_not_matter_where_the_seam_lies(faces):
    found, turned = (
        Candidates.from_rows([face((x + turn) % 1000, *rest) for x, *rest in faces])
        for turn in (0, 400)
    )
    after = boost_in_crowds(found, found, 1000).score
    assert ((after >= found.score - 1e-12) & (after <= 1 + 1e-12)).all()
    assert boost_in_crowds(turned, turned, 1000).score == pytest.approx(after)


def test_a_duplicate_that_its_company_makes_confident_stays_covered():
    crowd = [face(130 + 21 * step, 0.9, 20) for step in range(3)]
    hits = hits_of([face(100, 0.09, 20), face(107, 0.085, 20), *crowd * 2])
    searcher = Searcher(RED_DETECTOR, 0.02, (0.1, 0.1))
    kept = searcher._merge_hits(hits, Pyramid([np.zeros((200, 300, 3), np.uint8)], None))
    assert kept.rows()[-1] == pytest.approx((100, 100, 127, 120, 0.18 / 1.09, 0))


def test_the_search_raises_the_scores_of_a_group_and_lists_it_first():
    picture = np.zeros((300, 1000, 3), np.uint8)
    for left in (20, 800, 900):
        picture[100:120, left : left + 20, 0] = 255
    found = Searcher(RED_DETECTOR, 0.02, (0.4, 0.4), tone_mapping=False).search(picture, None)
    assert found.xyxy[2, 0] == pytest.approx(20, abs=1)
    assert found.score[0] == found.score[1] > found.score[2] == pytest.approx(SCORE, abs=1e-3)
