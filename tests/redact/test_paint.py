import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import KEY, detail_left, texture

from streetveil import Candidates, Kind, Settings, UsageError, blur_array, demo

FLAT = Settings(projection="flat", style="mosaic")


def faces(*xyxy):
    return Candidates.from_rows([(*one, 0.9, Kind.FACE) for one in xyxy])


def blurred(pixels, *xyxy, key=KEY, settings=FLAT):
    return blur_array(pixels, candidates=faces(*xyxy), key=key, settings=settings)


corners = st.tuples(
    st.integers(-10, 300), st.integers(-10, 220), st.integers(4, 120), st.integers(4, 120)
).map(lambda r: (r[0], r[1], r[0] + r[2], r[1] + r[3]))


@given(corners, st.integers(0, 1000))
def test_only_the_mean_colour_of_a_region_reaches_the_output(xyxy, seed):
    picture = texture(seed=seed)
    first = blurred(picture, xyxy)
    for region in first.regions:
        x0, y0, x1, y1 = region.rect
        inside = picture[y0:y1, x0:x1]
        shuffled = picture.copy()
        shuffled[y0:y1, x0:x1] = (
            np.random.default_rng(seed).permutation(inside.reshape(-1, 3)).reshape(inside.shape)
        )
        assert np.array_equal(blurred(shuffled, xyxy).pixels, first.pixels)


@given(
    st.lists(corners, min_size=2, max_size=5),
    st.randoms(),
    st.sampled_from(["soft", "mosaic", "solid"]),
)
def test_the_order_of_overlapping_boxes_does_not_matter(some, random, style):
    settings = Settings(projection="flat", style=style)
    mixed = random.sample(some, len(some))
    assert np.array_equal(
        blurred(texture(), *some, settings=settings).pixels,
        blurred(texture(), *mixed, settings=settings).pixels,
    )


@pytest.mark.parametrize(("width", "blocks"), [(7, 1), (8, 2), (26, 5), (200, 8)])
def test_the_grid_follows_the_width(width, blocks):
    result = blurred(texture(), (40, 40, 40 + width, 140))
    x0, y0, x1, y1 = result.regions[0].rect
    inside = result.pixels[y0:y1, x0:x1]
    assert [1 + np.diff(inside, axis=axis).any((1 - axis, 2)).sum() for axis in (0, 1)] == [
        blocks
    ] * 2


def test_the_colour_has_sixteen_levels_and_the_noise_no_mean():
    result = blurred(np.full((200, 200, 3), (100, 141, 60), np.uint8), (20, 20, 158, 158))
    x0, y0, x1, y1 = result.regions[0].rect
    inside = result.pixels[y0:y1, x0:x1]
    assert inside.mean((0, 1)) == pytest.approx([102, 136, 68], abs=0.5)
    assert inside.std() > 8


def test_the_noise_is_the_keys():
    xyxy = (50, 50, 150, 150)
    assert np.array_equal(blurred(texture(), xyxy).pixels, blurred(texture(), xyxy).pixels)
    assert not np.array_equal(
        blurred(texture(), xyxy).pixels, blurred(texture(), xyxy, key=KEY[::-1]).pixels
    )
    with pytest.raises(UsageError, match="32 bytes"):
        blurred(texture(), xyxy, key=b"short")


def test_a_box_past_the_right_edge_wraps_on_a_panorama_alone():
    picture = texture(400, 200)
    assert (
        blurred(picture, (380, 80, 420, 120), settings=Settings()).pixels[90:110, :20]
        != picture[90:110, :20]
    ).any()
    assert np.array_equal(blurred(picture, (380, 80, 420, 120)).pixels[:, :370], picture[:, :370])


def test_means_keeps_each_blocks_colour_and_warns():
    picture = np.zeros((200, 200, 3), np.uint8)
    picture[:, 100:] = 255
    with pytest.warns(UserWarning, match="identify"):
        result = blurred(picture, (50, 50, 150, 150), settings=Settings(style="means"))
    assert result.pixels[100, 60].max() < 40 < 215 < result.pixels[100, 140].min()


def test_alpha_becomes_its_plain_mean_and_depth_is_kept():
    picture = np.dstack([texture(), texture(seed=1)[..., 0]]).astype(np.uint16) * 257
    result = blurred(picture, (50, 50, 150, 150))
    x0, y0, x1, y1 = result.regions[0].rect
    assert result.pixels.dtype == np.uint16
    assert np.unique(result.pixels[y0:y1, x0:x1, 3]).tolist() == [
        round(picture[y0:y1, x0:x1, 3].mean())
    ]


@pytest.mark.parametrize(
    "pixels", [np.zeros((8, 8, 3)), np.zeros((0, 8, 3), np.uint8), np.zeros((8, 8, 5), np.uint8)]
)
def test_an_array_that_is_no_picture_is_refused(pixels):
    with pytest.raises(UsageError, match="not a picture"):
        blur_array(pixels)


@pytest.mark.parametrize("width", [60, 300, 400])
def test_nothing_can_be_read_of_a_plate_however_large(width):
    x0, y0, x1, y1 = demo.PLATE_XYXY
    plate = demo.draw_demo_picture().crop((x0, y0, x1, y1)).resize((width, width // 4))
    picture = np.pad(np.array(plate), ((40, 40), (40, 40), (0, 0)))
    hidden = blurred(picture, (40, 40, 40 + width, 40 + width // 4)).pixels
    assert abs(detail_left(picture, hidden, (44, 42, width - 8, width // 4 - 4))) < 0.05
