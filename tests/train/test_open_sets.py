"""The scripts in recipes/open, where a slip would give wrong boxes without any error."""

import tomllib
from fnmatch import fnmatch

import cv2
import numpy as np
import pytest

from recipes.open import crowds, finds, pasting, scenes, sources, verdicts, yunet
from recipes.open.coco_sets import Picture, write_set

LANDMARK_SHARES = np.array([(0.3, 0.4), (0.7, 0.4), (0.6, 0.6), (0.36, 0.8), (0.64, 0.8)])
NONE = np.zeros((0, 4))


def find(xyxy, score=0.9):
    corner, size = np.array(xyxy[:2]), np.subtract(xyxy[2:], xyxy[:2])
    return np.array([*xyxy, score, *(corner + LANDMARK_SHARES * size).ravel()])


def bright_box(bgr):
    rows, columns = np.nonzero(bgr[..., 1] > 127)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def picture_with(xyxy, size_wh):
    bgr = np.zeros((*size_wh[::-1], 3), np.uint8)
    bgr[xyxy[1] : xyxy[3], xyxy[0] : xyxy[2]] = 255
    return bgr


def test_publishers_boxes_become_corners_without_whole_people():
    assert sources.parse_yolo("", (200, 100)).shape == (0, 4)
    text = "1 0.5 0.25 0.1 0.3\n2 0.5 0.5 1 1\n"
    assert sources.parse_yolo(text, (200, 100)).tolist() == [[90, 10, 110, 40]]
    voc = b"<a><bndbox><xmin>1</xmin><xmax>3</xmax><ymin>2</ymin><ymax>4</ymax></bndbox></a>"
    assert sources.parse_voc(voc).tolist() == [[1, 2, 3, 4]]


def test_a_find_survives_its_table():
    one = find((10.5, 20, 60.5, 120))
    assert finds.unpack(finds.pack(one)) == pytest.approx(one)


def test_mirroring_swaps_left_and_right():
    one = find((10, 20, 30, 60))
    mirrored = yunet.mirror(one, 100)
    assert mirrored[:4].tolist() == [70, 20, 90, 60]
    assert pasting.pose(mirrored) == pytest.approx([0.3, 0.7, 0.4, 0.36, 0.64])
    assert yunet.mirror(mirrored, 100) == pytest.approx(one)


def test_a_close_up_over_the_edge_maps_back():
    bgr = picture_with((2, 10, 22, 40), (90, 70))
    square, scale, corner_xy = yunet.cut_square(bgr, (12, 25), 64, 96)
    back = yunet.transform(find(bright_box(square)), scale, corner_xy)
    assert back[:4] == pytest.approx([2, 10, 22, 40], abs=1)


@pytest.mark.parametrize(
    ("drawn_as", "score", "checked", "face_x0", "doubts"),
    [
        ("", 0.9, {}, [12], 0),
        ("", 0.5, {}, [], 1),
        ("", 0.1, {}, [], 0),
        ("", 0.5, {0: "face"}, [12], 0),
        ("", 0.9, {0: "false"}, [], 0),
        ("heads", 0.6, {}, [12], 0),
        ("heads", 0.2, {}, [], 1),
        ("heads", 0.0, {}, [], 0),
        ("faces", 0.0, {}, [10], 0),
    ],
)
def test_verdicts(tmp_path, drawn_as, score, checked, face_x0, doubts):
    drawn = np.array([[10.0, 10, 50, 60]]) if drawn_as else NONE
    photo = sources.Photo(tmp_path, (99, 99), drawn)
    judged = verdicts.judge(photo, find((12, 30, 40, 60), score)[None], drawn_as, checked)
    assert (judged.faces[:, 0].tolist(), len(judged.doubts)) == (face_x0, doubts)


def test_a_checked_line_that_fits_no_find_is_refused():
    line = {"photo": "a.jpg", "x0": "11", "y0": "20", "verdict": "face"}
    with pytest.raises(ValueError, match="correct or remove"):
        verdicts.match_checked([line], {"a.jpg": find((10, 20, 30, 60))[None]})


@pytest.mark.parametrize("zoom", [0.7, 1, 2.6])
def test_boxes_follow_a_cut_scene(tmp_path, zoom):
    xyxy, path = (700, 200, 740, 250), tmp_path / "a.png"
    cv2.imwrite(str(path), picture_with(xyxy, (900, 300)))
    photo = sources.Photo(path, (900, 300), plates=np.array([xyxy], float))
    faces = np.array([find(xyxy), find((0, 0, 20, 20))])
    picture, _ = scenes.cut_scene(
        verdicts.Labelled(photo, faces, NONE, NONE), np.array([720, 225]), zoom
    )
    for (box,) in (picture.faces, picture.ignored_plates):
        assert box == pytest.approx(bright_box(picture.pixels), abs=1)


def test_a_pasted_face_lands_in_its_hosts_box():
    scene = np.full((120, 160, 3), 100, np.uint8)
    crop = np.maximum(picture_with((60, 80, 100, 120), (224, 224)), 100)
    donor = pasting.Donor(crop, find((20, 0, 180, 200)))
    pasting.paste_on_head(scene, find((110, 10, 150, 60)), donor, np.random.default_rng(0))
    assert bright_box(scene) == pytest.approx([120, 30, 130, 40], abs=1)


def test_a_portrait_gets_its_faces_box():
    scene = np.full((300, 300, 3), 60, np.uint8)
    donor = pasting.Donor(picture_with((40, 30, 180, 190), (224, 224)), find((40, 30, 180, 190)))
    xyxy = pasting.paste_whole(scene, (150, 20), 112, donor, np.random.default_rng(0))
    assert xyxy == pytest.approx(bright_box(scene), abs=1)


def test_written_boxes_are_clipped(tmp_path):
    faces = np.array([[-5.0, 10, 20, 30], [70, 10, 90, 30]])
    picture = Picture(np.zeros((40, 60, 3), np.uint8), faces, NONE, NONE, NONE)
    (box,) = write_set(tmp_path, [picture], {}, knows_plates=False)["annotations"]
    assert box["bbox"] == [0, 10, 20, 20]


def test_the_tuning_drives_stay_out():
    def leave_outs(name):
        sets = tomllib.loads((sources.HERE.parent / name).read_text())["sets"]
        return {one["labels"].split("/")[0]: one.get("leave_out", []) for one in sets}

    kept_for_tuning = leave_outs("streets.toml")
    for name, patterns in leave_outs("open.toml").items():
        assert set(patterns) >= set(kept_for_tuning.get(name, []))
    for name, source in sources.read_sources().items():
        for pattern in kept_for_tuning.get(source.corpus_set, []):
            assert not any(fnmatch(photo, pattern) for photo in finds.read_finds(name))


@pytest.mark.parametrize("seed", range(12))
def test_a_busts_box_follows_its_face_when_it_is_tilted_and_mirrored(seed):
    bgr, scene = np.zeros((160, 160, 3), np.uint8), np.zeros((200, 260, 3), np.uint8)
    cv2.ellipse(bgr, (84, 78), (11, 17), 0, 0, 360, (255,) * 3, -1)
    bust = crowds.Bust(bgr, np.array(bright_box(bgr), float))
    shown, xyxy = crowds.paste_bust(scene, np.array([150, 90]), bust, np.random.default_rng(seed))
    assert xyxy == pytest.approx(
        bright_box(cv2.normalize(scene, None, 0, 255, cv2.NORM_MINMAX)), abs=1.5
    )
    assert crowds.share_shown(shown, xyxy) > 0.95


def test_the_part_of_a_face_outside_the_picture_does_not_show():
    everything = np.ones((50, 50), bool)
    assert crowds.share_shown(everything, np.array([-10.0, 10, 10, 30])) == 0.5
    assert crowds.share_shown(everything, np.array([-40.0, 10, -20, 30])) == 0


def test_a_bust_is_cut_only_round_a_head_with_no_neighbour(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), picture_with((40, 40, 60, 64), (400, 200)))
    faces = np.array([find((40, 40, 60, 64)), find((200, 40, 220, 64))])
    doubts, backs = np.array([[222.0, 40, 240, 64]]), np.array([[300.0, 40, 330, 70]])
    photo = sources.Photo(tmp_path / "a.png", (400, 200))
    front, back = crowds.cut_busts(verdicts.Labelled(photo, faces, doubts, backs))
    assert front.face_xyxy == pytest.approx(bright_box(front.bgr), abs=1)
    assert back.face_xyxy is None
