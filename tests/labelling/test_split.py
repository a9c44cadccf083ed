import json
from datetime import date, timedelta

import cv2
import pytest
from support import box, coco, encoded, put, streetveil, texture

from streetveil import InputError
from streetveil.files.coco import read_coco
from streetveil.labelling.attributes import assign_runs
from streetveil.labelling.split import Rules, split_labels

PARTS = ("train", "val", "test")
APPEAL = {"source": "appeal"}


def fleet(path, spell=date.isoformat, appealed=()):
    """Twenty runs of five pictures, a week apart. Every fifth is from the smaller city."""
    attributes = {
        f"{run}-{at}.jpg": {
            "run": f"run {run}",
            "city": "Gent" if run % 5 == 2 else "Lyon",
            "time": spell(date(2026, 1, 13) + timedelta(weeks=run)),
        }
        for run in range(20)
        for at in range(5)
    }
    boxes = [
        box(name, (9, 9, 30, 30), attributes=APPEAL if name in appealed else {})
        for name in attributes
    ]
    return coco(path, dict.fromkeys(attributes, (320, 240)), boxes, attributes)


def runs_in(path):
    return {int(one["attributes"]["run"][4:]) for one in json.loads(path.read_text())["images"]}


def test_runs_stay_whole_and_a_city_and_the_latest_weeks_are_held_out(tmp_path):
    labels = fleet(tmp_path / "all.json", appealed=[f"{run}-0.jpg" for run in (0, 1, 2, 3, 19)])
    assert "2 pictures" in streetveil("dataset", "split", labels, "-o", tmp_path / "split").stdout
    train, val, test = (runs_in(tmp_path / f"split/{part}.json") for part in PARTS)
    assert runs_in(tmp_path / "split/test-city.json") == {2, 7, 12, 17}
    assert runs_in(tmp_path / "split/test-period.json") == {14, 15, 16, 18, 19}
    assert (len(train), len(val), len(test), len(train | val | test)) == (9, 2, 9, 20)
    appeals = [(tmp_path / f"split/{part}.json").read_text().count('"appeal"') for part in PARTS]
    assert appeals == [3, 0, 0]
    assert "Found 0 leaks" in streetveil("dataset", "check", tmp_path / "split").stdout


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%dT08:00:00Z", "%Y/%m/%d 08:00", "%Y:%m:%d 08:00:00", "%Y%m%d", "%d %b %Y", "%s"],
)
def test_any_plain_spelling_of_the_time_gives_the_same_split(tmp_path, spelling):
    split_labels(fleet(tmp_path / "a.json", lambda day: day.strftime(spelling)), tmp_path, Rules())
    assert runs_in(tmp_path / "test-period.json") == {14, 15, 16, 18, 19}


@pytest.mark.parametrize(
    "runs",
    [
        [{"time": f"2026-03-{day}"} for day in range(11, 31)],
        [{"city": city} for city in "ABC"],
        [*[{"time": "2025-01-20"}] * 6, {"time": "2026-05-20", "source": "appeal"}],
        [*[{"city": "A"}] * 5, {"city": "B", "source": "appeal"}],
        [{"size": 100}, {}, {}, {}],
    ],
)
def test_small_and_lopsided_sets_give_three_useful_parts(tmp_path, runs):
    attributes = {
        f"{run}/{at}.jpg": own for run, own in enumerate(runs) for at in range(own.get("size", 1))
    }
    labels = coco(tmp_path / "a.json", dict.fromkeys(attributes, (9, 9)), (), attributes)
    sizes = split_labels(labels, tmp_path, Rules()).sizes
    train, val, test = (sizes[f"{part}.json"][1] for part in PARTS)
    assert train >= max(val, test) >= min(val, test) >= 1


def test_spellings_of_one_run_are_one_run(tmp_path):
    named = {"a/1.jpg": {"run": "Zürich_1"}, "a/2.jpg": {}, "b/1.jpg": {"run": "ZU\u0308RICH-1"}}
    labels = read_coco(coco(tmp_path / "a.json", dict.fromkeys(named, (9, 9)), (), named))
    assert assign_runs(labels) == ["zürich 1"] * 3


def test_what_cannot_be_split_gets_a_message(tmp_path):
    with pytest.raises(InputError, match="has the time '01/02/2026'"):
        split_labels(fleet(tmp_path / "a.json", lambda _: "01/02/2026"), tmp_path, Rules())
    with pytest.raises(InputError, match="too few to split"):
        split_labels(fleet(tmp_path / "a.json"), tmp_path, Rules(frozen_weeks=50))
    with pytest.raises(InputError, match="no attribute `run`"):
        split_labels(coco(tmp_path / "a.json", {"a.jpg": (9, 9)}), tmp_path, Rules())


def test_a_shared_run_a_near_copy_and_an_appeal_are_each_refused(tmp_path):
    pictures = {
        "a.jpg": texture(seed=1),
        "b.jpg": texture(seed=2),
        "copy.jpg": cv2.resize(texture(seed=1), (240, 180)) // 2 + 40,
    }
    for name, pixels in pictures.items():
        put(tmp_path / name, encoded(pixels))

    def labels(name, run, attributes=None):
        boxes = [box(name, (9, 9, 30, 30), attributes=attributes or {})]
        size = pictures[name].shape[1::-1]
        return coco(tmp_path / f"{name}.{run}.json", {name: size}, boxes, {name: {"run": run}})

    def leaks(held_out, status=1):
        arguments = ("dataset", "check", train, held_out, "--images", tmp_path)
        return streetveil(*arguments, status=status).stderr

    train, shared, appealed = (
        labels("a.jpg", "x"),
        labels("b.jpg", "X"),
        labels("b.jpg", "z", APPEAL),
    )
    assert not leaks(labels("b.jpg", "y"), 0)
    assert "share the capture run 'x'" in leaks(shared)
    assert "near copies: a.jpg and copy.jpg" in leaks(labels("copy.jpg", "y"))
    assert "appeal" in leaks(appealed)
    assert "appeal" in streetveil("evaluate", appealed, appealed, status=1).stderr
    refused = streetveil("train", train, "--val", shared, "-o", tmp_path / "model", status=1)
    assert "share the capture run" in refused.stderr
