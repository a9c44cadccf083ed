"""Today's code on a delivery that the release made. Only public interfaces are used."""

import csv
import json
import shutil

import av
import imagecodecs
import numpy as np
import pytest
from release.survey import FROZEN, Survey
from support import detail_left, files_in, pixels_of, record_of, streetveil
from web.listeners import hide, key_of, save

from streetveil import detect_array, read_settings
from streetveil.files.storage import parse_location
from streetveil.workspace.folder import WorkFolder

RUN = ("run/a.jpg", "run/b.jpg", "run/c.jpg")
NAMES = ("12-bit.png", "clip.mp4", "panorama.jpg", *RUN, "yard.jpg")
MIRROR, BONNET, HOUSE = (10, 10, 30, 30), (0, 208, 320, 32), (254, 86, 32, 59)
# By file and frame: what people hid, and what they left or made sharp.
HIDDEN = {
    ("yard.jpg", 0): [(30, 160, 40, 32), (100, 160, 32, 32), (170, 160, 32, 32)],
    ("panorama.jpg", 0): [(496, 100, 40, 40)],
    ("12-bit.png", 0): [(8, 16, 32, 32)],
    ("clip.mp4", 2): [(20, 80, 32, 32)],
    ("clip.mp4", 4): [(40, 80, 32, 32), (140, 70, 32, 32)],
    **{(name, 0): [MIRROR, BONNET, HOUSE] for name in RUN},
}
SHARP = {
    ("yard.jpg", 0): [(140, 40, 24, 24), (240, 40, 24, 24), (240, 160, 32, 32)],
    ("panorama.jpg", 0): [(300, 116, 24, 24)],
    ("clip.mp4", 7): [(60, 80, 32, 32), (140, 70, 32, 32)],
}
# What the model of squares hid. The one in `b.jpg` is known only from its neighbours.
FOUND = {
    ("yard.jpg", 0): [(40, 40, 24, 24)],
    ("panorama.jpg", 0): [(100, 116, 24, 24)],
    ("clip.mp4", 4): [(36, 20, 24, 24)],
    **{(name, 0): [(184 - 32 * at, 108, 24, 24)] for at, name in enumerate(RUN)},
}
APPEALS = {
    "My window": ("hide", "open", "yard.jpg"),
    "My face": ("hide", "confirmed", "yard.jpg"),
    "A prank": ("hide", "rejected", "yard.jpg"),
    "My dog": ("hide", "open", "clip.mp4"),
    "My shop sign": ("blur", "confirmed", "yard.jpg"),
    "My house": ("standing", "confirmed", ""),
    "My van": ("standing", "open", ""),
}


@pytest.fixture
def survey(tmp_path):
    return Survey.copied(tmp_path)


def picture(path, frame):
    if path.suffix == ".mp4":
        with av.open(path) as clip:
            return [one.to_ndarray(format="rgb24") for one in clip.decode(video=0)][frame]
    return imagecodecs.png_decode(path.read_bytes()) if path.suffix == ".png" else pixels_of(path)


def detail(survey, places):
    """How much is left of each of some places."""
    return {
        (name, frame, xywh): detail_left(
            picture(survey.originals / name, frame), picture(survey.out / name, frame), xywh
        )
        for (name, frame), boxes in places.items()
        for xywh in boxes
    }


def assert_hidden(survey, places):
    assert {place: left for place, left in detail(survey, places).items() if left > 0.3} == {}


def assert_sharp(survey, places):
    assert {place: left for place, left in detail(survey, places).items() if left < 0.7} == {}


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_store_is_as_released(survey):
    """Every edit, log entry and appeal. Fields may have been added."""
    streetveil("export", survey.work, "-o", survey.root / "today")
    folders = (FROZEN / "export", survey.root / "today")
    released, today = (json.loads((one / "edits.json").read_text())["edits"] for one in folders)
    # Today's export also has the edits file's edits, and those of standing requests.
    today = [{key: edit[key] for key in edit.keys() - {"originals"}} for edit in today]
    assert (len(released), [edit for edit in released if edit not in today]) == (9, [])
    pairs = [[rows_of(one / name) for one in folders] for name in ("log.csv", "appeals.csv")]
    assert [len(old) for old, _ in pairs] == [10, 7]
    for old, new in pairs:
        assert [
            {key: now.get(key) for key in was} for was, now in zip(old, new, strict=True)
        ] == old


def test_the_untouched_delivery_verifies_and_a_sharp_file_in_it_does_not(survey):
    assert "7 redacted files checked" in survey.verify()
    shutil.copy(survey.originals / "12-bit.png", survey.out)
    survey.verify(status=1)


def test_the_config_and_the_model_mean_what_they_did():
    settings = read_settings(FROZEN / "config.toml")
    assert (settings.dilation, settings.style, settings.area_budget) == (0.25, "mosaic", 0.2)
    assert (settings.thresholds.face, settings.thresholds.plate) == (0.5, 0.45)
    assert (settings.association.window_frames, settings.video.quality) == (2, 20)
    assert (settings.poses.position_error_m, settings.poses.angle_error_deg) == (0.01, 0.1)
    found = detect_array(pixels_of(FROZEN / "originals/yard.jpg"), model=FROZEN / "model")
    order = np.argsort(found.xyxy[:, 0])
    assert found.kind[order].tolist() == [0, 0, 1]
    squares = np.array([(x, 40, x + 24, 64) for x in (40, 140, 240)])
    assert found.xyxy[order] == pytest.approx(squares, abs=2)


def test_every_record_is_read(survey):
    with survey.review() as (_, http):
        rows = {one["name"]: one for one in http.get("/api/queue?state=all").json()["rows"]}
        assert sorted(rows) == sorted(NAMES)
        assert {name: one["reviewer"] for name, one in rows.items() if one["reviewer"]} == {
            "yard.jpg": "first"
        }
        for name in NAMES:
            record, route = record_of(FROZEN / "blurred", name), f"/api/files/{key_of(name)}"
            sheet = http.get(route).json()
            for key in ("size_wh", "wraps", "frames"):
                assert sheet[key] == record[key]
            assert rows[name]["blurred_share"] == record["blurred_share"]
            for side in ("original", "published"):
                assert http.get(f"/api/squares/{key_of(name)}/{side}/0/0/0/0").status_code == 200

        def marks(name, frame=0):
            listed = http.get(f"/api/files/{key_of(name)}/marks/{frame}").json()
            return {(one["kind"], one["label"], *one["bbox"], one["spared"]) for one in listed}

        assert marks("yard.jpg") >= {
            ("detected", "face", 37, 37, 30, 30, False),
            ("detected", "face", 137, 37, 30, 30, True),
            ("detected", "plate", 237, 37, 30, 30, True),
            ("appeal", "appeal", 100, 160, 32, 32, False),
        }
        assert marks("run/b.jpg") >= {
            ("reprojected", "face", 141, 102, 45, 36, False),
            ("manual", "mirror", *MIRROR, False),
            ("appeal", "standing request", 253, 86, 35, 59, False),
        }
        assert ("manual", "seam", 496, 100, 40, 40, False) in marks("panorama.jpg")
        assert ("detected", "face", 31, 15, 34, 34, False) in marks("clip.mp4", 4)
        (track,) = http.get(f"/api/files/{key_of('clip.mp4')}/tracks").json()
        assert track["spans"] == [[0, 7, True]]
    assert files_in(survey.out) == files_in(FROZEN / "blurred")


def test_every_edit_and_appeal_is_read(survey):
    assert_store_is_as_released(survey)
    with survey.review() as (_, review), survey.appeals() as (_, public):
        sets = review.get(f"/api/files/{key_of('run/c.jpg')}").json()["sets"]
        assert sets["run"] == {"revision": 1, "edits": [hide(list(BONNET), label="bonnet")]}
        listed = review.get("/api/appeals").json()
        assert {
            one["message"]: (one["kind"], one["status"], one["name"]) for one in listed
        } == APPEALS
        for row in rows_of(FROZEN / "export/appeals.csv"):
            ticket = public.get(f"/api/tickets/{row['ticket']}").json()
            assert (ticket["kind"], ticket["status"]) == APPEALS[row["message"]][:2]


def test_the_audit_gives_the_same_figures(survey):
    streetveil("audit", "report", survey.work, "--json", survey.root / "audit.json", status=1)
    report = json.loads((survey.root / "audit.json").read_text())
    assert (report["tiles"], report["labelled_tiles"], report["labelling_recall"]) == (14, 14, 1)
    # The detector alone missed the dull square, and the one in the 12-bit picture.
    assert (report["exposed"]["objects"], report["exposed"]["events"]) == (17, 2)
    assert report["exposed"]["rate"] == pytest.approx(2 / 17)
    with survey.review() as (_, http):
        (round_,) = http.get("/api/rounds").json()
    assert (round_["purpose"], round_["jobs"], round_["done"]) == ("audit", 15, 15)


def test_reviewing_goes_on_without_a_rerun(survey):
    (window,) = (
        one for one in rows_of(FROZEN / "export/appeals.csv") if "window" in one["message"]
    )
    with survey.review() as (_, http):
        for name in ("12-bit.png", "run/b.jpg"):
            assert save(http, name, hide([60, 20, 24, 24])).json()["warning"] is None
        ruling = {"was": "open", "status": "rejected"}
        assert http.put(f"/api/appeals/{window['ticket']}", json=ruling).status_code == 200
    assert_hidden(survey, {(name, 0): [(60, 20, 24, 24)] for name in ("12-bit.png", "run/b.jpg")})
    assert_hidden(
        survey, {place: boxes for place, boxes in HIDDEN.items() if "yard.jpg" not in place}
    )
    assert_hidden(survey, FOUND)
    assert_sharp(survey, {("yard.jpg", 0): [(100, 160, 32, 32)]})
    survey.verify()


@pytest.mark.parametrize("own_model", [True, False])
def test_a_rerun_keeps_every_decision(survey, own_model):
    # Without its outputs, the job cannot pass by leaving them as they are.
    shutil.rmtree(survey.out)
    survey.blur(*(("--model", "model") if own_model else ()))
    assert_hidden(survey, HIDDEN)
    if own_model:
        assert_hidden(survey, FOUND)
        assert_sharp(survey, SHARP)
        assert len(record_of(survey.out, "yard.jpg")["spared"]) == 2
    for name in set(NAMES) - {"clip.mp4"}:
        was, now = (
            sorted((one["label"], one["rect"]) for one in regions if one["reason"] == "manual")
            for regions in (
                record_of(out, name)["regions"] for out in (FROZEN / "blurred", survey.out)
            )
        )
        assert was == now != []
    assert_store_is_as_released(survey)
    survey.verify()


def test_a_rerun_in_place_hides_what_the_release_missed_in_a_12_bit_picture(survey):
    square = {("12-bit.png", 0): [(60, 20, 24, 24)]}
    assert_sharp(survey, square)
    survey.blur("--model", "model")
    for places in (square, HIDDEN, FOUND):
        assert_hidden(survey, places)
    assert_sharp(survey, SHARP)
    assert picture(survey.out / "12-bit.png", 0).max() < 2**12
    survey.verify()


def test_the_hides_of_the_release_survive_the_loss_of_its_store(tmp_path):
    survey = Survey.copied(tmp_path)

    def manual_rects():
        work = WorkFolder(parse_location(survey.work))
        return {
            (record.name, number, region.rect)
            for record in work.records
            for number, frame in enumerate(work.records.regions(record))
            for region in frame.regions
            if region.reason == "manual"
        }

    before = manual_rects()
    (survey.work / "review.sqlite").unlink()
    survey.blur("--style", "solid")
    assert len(before) > 5
    assert before <= manual_rects()
