"""Label and detection files as other tools write them."""

import json
from contextlib import nullcontext

import pytest
from evaluate.labels import SIZE, crossed, grid
from support import box, coco, put

from streetveil import (
    Criteria,
    InputError,
    calibrate_files,
    evaluate_files,
)

CVAT = {
    "licenses": [{"name": "", "id": 0, "url": ""}],
    "info": {"contributor": "", "year": ""},
    "categories": [
        {"id": 1, "name": "License Plate", "supercategory": ""},
        {"id": 2, "name": "Face", "supercategory": ""},
    ],
    "images": [
        {
            "id": 1,
            "width": 3000,
            "height": 1000,
            "file_name": "task/a.jpg",
            "license": 0,
            "flickr_url": "",
            "date_captured": 0,
        }
    ],
    "annotations": [
        {
            "id": 1,
            "image_id": 1,
            "category_id": 2,
            "segmentation": [],
            "area": 400.0,
            "bbox": [0.0, 0.0, 20.0, 20.0],
            "iscrowd": 0,
            "attributes": {"occluded": False, "rotation": 0.0, "lighting": ""},
        }
    ],
}
LABEL_STUDIO = {
    "images": [
        {"width": 3000, "height": 1000, "id": 0, "file_name": "images\\1\\8f3a2b1c-a.jpg"},
        {"width": None, "height": None, "id": 1, "file_name": "/data/local-files/?d=b%20c.jpg"},
    ],
    "categories": [{"id": 0, "name": "face"}],
    "annotations": [
        {
            "id": 0,
            "image_id": 0,
            "category_id": 0,
            "segmentation": [],
            "bbox": [0, 0, 20, 20],
            "ignore": 0,
            "iscrowd": 0,
            "area": 400,
        }
    ],
    "info": {"year": 2026, "contributor": "Label Studio"},
}


@pytest.mark.parametrize("export", [CVAT, LABEL_STUDIO])
def test_files_in_the_shape_that_labelling_tools_export(tmp_path, export):
    found = coco(tmp_path / "d.json", {"a.jpg": SIZE, "b c.jpg": SIZE}, grid(1))
    assert (
        evaluate_files(put(tmp_path / "l.json", json.dumps(export)), found).classes[0].recall == 1
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("a.jpg", "z.jpg"), "does not list a.jpg"),
        (lambda text: text.replace("3000", "1500"), "is 1500 x 1000 here"),
        (lambda text: text.replace('"face"', '"head"'), "no class named face"),
        (lambda text: text.replace('"bbox": [0,', '"bbox": ["left",'), "annotations.0.bbox.0"),
        (lambda text: text[:-9], "not valid JSON"),
        (lambda text: "[" * 100_000, "nested too deeply"),
    ],
)
def test_a_mismatch_is_a_message_and_never_a_zero(tmp_path, change, cause):
    labels = coco(tmp_path / "l.json", {"a.jpg": SIZE}, grid(3))
    with pytest.raises(InputError, match=cause):
        evaluate_files(labels, put(tmp_path / "d.json", change(labels.read_text())))


@pytest.mark.parametrize("spelling", ["skin-tone", "skinTone", "Skin Tone"])
def test_an_attribute_is_sliced_however_it_is_spelled(tmp_path, spelling):
    labels, found = crossed(tmp_path, 24)
    put(labels, labels.read_text().replace("skin_tone", spelling))
    for named in (None, ["lighting", spelling]):
        assert not evaluate_files(labels, found, criteria=Criteria(slices=named)).ok


def test_detections_that_are_written_otherwise_are_read_or_remarked_on(tmp_path):
    labels = coco(tmp_path / "l.json", {"a.jpg": SIZE}, grid(5))

    def judged(boxes):
        return evaluate_files(labels, coco(tmp_path / "d.json", {"a.jpg": SIZE}, boxes))

    for weak in ({"confidence": 0.01}, {"attributes": {"score": 0.01}}):
        assert judged(grid(5, **weak)).missed.events == 5
    assert "count as certain" in judged(grid(5)).notes[0]
    assert "No face reaches" in judged(grid(5, label="plate", score=0.9)).notes[0]
    assert "in pixels" in judged([box("a.jpg", (0.1, 0.1, 0.2, 0.2), score=0.9)]).notes[0]
    with pytest.raises(InputError, match="no scores"):
        calibrate_files(labels, labels)


@pytest.mark.parametrize(
    ("labelled", "detected", "pair"),
    [
        ("images/3/8a1b2c3d-IMG_1_0.jpg", "run/IMG (1) 0.jpg", True),
        ("https://store.test/run/a.jpg?signature=x/y", "run/a.jpg", True),
        ("a.jpg", "run/a.jpg", True),
        ("first/a.jpg", "second/a.jpg", False),
    ],
)
def test_which_names_mean_one_picture(tmp_path, labelled, detected, pair):
    files = [
        coco(tmp_path / f"{at}.json", {name: SIZE}, grid(5, name))
        for at, name in enumerate((labelled, detected))
    ]
    with nullcontext() if pair else pytest.raises(InputError, match="does not list"):
        assert evaluate_files(*files).missed.events == 0
