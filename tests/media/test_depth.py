"""Pictures with fewer bits than their 16-bit samples hold."""

import io
import json
import shutil

import av
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from support import KEY, box, coco, detail_left, pixels_of, put, record_of, streetveil, texture
from web.listeners import key_of, listener

from streetveil import Candidates, Settings, blur_array, demo, detect_array
from streetveil.media.raster import Raster

STREET = np.array(demo.draw_demo_picture())
FACE = np.s_[165:230, 235:297]
XYWH, PART = (100, 80, 60, 60), np.s_[80:140, 100:160]


def deep(pixels, bits):
    return np.round(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def flawed(samples):
    """With hot pixels, a hot column and row, and a saturated patch, all away from the objects."""
    samples, rng = samples.copy(), np.random.default_rng(0)
    samples[rng.integers(0, 40, 60), rng.integers(0, 300, 60), 1] = rng.integers(2**14, 2**16, 60)
    samples[:, 0] = rng.integers(2**14, 2**16, samples[:, 0].shape)
    samples[-4] = rng.integers(2**14, 2**16, samples[-4].shape)
    samples[5:25, 5:25] = 65535
    return samples


def opaque(samples):
    return np.dstack([samples, np.full(samples.shape[:2], 65535, np.uint16)])


def write(path, samples):
    encode = imagecodecs.png_encode if path.suffix == ".png" else imagecodecs.tiff_encode
    return put(path, encode(samples))


def read(path):
    return (
        imagecodecs.png_decode(path.read_bytes())
        if path.suffix == ".png"
        else tifffile.imread(path)
    )


def night():
    """A true 16-bit picture, of which a five-thousandth is lit."""
    samples = deep(texture(1000, 500), 11)
    samples[200:210, 300:310] = deep(texture(10, 10), 16)
    return samples


@pytest.mark.parametrize(
    ("samples", "bits"),
    [
        *((opaque(flawed(deep(texture(), bits))), bits) for bits in (8, 10, 12, 14)),
        (deep(texture(), 12)[..., 0], 12),
        (deep(texture(), 11), 12),
        (deep(texture(), 15), None),
        (deep(texture(), 16), None),
        (night(), None),
        (np.full((40, 40), 40_000, np.uint16), None),
        (np.zeros((2, 2), np.uint16), None),
        (texture() // 16, None),
    ],
)
def test_the_depth_in_use(samples, bits):
    assert Raster.of(samples).bits == bits


def test_every_depth_is_redacted_as_its_8_bit_twin_is(tmp_path):
    depths = {"10.png": 10, "12.tif": 12, "14.png": 14, "16.tif": 16}
    for name, bits in depths.items():
        samples = flawed(deep(STREET, bits))
        write(tmp_path / "in" / name, opaque(samples) if name.endswith("png") else samples)
    streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", "--workers", 1)
    for name, bits in depths.items():
        before, after = (read(tmp_path / side / name) for side in ("in", "out"))
        regions = record_of(tmp_path / "out", name)["regions"]
        assert {one["label"] for one in regions} == {"face", "plate"}
        outside = np.ones(before.shape[:2], np.bool_)
        for x0, y0, x1, y1 in (one["rect"] for one in regions):
            outside[max(y0 - 16, 0) : y1 + 16, max(x0 - 16, 0) : x1 + 16] = False
        assert np.array_equal(before[outside], after[outside])
        assert np.array_equal(before[..., 3:], after[..., 3:])
        assert after[~outside][:, :3].max() < 2**bits
        shown = after[..., :3] * (255 / (2**bits - 1))
        assert abs(detail_left(STREET, shown, (235, 165, 62, 65))) < 0.15
        assert abs(shown[FACE].mean() - STREET[FACE].mean()) < 50
    streetveil("verify", tmp_path / "in", tmp_path / "out", "--workers", 1)

    shutil.copy(tmp_path / "in/10.png", tmp_path / "out")
    done = streetveil("verify", tmp_path / "in", tmp_path / "out", "--workers", 1, status=1)
    assert "is not destroyed" in " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_arrays(bits):
    samples = opaque(deep(STREET, bits))
    assert detect_array(samples).rows() == detect_array(STREET).rows()
    found = Candidates.from_rows([(235, 165, 297, 230, 0.9, 0)])
    for style in ("mosaic", "solid"):
        asked = {"candidates": found, "key": KEY, "settings": Settings(style=style)}
        twin = blur_array(STREET, **asked).pixels
        assert np.array_equal(blur_array(samples, **asked).pixels, opaque(deep(twin, bits)))


def test_a_lit_face_in_a_dark_16_bit_picture_is_seen_as_it_is():
    samples = deep(STREET, 11)
    samples[120:280, 200:340] = deep(STREET, 16)[120:280, 200:340]
    found = detect_array(samples)
    assert found.rows() == detect_array((samples >> 8).astype(np.uint8)).rows()
    assert blur_array(samples, candidates=found).pixels[FACE].mean() > 2**13


def test_a_picture_whose_only_bright_part_is_hidden_keeps_its_range(tmp_path):
    samples = deep(texture(), 10)
    samples[PART] = deep(texture(), 12)[PART]
    write(tmp_path / "in/a.png", samples)
    listed = coco(tmp_path / "d.json", {"a.png": (320, 240)}, [box("a.png", XYWH)])
    out, config = tmp_path / "out", put(tmp_path / "c.toml", 'style = "solid"')
    for _ in range(2):
        streetveil("blur", tmp_path / "in", "-o", out, "--detections", listed, "--config", config)
    assert np.unique(read(out / "a.png")[PART]).tolist() == [2056]

    with listener("appeals", out) as (_, public):
        assert public.post(
            "/api/appeals", json={"picture": "a.png", "bbox": [8, 8, 20, 20]}
        ).is_success
    assert read(out / "a.png")[15, 15].tolist() == [1542, 1542, 1670]
    streetveil("verify", tmp_path / "in", out)


def test_reviewers_see_the_range_in_use(tmp_path):
    smooth = texture(20, 15).repeat(16, 0).repeat(16, 1)
    write(tmp_path / "in/a.tif", deep(smooth, 12))
    listed = coco(tmp_path / "d.json", {"a.tif": (320, 240)})
    streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", "--detections", listed)
    with listener("review", tmp_path / "out") as (_, review):
        for side in ("original", "published"):
            shown = pixels_of(review.get(f"/api/squares/{key_of('a.tif')}/{side}/0/0/0/0").content)
            assert np.abs(shown.astype(int) - smooth).mean() < 3


def test_a_10_bit_heic_and_12_bits_in_a_16_bit_clip_are_searched(tmp_path):
    part, heic = np.ascontiguousarray(STREET[80:400, 120:440]), io.BytesIO()
    pillow_heif.from_bytes("RGB;16", (320, 320), deep(part, 16).tobytes()).save(heic, quality=90)
    put(tmp_path / "in/a.heic", heic.getvalue())
    with av.open(tmp_path / "in/a.mkv", "w") as out:
        video = out.add_stream("ffv1", 25)
        encoder = video.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 320, 320, "gray16le"
        frame = av.VideoFrame.from_ndarray(deep(part.mean(2), 12), "gray16le")
        out.mux([*video.encode(frame), *video.encode()])
    streetveil("detect", tmp_path / "in", "-o", tmp_path / "d.json", "--workers", 1)
    found = json.loads((tmp_path / "d.json").read_text())
    for image in found["images"]:
        own = [one for one in found["annotations"] if one["image_id"] == image["id"]]
        best = max(own, key=lambda one: one["score"])
        assert best["score"] > 0.3
        assert best["bbox"] == pytest.approx([99, 63, 94, 108], abs=20)
    assert len(found["images"]) == 2
    streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", "--workers", 1)
    streetveil("verify", tmp_path / "in", tmp_path / "out", "--workers", 1)
