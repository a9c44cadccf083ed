import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import encoded, needs, pixels_of, texture, tool

from streetveil.errors import InputError
from streetveil.media.formats import open_still
from streetveil.media.jpeg.splice import read_mcus
from streetveil.regions import Fill

COLOUR = (200, 30, 90)


def written(data, *rects):
    still = open_still(data)
    return still.write(still.decode(), [Fill(rect, COLOUR) for rect in rects], still.tags)


def untouched_blocks(frame, rects):
    """MCU by block: whether no rectangle meets any pixel that the block describes."""
    (mcu_w, mcu_h), (across, down) = frame.mcu_wh, frame.grid_wh
    hit = np.zeros((down * mcu_h, across * mcu_w), bool)
    for x0, y0, x1, y1 in rects:
        hit[
            y0 : y1 if y1 < frame.size_wh[1] else None, x0 : x1 if x1 < frame.size_wh[0] else None
        ] = True
    parts = [
        hit.reshape(down, c.down, -1, across, c.across, mcu_w // c.across)
        .any((2, 5))
        .transpose(0, 2, 1, 3)
        .reshape(down * across, -1)
        for c in frame.components
    ]
    return ~np.hstack(parts)


@st.composite
def jpegs_with_rects(draw):
    width, height = draw(st.integers(1, 90)), draw(st.integers(1, 70))
    image = Image.fromarray(texture(width, height, draw(st.integers(0, 99))))
    data = encoded(
        image.convert(draw(st.sampled_from(["RGB", "RGB", "L", "CMYK"]))),
        quality=draw(st.integers(10, 100)),
        subsampling=draw(st.integers(0, 2)),
        optimize=draw(st.booleans()),
        progressive=draw(st.booleans()),
        restart_marker_blocks=draw(st.sampled_from([0, 0, 1, 3])),
    )
    rects = []
    for _ in range(draw(st.integers(1, 3))):
        x0, y0 = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
        rects.append((x0, y0, draw(st.integers(x0 + 1, width)), draw(st.integers(y0 + 1, height))))
    return data, rects


@given(jpegs_with_rects())
def test_coefficients_outside_touched_blocks_are_unchanged(case):
    data, rects = case
    before, after = open_still(data).frame, open_still(written(data, *rects)).frame
    same = untouched_blocks(before, rects)
    assert np.array_equal(read_mcus(before).coefficients[same], read_mcus(after).coefficients[same])
    assert [one.quantiser for one in before.components] == [
        one.quantiser for one in after.components
    ]


@given(jpegs_with_rects())
def test_an_independent_decoder_sees_no_change_beyond_the_touched_mcus(case):
    data, rects = case
    changed = (pixels_of(data) != pixels_of(written(data, *rects))).any(2)
    for x0, y0, x1, y1 in rects:
        changed[
            max(y0 // 16 * 16 - 1, 0) : -(-y1 // 16) * 16 + 1,
            max(x0 // 16 * 16 - 1, 0) : -(-x1 // 16) * 16 + 1,
        ] = False
    assert not changed.any()


@pytest.mark.parametrize("options", [{}, {"keep_rgb": True}, {"progressive": True}])
@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_fill_has_its_colour_right_up_to_its_edge(mode, options):
    data = encoded(Image.fromarray(texture()).convert(mode), quality=100, subsampling=0, **options)
    inside = pixels_of(written(data, (21, 19, 77, 62)))[19:62, 21:77]
    assert np.abs(inside.astype(int) - COLOUR).max() <= 4


def test_the_overhang_beyond_the_picture_keeps_nothing():
    data = written(encoded(texture(33, 33), quality=100), (20, 20, 33, 33))
    widened = data.replace(b"\x08\x00\x21\x00\x21", b"\x08\x00\x30\x00\x30")
    assert np.abs(pixels_of(widened)[24:, 24:].astype(int) - COLOUR).max() <= 4


@pytest.mark.parametrize("progressive", [False, True])
def test_with_nothing_to_hide_the_compressed_picture_stays_byte_for_byte(progressive):
    data = encoded(texture(), progressive=progressive, comment="gone")
    assert written(data).endswith(data[data.index(b"\xff\xdb") :])


def test_baseline_stays_baseline_under_thirty_boxes():
    rects = [(10 * at, 7 * at, 10 * at + 15, 7 * at + 15) for at in range(30)]
    assert not Image.open(io.BytesIO(written(encoded(texture()), *rects))).info.get("progressive")


@needs("cjpeg")
@pytest.mark.parametrize(
    "options",
    [
        "-sample 4x1",
        "-sample 1x2",
        "-sample 4x2",
        "-sample 3x1",
        "-sample 2x2,2x1,1x1",
        "-quality 2",
        "-scans SCANS",
        "-arithmetic",
        "-arithmetic -progressive",
    ],
)
def test_what_libjpeg_can_write(options, tmp_path):
    (tmp_path / "scans").write_text("0;\n1 2;\n")
    data = tool(
        "cjpeg",
        *options.replace("SCANS", str(tmp_path / "scans")).split(),
        data=encoded(texture(203, 131), "PPM"),
    )
    before, after = pixels_of(data), pixels_of(written(data, (0, 0, 64, 64)))
    assert after[8:48, 8:48].std((0, 1)).max() < 2
    assert np.abs(after[:, 100:].astype(int) - before[:, 100:]).mean() <= (
        2 if "arithmetic" in options else 0
    )
    assert ("re-encoded" in (open_still(data).coding.note or "")) == ("arithmetic" in options)


def test_a_samsung_scan_header_is_mended():
    data = encoded(texture())
    wrong = data.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00")
    assert wrong != data
    assert written(wrong, (5, 5, 50, 50)) == written(data, (5, 5, 50, 50))


@pytest.mark.parametrize(
    "mend", [lambda data: data[:-2] + b"\0" * 40 + data[-2:], lambda data: data[:-2]]
)
def test_padding_and_a_lost_end_marker_lose_no_pixel(mend):
    data = encoded(texture())
    assert np.array_equal(pixels_of(written(mend(data))), pixels_of(data))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("share", [0.01, 0.3, 0.6, 0.99])
def test_a_cut_file_is_never_padded(progressive, ending, share):
    data = encoded(texture(), progressive=progressive)
    with pytest.raises(InputError, match="damaged or cut short"):
        written(data[: int(len(data) * share)] + ending)


@pytest.mark.parametrize("quality", [50, 75, 92])
def test_a_copy_whose_second_half_is_zeros_is_never_padded(quality):
    data = encoded(texture(), quality=quality)
    with pytest.raises(InputError, match="damaged or cut short"):
        written(data[: len(data) // 2].ljust(4 * len(data), b"\0"))


def test_a_progressive_file_cut_between_scans_fails():
    data = encoded(texture(), progressive=True)
    with pytest.raises(InputError, match="scans are missing"):
        written(data[: data.rindex(b"\xff\xc4")] + b"\xff\xd9")


@pytest.mark.parametrize(
    ("side", "cause"), [(60000, "over the limit of 500 megapixels"), (20000, "too little data")]
)
def test_a_size_is_refused_from_the_header(side, cause):
    data = encoded(texture(16, 16)).replace(b"\x08\x00\x10\x00\x10", b"\x08" + side.to_bytes(2) * 2)
    with pytest.raises(InputError, match=cause):
        open_still(data)
