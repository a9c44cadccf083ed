"""Stereo panoramas and fisheye circles, searched by the real network."""

import cv2
import numpy as np
import pytest
from media import cameras
from media.clips import frames_of, probe, write_clip
from support import detail_left, encoded, needs, pixels_of, put, record_of

from streetveil import Machines, blur_files, demo, verify_files
from streetveil.geometry.cameras import Lens
from streetveil.geometry.sphere import Sphere
from streetveil.media.fisheye import count_circles
from streetveil.media.video.boxes import Box

ONE = Machines(workers=1)
X0, Y0, X1, Y1 = demo.FACE_XYXY
HEAD = np.array(demo.draw_demo_picture())[Y0 - 40 : Y1 + 40, X0 - 40 : X1 + 40]
GPANO = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF'
    b' xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description'
    b' xmlns:GPano="http://ns.google.com/photos/1.0/panorama/"'
    b' GPano:ProjectionType="equirectangular"/></rdf:RDF></x:xmpmeta>'
)


def panorama(face_x):
    """A panorama of 1024 x 512 with a face near the horizon, and the middle of that face."""
    rgb = np.full((512, 1024, 3), 120, np.uint8)
    rgb[160 : 160 + len(HEAD), : HEAD.shape[1]] = HEAD
    return np.roll(rgb, face_x - 40, 1), (face_x + 8, 208, X1 - X0 - 16, Y1 - Y0 - 16)


def assert_both_eyes_hidden(old, new, face):
    for top in (0, 512):
        assert detail_left(old[top:], new[top:], face) < 0.2


def test_a_face_across_the_seam_of_a_stereo_panorama_is_hidden_in_both_eyes(tmp_path):
    eye, face = panorama(990)
    path = put(tmp_path / "in/a.jpg", encoded(np.vstack([eye, eye]), xmp=GPANO))
    assert blur_files(path, tmp_path / "out", machines=ONE).faces == 2
    assert_both_eyes_hidden(pixels_of(path), pixels_of(tmp_path / "out/a.jpg"), face)
    assert record_of(tmp_path / "out", "a.jpg")["sphere"]["eyes"] == 2
    assert b'ProjectionType="equirectangular"' in (tmp_path / "out/a.jpg").read_bytes()
    assert verify_files(path, tmp_path / "out", machines=ONE).ok


@needs("ffprobe")
def test_a_stereo_360_clip_keeps_its_layout(tmp_path):
    eye, face = panorama(990)
    clip = write_clip(tmp_path / "in/a.mp4", [np.vstack([eye, eye])] * 2, audio=False)
    projection = Box(b"proj", children=[Box(b"prhd", bytes(16)), Box(b"equi", bytes(20))])
    sphere = Box(b"sv3d", children=[Box(b"svhd", bytes(5)), projection])
    cameras.with_entry_boxes(clip, Box(b"st3d", b"\0\0\0\0\1"), sphere)
    assert blur_files(clip, tmp_path / "out", machines=ONE).ok
    output = tmp_path / "out/a.mp4"
    assert_both_eyes_hidden(frames_of(clip)[1], frames_of(output)[1], face)
    shown = str(probe(output, "stream_side_data=type,projection", "V"))
    assert "top and bottom" in shown
    assert "equirectangular" in shown
    assert record_of(tmp_path / "out", "a.mp4")["sphere"]["eyes"] == 2
    assert verify_files(clip, tmp_path / "out", machines=ONE).ok


def test_a_face_at_the_rim_of_a_dual_fisheye_is_hidden(tmp_path):
    (rgb, face), sphere = panorama(690), Sphere((1024, 512))
    lens = Lens.from_field_of_view((560, 560), 196, True)
    points = np.stack(np.meshgrid(np.arange(560.0), np.arange(560.0)), -1)
    seen = sphere.pixels_from_rays(lens.rays_from_pixels(points)).astype(np.float32)
    circle = cv2.remap(rgb, seen, None, cv2.INTER_LINEAR)
    circle[np.hypot(*(points - 280).T) > 280] = 0
    both = np.hstack([circle[:, ::-1], circle])
    assert (count_circles(both), count_circles(circle), count_circles(rgb)) == (2, 1, 0)
    path = put(tmp_path / "in/a.insp", encoded(both))
    assert blur_files(path, tmp_path / "out", machines=ONE).faces == 2
    assert not record_of(tmp_path / "out", "a.insp")["wraps"]
    middle = np.array(face[:2]) + np.array(face[2:]) / 2
    x, y = lens.pixels_from_rays(sphere.rays_from_pixels(middle))
    for left in (560 + x - 20, 560 - x - 20):
        assert detail_left(both, pixels_of(tmp_path / "out/a.insp"), (left, y - 25, 40, 50)) < 0.2


@pytest.mark.parametrize("rows", [slice(0, 60), slice(0, 512)])
def test_a_panorama_with_black_bands_is_no_fisheye(rows):
    rgb = panorama(100)[0]
    rgb[rows] = rgb[::-1][rows] = 0
    assert count_circles(rgb) == 0
