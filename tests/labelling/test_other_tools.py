"""What CVAT and Label Studio export."""

import json

import pytest
from support import box, coco, encoded, put, streetveil, texture

from streetveil import Machines, blur_files
from streetveil.files.coco import read_coco


def test_cvats_rotation_and_crowd_flag(tmp_path):
    turned = box("a.png", (100, 100, 80, 20), attributes={"rotation": 90.0, "is_crowd": True})
    read = read_coco(coco(tmp_path / "a.json", {"a.png": (480, 640)}, [turned]))
    assert read.xyxy.tolist() == [pytest.approx([130, 70, 150, 150])]
    assert read.ignored.tolist() == [True]


def test_only_label_studios_finished_tasks_count(tmp_path):
    put(tmp_path / "in/a.png", encoded(texture(2048, 1024), "PNG", compress_level=1))
    found = coco(tmp_path / "d.json", {"a.png": (2048, 1024)}, [box("a.png", (200, 200, 40, 50))])
    out, tiles = tmp_path / "out", tmp_path / "tiles"
    blur_files(tmp_path / "in", out, detections=found, machines=Machines(workers=1))
    streetveil("dataset", "mine", out, "--seed", 0)
    streetveil("dataset", "tiles", out, "-o", tiles)
    proposals = json.loads((tiles / "proposals.json").read_text())
    assert [one["segmentation"] for one in proposals["annotations"]] == [[]]
    assert 'name="label" toName="image"' in (tiles / "label-studio.xml").read_text()

    as_coco = put(
        tmp_path / "coco.json", json.dumps(proposals | {"info": {"contributor": "Label Studio"}})
    )
    refused = streetveil("dataset", "import", out, as_coco, "--source", "assisted", status=1)
    assert "format JSON instead" in refused.stderr

    tasks = json.loads((tiles / "label-studio.json").read_text())
    tasks.sort(key=lambda task: not task["predictions"])
    tasks[0]["annotations"] = tasks[0]["predictions"]
    tasks[1]["annotations"] = [{"result": [], "was_cancelled": True}]
    streetveil(
        "dataset",
        "import",
        out,
        put(tmp_path / "own.json", json.dumps(tasks)),
        "--source",
        "assisted",
    )
    streetveil("dataset", "export", out, "-o", tmp_path / "set")
    labels = json.loads((tmp_path / "set/labels.json").read_text())
    assert len(labels["images"]) == 1
    assert [one["bbox"] for one in labels["annotations"]] == [
        pytest.approx(proposals["annotations"][0]["bbox"])
    ]
