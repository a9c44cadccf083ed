import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streetveil.geometry import boxes
from streetveil.geometry.neighbours import find_overlaps

WIDTH, HEIGHT = 60, 30
rects = st.tuples(
    st.integers(-20, 70), st.integers(-5, 35), st.integers(1, 29), st.integers(1, 20)
).map(lambda r: (r[0], r[1], r[0] + r[2], r[1] + r[3]))


def mask_of(rect, wraps):
    mask, columns = np.zeros((HEIGHT, WIDTH), bool), np.arange(rect[0], rect[2])
    columns = columns % WIDTH if wraps else columns[(columns >= 0) & (columns < WIDTH)]
    mask[max(rect[1], 0) : max(rect[3], 0), columns] = True
    return mask


@pytest.mark.parametrize(
    ("xyxy", "grown"),
    [
        ((100, 100, 300, 500), (85, 70, 315, 530)),
        ((10, 10, 18, 18), (8, 8, 20, 20)),
        ((100.4, 100.4, 200.4, 110.4), (92, 98, 208, 113)),
    ],
)
def test_dilation_is_fifteen_percent_at_least_two_pixels_and_outward(xyxy, grown):
    assert boxes.dilate(np.array(xyxy, float)).tolist() == list(grown)


@given(st.lists(rects, max_size=8), st.booleans())
def test_pieces_and_their_union_are_the_pixels_of_the_rectangles(some, wraps):
    parts = [part for rect in some for part in boxes.split_at_seam(rect, (WIDTH, HEIGHT), wraps)]
    wanted = sum((mask_of(rect, wraps) for rect in some), np.zeros((HEIGHT, WIDTH))) > 0
    assert np.array_equal(
        sum((mask_of(part, False) for part in parts), np.zeros_like(wanted)), wanted
    )
    assert boxes.union_area(parts) == wanted.sum()


@given(rects, rects)
def test_shared_area_goes_across_the_seam(one, other):
    one, other = ((r[0], 0, r[2], 10) for r in (one, other))
    shared = boxes.shared_areas(np.array(one, float), np.array(other, float), WIDTH)
    assert shared == (mask_of(one, True) & mask_of(other, True)).sum()


@given(st.lists(rects, max_size=12), st.sampled_from([None, WIDTH]))
def test_the_sweep_finds_exactly_the_overlapping_pairs(some, wrap_px):
    xyxy = np.array(some, float).reshape(-1, 4)
    wanted = np.argwhere(np.triu(boxes.shared_areas(xyxy[:, None], xyxy, wrap_px) > 0, 1))
    assert sorted(zip(*find_overlaps(xyxy, wrap_px), strict=True)) == [
        tuple(pair) for pair in wanted
    ]
