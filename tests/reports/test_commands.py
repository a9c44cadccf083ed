"""`streetveil evaluate`."""

import json

import pytest
from evaluate.labels import SIZE, crossed, grid
from support import box, coco, encoded, put, streetveil, texture

from streetveil import (
    Criteria,
    InputError,
    Machines,
    Settings,
    blur_files,
    evaluate_files,
    read_settings,
)


def test_one_bad_cell_fails_the_launch_criteria_though_every_margin_passes(tmp_path):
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
    assert "The launch criteria are met" in streetveil("evaluate", *crossed(tmp_path, 0)).stdout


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


def test_appeals_are_refused(tmp_path):
    labels = coco(tmp_path / "l.json", {"a.jpg": SIZE}, grid(3, attributes={"source": "appeal"}))
    with pytest.raises(InputError, match="appeals"):
        evaluate_files(labels, labels)


def test_a_work_folder_is_judged_and_crops_come_only_on_request(tmp_path):
    put(tmp_path / "in/a.jpg", encoded(texture()))
    faces = [box("a.jpg", (20, 20, 30, 30), score=0.9), box("a.jpg", (200, 100, 30, 30), score=0.1)]
    labels = coco(tmp_path / "l.json", {"a.jpg": (320, 240)}, faces)
    given = {"detections": labels, "settings": read_settings(threshold=0.5)}
    blur_files(tmp_path / "in", tmp_path / "out", machines=Machines(1), **given)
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
