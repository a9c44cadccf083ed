"""Mining false boxes. The demo's face and plate stand for real objects that nobody labelled."""

import numpy as np
import pytest
from support import box, coco, encoded, put
from train.sets import demo_background, demo_set

from streetveil import InputError, Kind, UsageError, demo
from streetveil.detect.model import DETECTOR, load_model
from streetveil.geometry import boxes
from streetveil.train.corpus import TrainingSet
from streetveil.train.mined_boxes import read_boxes, write_boxes
from streetveil.train.mining import Miner
from streetveil.train.patches import _project_marks, aim_at_mined_box
from streetveil.train.recipe import Recipe, SetChoice
from streetveil.train.targets import BACKGROUND, IGNORED, POSITIVE, assign_targets, cell_layout
from streetveil.train.training import train

HEADER = "set,photo,kind,x0,y0,x1,y1,score,verdict\n"


def fast_graph():
    return load_model("fast").graphs[DETECTOR]


def mine(dataset, folder, number=1, make_graph=fast_graph, **settings):
    recipe = Recipe(sets=[dataset.choice], **settings)
    Miner(recipe, [dataset], load_model("large"), folder, 1, lambda _: None).mine(
        number, make_graph
    )
    return dataset


def holds(xyxy, wanted):
    return bool((boxes.iou(np.reshape(xyxy, (-1, 4)), np.array(wanted)) > 0.4).any())


def test_a_real_looking_box_is_ignored_unless_the_set_is_free_of_its_class(tmp_path):
    choice = SetChoice(labels=demo_background(tmp_path / "walls"), free_of=["plate"])
    photo = mine(TrainingSet(choice), tmp_path).load(0)
    false_xyxy = [one.xyxy for one in photo.mined]
    assert holds(photo.xyxy[photo.ignored & (photo.kind == Kind.FACE)], demo.FACE_XYXY)
    assert holds(false_xyxy, demo.PLATE_XYXY)
    assert not holds(false_xyxy, demo.FACE_XYXY)
    aim = aim_at_mined_box(photo, 128, np.random.default_rng(0))
    assert list(aim.centre_xy) in boxes.centres(np.array(false_xyxy)).tolist()
    assert (tmp_path / "round-1/1-walls.jpg").is_file()


def test_nothing_is_mined_from_an_ignore_region_of_its_class(tmp_path):
    everywhere = box("street.jpg", (0, 0, *demo.SIZE_WH), "face", iscrowd=1)
    labels = demo_background(tmp_path / "walls", [everywhere])
    mine(TrainingSet(SetChoice(labels=labels)), tmp_path)
    assert {one.kind for one in read_boxes(tmp_path / "round-1/1-walls.csv")} == {"plate"}


def test_with_a_teacher_the_objects_of_an_unlabelled_set_are_rehearsed(tmp_path):
    choice = SetChoice(labels=demo_background(tmp_path / "drive"), unlabelled=True)
    photo = mine(TrainingSet(choice), tmp_path, teacher="large").load(0)
    assert {one.verdict for one in photo.mined} == {"expected"}
    assert holds([one.xyxy for one in photo.mined], demo.PLATE_XYXY)


def test_a_resumed_round_searches_nothing_and_a_checked_verdict_overrules_it(tmp_path):
    choice = SetChoice(labels=demo_background(tmp_path / "walls"))
    mine(TrainingSet(choice), tmp_path)
    lines = (tmp_path / "round-1/1-walls.csv").read_text().splitlines(keepends=True)
    line = next(line for line in lines if ",plate," in line and "real" in line)
    checked = read_boxes(put(tmp_path / "checked.csv", lines[0] + line.replace("real", "false")))
    resumed = TrainingSet(choice)
    resumed.add_mined(checked)
    photo = mine(resumed, tmp_path, make_graph=None).load(0)
    assert checked[0] in photo.mined
    assert not holds(photo.xyxy, checked[0].xyxy)


def test_rounds_take_new_photos_and_none_is_drawn_that_is_unsearched_or_left_out(tmp_path):
    names = ["a.png", "b.png", "c.png", "tuning.png"]
    for name in names:
        put(tmp_path / name, encoded(np.full((64, 64, 3), 128, np.uint8), "PNG"))
    labels = coco(tmp_path / "walls.json", dict.fromkeys(names, (64, 64)))
    dataset = TrainingSet(SetChoice(labels=labels, leave_out=["tun*"]))
    assert [image.name for image in dataset.coco.images] == names[:3]
    for number in (1, 2, 3):
        mine(dataset, tmp_path, number, mining_megapixels=0.01)
        assert np.count_nonzero(dataset.chances()) == number


def test_a_table_is_read_as_a_spreadsheet_saves_it_and_no_name_becomes_a_formula(tmp_path):
    saved = (
        "Checked\r\n"
        + HEADER.upper().replace(",", ";")
        + "\r\nwalls;=a.png;Face;0;0;9,5;9;0,5;FALSE"
    )
    (mined,) = read_boxes(put(tmp_path / "checked.csv", saved))
    assert (mined.photo, mined.xyxy, mined.verdict) == ("=a.png", (0, 0, 9.5, 9), "false")
    write_boxes(tmp_path / "again.csv", [mined])
    assert ",'=a.png," in (tmp_path / "again.csv").read_text()
    assert read_boxes(tmp_path / "again.csv") == [mined]


def test_a_mistyped_verdict_names_its_line(tmp_path):
    table = put(tmp_path / "checked.csv", HEADER + "walls,a.png,face,0,0,9,9,0.5,wrong\n")
    with pytest.raises(InputError, match=r"line 2.*verdict"):
        read_boxes(table)


def test_mining_needs_a_background(tmp_path):
    recipe = Recipe(sets=[SetChoice(labels=demo_set(tmp_path))], mining_rounds=1)
    with pytest.raises(UsageError, match="needs a background set"):
        train(recipe, tmp_path / "run")


def test_a_checked_line_that_fits_no_photo_is_refused(tmp_path):
    table = put(tmp_path / "checked.csv", HEADER + "cars,other.jpg,face,0,0,9,9,0.5,false\n")
    recipe = Recipe(sets=[SetChoice(labels=demo_set(tmp_path / "cars"))], checked_boxes=table)
    with pytest.raises(InputError, match=r"no set cars with a photo other\.jpg"):
        train(recipe, tmp_path / "run")


def test_checked_boxes_overrule_an_ignore_region_but_spare_smaller_objects_inside(tmp_path):
    everywhere = box("street.jpg", (0, 0, *demo.SIZE_WH), "plate", iscrowd=1)
    dataset = TrainingSet(SetChoice(labels=demo_background(tmp_path / "bus", [everywhere])))
    lines = (
        "bus,street.jpg,plate,60,60,260,200,1,false\nbus,street.jpg,plate,270,250,310,270,1,label"
    )
    dataset.add_mined(read_boxes(put(tmp_path / "checked.csv", HEADER + lines)))
    unmoved = np.array([[1.0, 0, 0], [0, 1, 0]])
    state = assign_targets(_project_marks(dataset.load(0), unmoved, 320), 320).state[:, Kind.PLATE]
    centres = cell_layout(320)

    def states_at(x, y, stride_px):
        near = (np.abs(centres[:, :2] - (x, y)).max(1) <= stride_px / 2) & (
            centres[:, 2] == stride_px
        )
        return set(state[near].tolist())

    assert states_at(160, 130, 32) == {BACKGROUND}
    assert states_at(160, 130, 4) == {IGNORED}
    assert states_at(290, 260, 8) == {POSITIVE}
