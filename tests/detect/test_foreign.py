"""Other makers' detectors. YuNet and YOLO are stood in for by graphs that find a red square."""

import json

import numpy as np
import pytest
from detect.red_graphs import SIDE, assert_finds_the_square, picture, write_graph
from support import DATA, encoded, needs_shared, pixels_of, put, record_of, streetveil

from streetveil import (
    InputError,
    Kind,
    Machines,
    Settings,
    StreetveilError,
    UsageError,
    blur_files,
    demo,
    detect_array,
    verify_files,
)
from streetveil.detect.foreign import detr


def write_yolo(folder, layout, card, scale=1.0):
    """The square is of class 1, of two."""
    y, x = np.indices((SIDE // 8, SIDE // 8)).reshape(2, 1, -1, 1) * 8 + 4.0
    ones = np.ones_like(x)

    def outputs(add, red):
        centred = np.concatenate([x, y, 12 * ones, 12 * ones], 2) * scale
        columns = {
            "yolov8": [centred, 0 * ones, red],
            "yolov5": [centred, red, 0 * ones, ones],
            "end-to-end": [np.concatenate([x - 6, y - 6, x + 6, y + 6], 2), red, ones],
        }[layout]
        table = add("Concat", *columns, axis=2)
        return [add("Transpose", table, perm=[0, 2, 1]) if layout == "yolov8" else table]

    put(folder / "yolo.json", json.dumps(card))
    return write_graph(folder / "yolo.onnx", 8, (20, -20, -20), outputs)


def write_yunet(path):
    def outputs(add, red):
        names = []
        for stride in (8, 16, 32):
            ones = np.ones((1, (SIDE // stride) ** 2, 1))
            parts = {
                "cls": red if stride == 8 else 0 * ones,
                "obj": ones,
                "bbox": ones * (0.5, 0.5, np.log(1.5), np.log(1.5)),
            }
            names += [
                add("Identity", value, name=f"{part}_{stride}") for part, value in parts.items()
            ]
        return names

    return write_graph(path, 8, np.divide((-20, -20, 20), 255), outputs)


@pytest.mark.parametrize(
    ("layout", "card", "scale"),
    [
        ("yolov8", {"classes": ["dog", "License plate"]}, 1),
        ("yolov8", {"classes": {"1": "plate"}}, 1 / SIDE),
        ("yolov5", {"classes": [None, "plate"], "layout": "yolov5"}, 1),
        ("end-to-end", {"classes": {"1": "plate"}, "layout": "end-to-end"}, 1),
    ],
)
def test_each_yolo_layout(tmp_path, layout, card, scale):
    model = write_yolo(tmp_path, layout, card, scale)
    assert_finds_the_square(
        detect_array(picture(), model=model, settings=Settings(hide="plates")), Kind.PLATE
    )


@pytest.mark.parametrize(
    ("layout", "card", "cause"),
    [
        ("yolov5", {"classes": ["face"]}, 'needs a "layout"'),
        ("yolov8", {"classes": {"2": "face"}}, "names more"),
        ("yolov8", {"classes": ["dog"]}, "none of the classes"),
    ],
)
def test_a_card_that_does_not_fit_is_refused(tmp_path, layout, card, cause):
    with pytest.raises(InputError, match=cause):
        detect_array(
            picture(), model=write_yolo(tmp_path, layout, card), settings=Settings(hide="faces")
        )


def test_two_models_run_together_without_ours_and_a_missing_class_is_named(tmp_path):
    yunet = write_yunet(tmp_path / "yunet.onnx")
    yolo = write_yolo(tmp_path, "yolov8", {"classes": {"1": "plate"}, "licence": "MIT."})
    with pytest.warns(UserWarning, match="finds no plates"):
        assert_finds_the_square(detect_array(picture(), model=yunet), Kind.FACE)
    with pytest.raises(UsageError, match="no model given finds plates"):
        detect_array(picture(), model=yunet, settings=Settings(hide="faces,plates"))
    put(tmp_path / "in/a.png", encoded(picture(), "PNG"))
    options = ("--model", yunet, "--model", yolo, "--redact", "a.png")
    streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", *options)
    record = record_of(tmp_path / "out", "a.png")
    assert {region["label"] for region in record["regions"]} == {"face", "plate"}
    assert (record["model"]["name"], record["model"]["terms"]) == (
        "yunet + yolo",
        "For yunet: MIT licence. For yolo: MIT.",
    )


def test_models_of_one_class_each_keep_their_own_threshold(tmp_path):
    pixels = np.array(demo.draw_demo_picture())
    pixels[600:632, 64:96] = (165, 0, 0)
    yolo = write_yolo(tmp_path, "yolov8", {"classes": {"1": "face"}, "thresholds": {"face": 0.9}})
    alone = detect_array(pixels, model=yolo, settings=Settings(hide="faces"))
    both = detect_array(pixels, model=["fast", yolo], settings=Settings(hide="faces"))
    weak, shifted = (found.score[found.xyxy[:, 1] > 570].max() for found in (alone, both))
    assert 0.5 < weak < 0.9
    assert (shifted < 0.1, both.score[0] > 0.9) == (True, True)


@needs_shared
def test_whole_people_and_vehicles_are_hidden_also_across_a_seam(tmp_path):
    """The boxes are model-labelled: a man on the left, and the car beside him."""
    photo = pixels_of(DATA / "street/3fe55288e66f5541.jpg")[::2, ::2]
    man, car = (76, 40, 168, 288), (158, 66, 440, 262)
    panorama = np.pad(photo, ((64, 448 - len(photo)), (0, 512), (0, 0)), constant_values=128)
    put(tmp_path / "in/a.png", encoded(np.roll(panorama, -120, 1), "PNG"))
    settings, machines = Settings(hide="people,vehicles"), Machines(workers=2)
    assert (
        blur_files(
            tmp_path / "in", tmp_path / "out", settings=settings, machines=machines
        ).over_budget
        == 0
    )
    regions = record_of(tmp_path / "out", "a.png")["regions"]
    for label, (x0, y0, x1, y1) in (("person", man), ("vehicle", car)):
        mask = np.zeros((512, 1024), bool)
        for left, top, right, bottom in (one["rect"] for one in regions if one["label"] == label):
            mask[top:bottom, (np.arange(left, right) + 120) % 1024] = True
        assert mask[y0 + 64 : y1 + 64, x0:x1].mean() > 0.95
        assert mask.mean() < 0.4
    assert verify_files(tmp_path / "in", tmp_path / "out", machines=machines).ok


def test_detr_splits_a_crowded_view_once_and_refuses_nan():
    class Crowded:
        logit = 9.0

        def run(self, *_):
            return np.tile([self.logit, 0], (100, 1)), np.full((100, 4), 0.5)

    config = detr._Config(
        model_type="detr", id2label={0: "person"}, encoder_attention_heads=1, d_model=8
    )
    network = detr._Detr(session := Crowded(), config)
    views = [np.zeros((64, width, 3), np.uint8) for width in (1344, 832)]
    assert [network.detect(view, 0.1).is_full for view in views] == [True, False]
    session.logit = np.nan
    with pytest.raises(StreetveilError, match="not numbers"):
        network.detect(views[0], 0.1)
