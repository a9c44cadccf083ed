"""Given boxes are judged by the thresholds of the model that found them."""

import json

import pytest
from media.clips import write_clip
from support import box, coco, encoded, put, record_of, streetveil, texture

from streetveil import Settings, blur_files

BBOX, SIZE_WH = (100, 80, 40, 40), (320, 240)


def write_detections(path, names, score, thresholds, **more):
    boxes = [box(name, BBOX, score=score, **more) for name in names]
    coco(path, dict.fromkeys(names, SIZE_WH), boxes)
    return put(
        path, json.dumps(json.loads(path.read_text()) | {"info": {"thresholds": thresholds}})
    )


def write_photos(folder, count=1):
    names = [f"{number:06}.jpg" for number in range(count)]
    for seed, name in enumerate(names):
        put(folder / name, encoded(texture(), quality=90 + seed))
    return names


def count_faces(out, name):
    return record_of(out, name)["counts"].get("face", 0)


@pytest.mark.parametrize("medium", ["photo", "numbered pictures", "clip"])
def test_a_weak_box_of_a_cautious_model_is_hidden_and_stays_so(tmp_path, medium):
    source, out = tmp_path / "in", tmp_path / "out"
    options = ["--frame-rate", 10] * (medium == "numbered pictures")
    if medium == "clip":
        write_clip(source / "a.mp4", [texture()] * 4)
        names, more = ["a.mp4"], {"frame": 0}
    else:
        names, more = write_photos(source, 4 if options else 1), {}
    found = write_detections(tmp_path / "d.json", names, 0.04, {"face": 0.03}, **more)
    for given in (["--detections", found], []):
        streetveil("blur", source, "-o", out, *given, *options)
        assert [count_faces(out, name) for name in names] == [1] * len(names)
        assert record_of(out, names[0])["thresholds"][0] == 0.03


@pytest.mark.parametrize(
    ("thresholds", "options", "faces"),
    [({}, [], 1), ({"face": 0.5}, [], 0), ({"face": 0.5}, ["--threshold", 0.2], 1)],
)
def test_the_user_comes_before_the_file_and_the_file_before_the_model(
    tmp_path, thresholds, options, faces
):
    names, out = write_photos(tmp_path / "in"), tmp_path / "out"
    found = write_detections(tmp_path / "d.json", names, 0.3, thresholds)
    streetveil("blur", tmp_path / "in", "-o", out, "--detections", found, *options)
    assert count_faces(out, names[0]) == faces


def test_a_threshold_that_the_user_takes_back_is_not_kept_with_the_boxes(tmp_path):
    names, out = write_photos(tmp_path / "in"), tmp_path / "out"
    found = write_detections(tmp_path / "d.json", names, 0.3, {"face": 0.03})
    streetveil("blur", tmp_path / "in", "-o", out, "--detections", found, "--threshold", 0.9)
    assert count_faces(out, names[0]) == 0
    blur_files(tmp_path / "in", out, settings=Settings(threshold=None))
    assert count_faces(out, names[0]) == 1


def test_a_threshold_in_the_file_that_could_hide_nothing_is_refused(tmp_path):
    found = write_detections(tmp_path / "d.json", write_photos(tmp_path / "in"), 0.3, {"face": 7})
    done = streetveil(
        "blur", tmp_path / "in", "-o", tmp_path / "out", "--detections", found, status=1
    )
    assert "info.thresholds.face" in done.stderr
