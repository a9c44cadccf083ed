import csv
import json
from contextlib import nullcontext
from itertools import product

import numpy as np
import pytest
from support import box, coco, encoded, put, streetveil, texture

from streetveil import (
    Criteria,
    InputError,
    Kind,
    Machines,
    Settings,
    blur_files,
    calibrate_files,
    compare_files,
    demo,
    evaluate_files,
    read_settings,
)

SIZE = (3000, 1000)
MARKUP = "<script>alert(1)</script>$x_{$"


def grid(count, name="a.jpg", width=20, **more):
    return [
        box(name, (30 * (at % 100), 30 * (at // 100), width, 20), **more) for at in range(count)
    ]


def crossed(folder, missed):
    """Four cells: one of 300 faces, in which some are missed, and three of 3,000."""
    cells = {
        f"{light} {tone}.jpg": {"lighting": light, "skin_tone": tone}
        for light, tone in product(("dim", "day"), (MARKUP, "light"))
    }
    labels = [one for at, name in enumerate(cells) for one in grid(3000 if at else 300, name)]
    sizes = dict.fromkeys(cells, SIZE)
    return coco(folder / "l.json", sizes, labels, cells), coco(
        folder / "d.json", sizes, [one | {"score": 0.9} for one in labels[missed:]]
    )


def test_the_gate_is_the_worst_cell_though_every_margin_passes(tmp_path):
    done = streetveil(
        "evaluate",
        *crossed(tmp_path, 24),
        "--json",
        tmp_path / "r.json",
        "--html",
        tmp_path / "r.html",
        status=1,
    )
    report, page = json.loads((tmp_path / "r.json").read_text()), (tmp_path / "r.html").read_text()
    assert "face, 16-32 px, lighting dim, skin_tone <script>" in done.stderr
    assert "too many misses" in done.stderr
    assert {one["status"] for one in report["margins"]} == {"passes", "unmeasured"}
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "personal data" not in page
    assert "Gate passed" in streetveil("evaluate", *crossed(tmp_path, 0)).stdout


def test_too_few_labels_and_empty_cells(tmp_path):
    few = coco(tmp_path / "few.json", {"a.jpg": SIZE}, grid(50))
    assert "too few labels to judge" in evaluate_files(few, few).failures[0]
    assert "needs 149 more" in evaluate_files(few, few).failures[0]
    enough = coco(tmp_path / "enough.json", {"a.jpg": SIZE}, grid(199))
    assert evaluate_files(enough, enough).ok
    assert (
        len(evaluate_files(enough, enough, criteria=Criteria(require_all_cells=True)).failures) == 3
    )


def test_the_seam_ignore_regions_and_the_size_floor(tmp_path):
    labels = [
        box("p", (1990, 400, 40, 40)),
        box("p", (500, 500, 200, 200), iscrowd=1),
        box("p", (900, 100, 6, 8)),
    ]
    found = [
        box("p", bbox, score=0.9)
        for bbox in [(0, 400, 30, 40), (520, 520, 20, 20), (900, 100, 6, 8), (1500, 100, 20, 20)]
    ]
    (face,) = evaluate_files(
        coco(tmp_path / "l.json", {"p": (2000, 1000)}, labels),
        coco(tmp_path / "d.json", {"p": (2000, 1000)}, found),
    ).classes
    assert (face.missed.objects, face.recall, face.precision) == (1, 1, 0.5)


def test_sampling_probabilities_and_traffic_weights(tmp_path):
    sizes, cells = (
        {"a.jpg": SIZE, "b.jpg": SIZE},
        {"a.jpg": {"lighting": "Day", "sampling_probability": 0.1}, "b.jpg": {"lighting": "night"}},
    )
    labels = coco(tmp_path / "l.json", sizes, grid(100) + grid(100, "b.jpg"), cells)
    found = coco(tmp_path / "d.json", sizes, grid(100) + grid(78, "b.jpg"))
    traffic = put(
        tmp_path / "t.csv", "Our traffic\nLighting;Weight\nday;0,7\nNIGHT;0,1\ndusk;0,2\n"
    )
    result = evaluate_files(labels, found, criteria=Criteria(traffic=traffic))
    assert result.missed.rate == pytest.approx(22 / 1100)
    assert (
        result.traffic.weighted,
        result.traffic.plain,
        result.traffic.unmeasured,
    ) == pytest.approx((0.22 / 8, 0.11, 0.2))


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


def test_appeals_are_refused(tmp_path):
    labels = coco(tmp_path / "l.json", {"a.jpg": SIZE}, grid(3, attributes={"source": "appeal"}))
    with pytest.raises(InputError, match="appeals"):
        evaluate_files(labels, labels)


def test_a_work_folder_is_judged_and_crops_come_only_on_request(tmp_path):
    put(tmp_path / "in/a.jpg", encoded(texture()))
    faces = [box("a.jpg", (20, 20, 30, 30), score=0.9), box("a.jpg", (200, 100, 30, 30), score=0.1)]
    labels = coco(tmp_path / "l.json", {"a.jpg": (320, 240)}, faces)
    blur_files(tmp_path / "in", tmp_path / "out", detections=labels, machines=Machines(1))
    assert [one.missed.events for one in evaluate_files(labels, tmp_path / "out.work").stages] == [
        1,
        1,
    ]
    assert (
        evaluate_files(
            labels, tmp_path / "out.work", settings=Settings(threshold=0.05)
        ).missed.events
        == 0
    )
    done = streetveil(
        "evaluate",
        labels,
        tmp_path / "out.work",
        "--html",
        tmp_path / "r.html",
        "--crops",
        tmp_path / "in",
        status=1,
    )
    assert "holds personal data" in done.stderr
    assert (tmp_path / "r.html").read_text().count("data:image/jpeg") == 1


def test_exposure_in_video_before_and_after_tracking(tmp_path):
    sizes = {"a.mp4": (640, 480)}
    labels = [
        box(
            "a.mp4",
            (100 * track + frame, 50, 30, 30),
            frame=frame,
            track_id=track,
            attributes={"scenario": scenario},
        )
        for track, scenario in enumerate(["day", "day", "night"])
        for frame in range(30)
    ]
    found = [
        one | {"score": 0.9}
        for one in labels
        if one["track_id"] == 0 or (one["track_id"] == 1 and not 10 <= one["frame"] < 14)
    ]
    files = coco(tmp_path / "l.json", sizes, labels), coco(tmp_path / "d.json", sizes, found)
    result = evaluate_files(
        *files, criteria=Criteria(fps=25, max_exposure_s=0.2, limit_per_1000=999)
    )
    (every, day, _), (_, tracked_day, _) = (stage.exposure for stage in result.stages)
    assert (every.never_covered, every.covered_throughout, every.exposed_s) == pytest.approx(
        (1, 1 / 3, 34 / 25)
    )
    assert (
        day.longest_run_frames,
        day.longest_run_s,
        tracked_day.longest_run_frames,
    ) == pytest.approx((4, 0.16, 0))
    assert result.failures == [
        "scenario night: an object shows for 1.20 s at a stretch, against a limit of 0.2 s."
    ]


def street_candidates(folder):
    rng, sizes = np.random.default_rng(0), {f"{at}.jpg": SIZE for at in range(20)}
    labels = [
        box(name, (100 * at, 500, 30, 30), ("face", "plate")[at % 2])
        for name in sizes
        for at in range(6)
    ]
    false = [
        box(
            name,
            (*rng.uniform(0, 900, 2) + (1000, 0), 30, 30),
            ("face", "plate")[at % 2],
            score=0.02 * 2 ** rng.uniform(0, 4),
        )
        for name in sizes
        for at in range(40)
    ]
    return coco(folder / "l.json", sizes, labels), coco(
        folder / "d.json", sizes, [one | {"score": rng.uniform(0.03, 1)} for one in labels] + false
    )


def test_calibration_spends_its_budget_and_writes_a_config_that_keeps_it(tmp_path):
    labels, found = street_candidates(tmp_path)
    config = put(tmp_path / "mine.toml", 'style = "solid"\n[costs]\ncomplaint_cost = 2000\n')
    done = streetveil(
        "calibrate",
        labels,
        found,
        "--config",
        config,
        "-o",
        tmp_path / "c.toml",
        "--html",
        tmp_path / "r.html",
    )
    assert "A miss costs $16.12" in done.stdout
    assert "The area budget binds" in done.stdout
    settings = read_settings(tmp_path / "c.toml")
    result = evaluate_files(labels, found, settings=settings)
    assert settings.style == "solid"
    assert 0.0048 < result.blurred_share <= 0.005
    for face, plate in product(np.geomspace(0.1, 0.4, 5), repeat=2):
        other = evaluate_files(
            labels, found, settings=Settings(thresholds={"face": face, "plate": plate})
        )
        assert other.blurred_share > 0.005 or other.exposed.events >= result.exposed.events


def test_calibration_without_labels_and_with_room_to_spare(tmp_path):
    labels, found = street_candidates(tmp_path)
    blind = calibrate_files(None, found)
    assert (blind.chosen.recall, blind.least_cost) == (None, None)
    assert 0.0049 < blind.chosen.blurred_share <= 0.005
    assert "recall is unknown" in blind.notes[0]
    assert (
        calibrate_files(labels, found, settings=Settings(area_budget=0.5)).binding
        == "candidate floor"
    )


def test_a_comparison_from_verdicts_brackets_the_one_from_labels(tmp_path):
    name, objects = "=cmd|a.jpg", grid(1000, "=cmd|a.jpg")
    false = [box(name, (30 * at, 900, 20, 20)) for at in range(60)]
    labels, old, new = (
        coco(tmp_path / f"{file}.json", {name: SIZE}, boxes)
        for file, boxes in (("l", objects), ("old", objects[:850]), ("new", objects[30:] + false))
    )
    exact = compare_files(old, new, labels=labels).changes[0]
    assert exact.per_1000 == pytest.approx(-120)

    sample = tmp_path / "sample.csv"
    streetveil("compare", old, new, "--sample", sample, "--sample-size", "90")
    rows = list(csv.DictReader(sample.read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[0]["file"]) == (90, "'" + name)
    put(
        sample,
        "ID;X0;Y0;Verdict\n"
        + "".join(
            f"{row['id']};{row['x0']};{row['y0']};{'No' if row['y0'] == '900' else 'Real'}\n"
            for row in rows
        ),
    )
    done = streetveil(
        "compare",
        old,
        new,
        "--verdicts",
        sample,
        "--json",
        tmp_path / "r.json",
        "--html",
        tmp_path / "r.html",
    )
    estimate = json.loads((tmp_path / "r.json").read_text())["changes"][0]
    assert estimate["low"] < -120 < estimate["high"] < 0
    assert "The candidate misses fewer" in done.stdout


def test_a_model_agrees_with_itself(tmp_path):
    demo.write_demo(tmp_path)
    result = compare_files(
        "shipped", "shipped", images=tmp_path, only=Kind.FACE, machines=Machines(1)
    )
    assert (result.agreed, result.disagreements) == (1, [])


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
