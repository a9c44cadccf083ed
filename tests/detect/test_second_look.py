"""The second look, with a stand-in network that finds every red rectangle."""

import numpy as np
import pytest
from detect.red_finder import RED_DETECTOR, SCORE, hits_of, red_finder
from hypothesis import given
from hypothesis import strategies as st

from streetveil.detect.close_ups import Pyramid
from streetveil.detect.networks import GridDetector
from streetveil.detect.scope import SearchScope
from streetveil.detect.search import Searcher
from streetveil.detect.second_look import rescore_hits
from streetveil.detect.views import shrink_for_next_pass
from streetveil.geometry.sphere import Sphere


def rescored(picture, rows, larger=None):
    pyramid = Pyramid([picture, shrink_for_next_pass(picture)], None)
    return rescore_hits(
        hits_of(rows), pyramid, RED_DETECTOR, larger and GridDetector(larger), (0.4, 0.4)
    ).found


def blind(batch):
    return red_finder(np.zeros_like(batch))


@given(st.integers(0, 500), st.integers(0, 300), st.integers(10, 300), st.sampled_from([1, 3]))
def test_a_loose_box_moves_halfway_to_its_object(x, y, height, aspect):
    truth = np.array([x, y, x + height * aspect, y + height])
    picture = np.zeros((600, 1400, 3), np.uint8)
    picture[y : truth[3], x : truth[2], 0] = 255
    loose = truth + np.array([0.2, 0.1, 0.3, 0.1]) * height
    found = rescored(picture, [(*loose, 1 - SCORE, 0)])
    assert found.xyxy[0] == pytest.approx((truth + loose) / 2, abs=0.5 + 0.03 * height)
    assert found.score[0] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("row", "score"),
    [
        ((50, 50, 80, 80, 0.5, 1), 0.043),
        ((85, 50, 115, 80, 0.5, 0), 0.043),
        ((310, 220, 330, 240, 0.5, 0), 0.043),
        ((200, 100, 230, 130, 0.995, 0), 0.995),
        ((150, 50, 270, 170, 0.995, 0), 0.387),
        ((50, 50, 80, 80, 0.021, 0), 0.021),
    ],
    ids=["another class", "beside it", "outside", "sure", "sure but large", "too weak"],
)
def test_a_doubtful_or_large_box_that_its_close_up_does_not_show_loses_its_score(row, score):
    picture = np.zeros((200, 300, 3), np.uint8)
    picture[50:80, 50:80, 0] = 255
    found = rescored(picture, [row])
    assert found.score == pytest.approx([score], abs=0.001)
    assert found.xyxy[0] == pytest.approx(row[:4])


def test_the_larger_network_counts_as_much_as_both_looks_of_the_smaller():
    picture = np.zeros((200, 300, 3), np.uint8)
    picture[50:80, 50:80, 0] = 255
    row = (50, 50, 80, 80, SCORE, 0)
    assert rescored(picture, [row], red_finder).score == pytest.approx([SCORE])
    assert rescored(picture, [row], blind).score == pytest.approx([0.135], abs=0.001)


@pytest.mark.parametrize(
    ("sphere", "is_frame", "close_ups"),
    [(None, False, 128), (None, True, 10), (Sphere((2000, 1000)), False, 10)],
    ids=["photo", "frame", "panorama"],
)
def test_the_larger_network_sees_every_costly_box_and_small_ones_within_a_budget(
    sphere, is_frame, close_ups
):
    picture = np.zeros((1000, 2000, 3), np.uint8)
    for left in range(20, 1970, 25):
        picture[[*range(500, 512), *range(550, 562)], left : left + 12, 0] = 255
    for left in range(100, 1100, 100):
        picture[400:440, left : left + 40, 0] = 255
    shown = []

    def larger(batch):
        shown.extend(batch)
        return blind(batch)

    searcher = Searcher(
        RED_DETECTOR, 0.02, (0.4, 0.4), False, crowds=False, large_network=GridDetector(larger)
    )
    found = searcher.search(picture, sphere, scope=SearchScope(is_frame))
    assert (len(np.unique(found.xyxy[:, :2].round(), axis=0)), len(shown)) == (166, close_ups)
    assert (found.score[found.xyxy[:, 1] < 450] < 0.4).all()


def test_the_larger_network_is_spared_a_box_that_it_could_not_save():
    def unused(_):
        raise AssertionError

    assert (
        rescored(np.zeros((200, 300, 3), np.uint8), [(50, 50, 80, 80, 0.1, 0)], unused).score < 0.1
    )
