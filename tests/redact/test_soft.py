"""The default style: nothing but a coarse tone gets out of a region, and the result is smooth."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media.clips import frames_of, write_clip
from support import box, coco, encoded, needs, pixels_of, put, texture

from streetveil import Machines, Settings, blur_array, blur_files, verify_files
from streetveil.redact.soft import round_tone

WIDTH, HEIGHT = 320, 160
corners = st.tuples(
    st.integers(0, 310), st.integers(-5, 150), st.integers(3, 110), st.integers(8, 90)
).map(lambda r: (r[0], r[1], r[0] + r[2], r[1] + r[3]))


def mask_of(regions, wraps, margin_px=0):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    for x0, y0, x1, y1 in (region.rect for region in regions):
        columns = np.arange(x0 - margin_px, x1 + margin_px)
        mask[
            max(y0 - margin_px, 0) : y1 + margin_px,
            columns % WIDTH if wraps else columns.clip(0, WIDTH - 1),
        ] = True
    return mask


def gradient(width=WIDTH, height=HEIGHT):
    """Smooth, also across the seam."""
    x, y = np.meshgrid(np.cos(np.arange(width) / width * 2 * np.pi), np.arange(height) / height)
    return np.dstack([150 + 60 * x, 120 + 100 * y, 190 - 40 * x - 50 * y]).astype(np.uint8)


def largest_step(pixels):
    levels = pixels.astype(int)
    return max(np.abs(np.diff(levels, axis=0)).max(), np.abs(levels - np.roll(levels, 1, 1)).max())


@given(st.lists(corners, min_size=1, max_size=5), st.booleans(), st.integers(0, 99), st.booleans())
def test_pictures_that_differ_only_inside_regions_of_one_tone_give_one_output(
    boxes, wraps, seed, alpha
):
    settings, rng = (
        Settings(projection="panorama" if wraps else "flat"),
        np.random.default_rng(seed),
    )
    picture = np.dstack([texture(WIDTH, HEIGHT, seed), *[texture(WIDTH, HEIGHT)[..., 0]] * alpha])
    inside = mask_of(blur_array(picture, candidates=boxes, settings=settings).regions, wraps)
    results = []
    for colour in ((205, 150, 120), (180, 135, 95)):
        picture[inside] = (*colour, rng.integers(40, 215))[: 3 + alpha] + rng.integers(
            -9, 9, picture[inside].shape
        )
        results.append(blur_array(picture, candidates=boxes, settings=settings))
    assert np.array_equal(results[0].pixels, results[1].pixels)
    far = ~mask_of(results[0].regions, wraps, 16)
    assert np.array_equal(results[1].pixels[far], picture[far])


def test_there_are_twelve_tones():
    colours = itertools.product(range(0, 256, 15), repeat=3)
    assert len({tuple(round_tone(np.array(colour))) for colour in colours}) == 12


@given(st.lists(corners, min_size=1, max_size=4), st.sampled_from([0, 255]))
def test_on_a_smooth_background_no_step_is_over_14_levels(boxes, level):
    picture = gradient()
    picture[mask_of(blur_array(picture, candidates=boxes).regions, True)] = level
    assert largest_step(blur_array(picture, candidates=boxes).pixels) <= 14


@pytest.mark.parametrize("subsampling", ["4:2:0", "4:4:4"])
def test_it_is_smooth_in_a_jpegs_blocks_and_across_the_seam(tmp_path, subsampling):
    picture, places = (
        gradient(1024, 512),
        [(101, 99, 21, 27), (300, 200, 150, 190), (990, 300, 80, 90)],
    )
    for x, y, width, height in places:
        picture[y + 2 : y + height - 2, np.arange(x + 2, x + width - 2) % 1024] = (95, 60, 40)
    put(tmp_path / "in/a.jpg", encoded(picture, subsampling=subsampling, quality=92))
    found = coco(tmp_path / "d.json", {"a.jpg": (1024, 512)}, [box("a.jpg", one) for one in places])
    assert blur_files(tmp_path / "in", tmp_path / "out", detections=found, machines=Machines(1)).ok
    assert largest_step(pixels_of(tmp_path / "out/a.jpg")) <= 14


@needs("ffmpeg")
def test_it_does_not_flicker_when_a_face_changes_its_tone(tmp_path):
    frames = [gradient(320, 240) for _ in range(10)]
    for at, frame in enumerate(frames):
        frame[80:140, 100:150] = 120 + 16 * (at % 2)
    write_clip(tmp_path / "in/a.mp4", frames)
    found = coco(
        tmp_path / "d.json",
        {"a.mp4": (320, 240)},
        [box("a.mp4", (100 - at % 2, 80, 51, 60), frame=at) for at in range(10)],
    )
    assert blur_files(tmp_path / "in", tmp_path / "out", detections=found, machines=Machines(1)).ok
    shown = np.array(list(frames_of(tmp_path / "out/a.mp4")), float)
    assert np.abs(np.diff(shown[:, 80:140, 100:150], axis=0)).mean((1, 2, 3)).max() < 2
    assert verify_files(tmp_path / "in", tmp_path / "out", machines=Machines(1)).ok
