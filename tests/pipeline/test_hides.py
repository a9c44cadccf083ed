"""A place that a person hid stays hidden, through the installed command and real servers."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import cv2
import pytest
from media.clips import write_clip
from PIL import Image
from pipeline.mapper import Mapper
from support import box, coco, encoded, files_in, put, streetveil, texture
from web.listeners import FACE, PLAIN, hide, key_of, listener, save

from streetveil import Machines, blur_files
from streetveil.pipeline.edit_files import read_edits

BONNET = (0, 200, 320, 40)
SIZE = (320, 240)


@pytest.fixture
def mapper(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.shoot("in/a.jpg", "in/b.jpg")
    blur_files(
        tmp_path / "in", tmp_path / "out", detections=mapper.listed("in"), machines=Machines(1)
    )
    return mapper


def test_a_runs_hide_survives_renaming_its_folder_and_reaches_new_files(mapper):
    with mapper.review() as (_, http):
        assert save(http, "a.jpg", hide(BONNET), scope="run").is_success
    (mapper.root / "in").rename(mapper.root / "archive")
    mapper.shoot("archive/c.jpg")
    mapper.blur("archive")
    assert all(mapper.is_hidden(f"archive/{name}.jpg", f"out/{name}.jpg", BONNET) for name in "abc")
    mapper.verify("archive", "out")

    # Moved into a sub-folder, every file has a new name too.
    (mapper.root / "all").mkdir()
    (mapper.root / "archive").rename(mapper.root / "all/monday")
    mapper.shoot("all/monday/d.jpg")
    assert "a.jpg, b.jpg, c.jpg. 3 removed" in mapper.blur("all", "--prune")
    assert all(
        mapper.is_hidden(f"all/monday/{n}.jpg", f"out/monday/{n}.jpg", BONNET) for n in "abcd"
    )
    mapper.verify("all", "out")
    with mapper.review() as (_, http):
        assert save(http, "monday/d.jpg", scope="run").is_success
    assert not mapper.is_hidden("all/monday/d.jpg", "out/monday/d.jpg", BONNET)


def test_a_save_with_moved_originals_keeps_the_runs_hide(mapper):
    with mapper.review() as (_, http):
        save(http, "a.jpg", hide(BONNET), scope="run")
    moved = (mapper.root / "in").rename(mapper.root / "archive")
    with listener("review", mapper.root / "out", "--originals", moved) as (_, http):
        assert save(http, "a.jpg", hide(PLAIN)).json()["warning"] is None
    assert mapper.is_hidden("archive/a.jpg", "out/a.jpg", BONNET)


def test_a_keep_zone_stays_with_its_day(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.shoot("day1/DCIM/a.jpg", "day2/DCIM/b.jpg")
    mapper.blur("day1/DCIM")
    with mapper.review() as (_, http):
        save(http, "a.jpg", {"action": "keep", "bbox": (0, 0, 150, 150)}, scope="run")
    mapper.blur("day2/DCIM")
    mapper.shoot("day1/DCIM/later.jpg")
    mapper.blur("day1/DCIM")
    assert not mapper.is_hidden("day1/DCIM/a.jpg", "out/a.jpg", FACE)
    assert mapper.is_hidden("day2/DCIM/b.jpg", "out/b.jpg", FACE)
    assert mapper.is_hidden("day1/DCIM/later.jpg", "out/later.jpg", FACE)
    with mapper.review() as (_, http):
        assert http.get(f"/api/files/{key_of('b.jpg')}").json()["run"] == "DCIM (2)"


def test_an_appeal_survives_a_lost_store_and_a_failure_until_it_is_forgotten(mapper):
    mapper.appeal()
    (mapper.root / "out.work/review.sqlite").unlink()
    original = (mapper.root / "in/a.jpg").read_bytes()
    put(mapper.root / "in/a.jpg", original[:2000])
    mapper.blur(status=1)
    put(mapper.root / "in/a.jpg", original)
    mapper.blur("in", "--style", "solid")
    assert mapper.is_hidden("in/a.jpg", "out/a.jpg", PLAIN)
    mapper.verify()
    mapper.blur("in", "--forget-hides")
    assert not mapper.is_hidden("in/a.jpg", "out/a.jpg", PLAIN)


def test_another_work_folder_does_not_overwrite_an_output(mapper):
    mapper.appeal()
    before = files_in(mapper.root / "out")
    message = mapper.blur("in", "--work", "elsewhere/work", status=1)
    assert "Give the --work that wrote it" in message
    assert files_in(mapper.root / "out") == before
    mapper.blur("in", "--work", "elsewhere/work", "--overwrite")
    assert files_in(mapper.root / "out") != before


def test_a_hide_grows_with_its_original_and_a_crop_is_withheld(mapper):
    mapper.appeal()
    with mapper.review() as (_, http):
        http.put(f"/api/files/{key_of('a.jpg')}", json={"sets": {}, "reviewed": True})
        assert http.get("/api/queue").json()["reviewed"] == 1
    larger = texture(640, 480, seed=9)
    put(mapper.root / "in/a.jpg", encoded(larger))
    for _ in range(2):
        mapper.blur()
        assert mapper.is_hidden("in/a.jpg", "out/a.jpg", [2 * value for value in PLAIN])
    with mapper.review() as (_, http):
        assert http.get("/api/queue").json()["reviewed"] == 0
    put(mapper.root / "in/a.jpg", encoded(cv2.resize(larger[:300], (640, 300))))
    for _ in range(2):
        assert "another shape" in mapper.blur(status=1)
        assert not (mapper.root / "out/a.jpg").exists()


def test_a_standing_request_is_hidden_or_withheld_in_every_later_job(tmp_path):
    mapper, house = Mapper(tmp_path), (150, 60, 20, 60)
    mapper.shoot("in/a.jpg", "in/b.jpg")
    rows = "file,time_s,east_m,north_m,up_m,heading_deg,focal_px\n"
    rows += "in/a.jpg,0,0,0,0,0,300\nin/b.jpg,1,0,2,0,0,300"
    poses = ("--poses", put(tmp_path / "poses.csv", rows))
    mapper.blur("in", *poses)
    with listener("appeals", tmp_path / "out") as (_, http):
        place = {"east_m": 0, "north_m": 40, "radius_m": 3}
        ticket = http.post("/api/standing-requests", json={"place": place}).json()["ticket"]
    with mapper.review() as (_, http):
        http.put(f"/api/appeals/{ticket}", json={"was": "open", "status": "confirmed"})
    assert "a standing request is newer" in mapper.verify(status=1)
    assert "Give --poses" in mapper.blur(status=1)
    assert files_in(tmp_path / "out") == {}
    for more in (poses, ()):
        mapper.blur("in", *more)
        assert mapper.is_hidden("in/a.jpg", "out/a.jpg", house)
    mapper.verify()

    assert "Give --poses" in mapper.blur(out="second", status=1)
    mapper.blur("in", *poses, out="second")
    assert mapper.is_hidden("in/a.jpg", "second/a.jpg", house)

    streetveil("export", "out", "-o", "exported", cwd=tmp_path)
    mapper.shoot("next/a.jpg")
    put(tmp_path / "poses.csv", rows.replace("in/", "next/"))
    mapper.blur("next", *poses, "--edits", "exported/edits.json", out="far/out")
    assert mapper.is_hidden("next/a.jpg", "far/out/a.jpg", house)

    with mapper.review() as (_, http):
        http.put(f"/api/appeals/{ticket}", json={"was": "confirmed", "status": "rejected"})
    mapper.blur()
    assert not mapper.is_hidden("in/a.jpg", "out/a.jpg", house)


def test_exported_edits_follow_content_and_not_names(mapper):
    mapper.appeal()
    streetveil("export", "out", "-o", "exported", cwd=mapper.root)
    mapper.shoot("other/a.jpg")
    shutil.copy(mapper.root / "in/a.jpg", mapper.root / "other/copy.jpg")
    mapper.blur("other", "--edits", "exported/edits.json", out="far/out")
    assert mapper.is_hidden("other/copy.jpg", "far/out/copy.jpg", PLAIN)
    assert not mapper.is_hidden("other/a.jpg", "far/out/a.jpg", PLAIN)


def test_a_save_counts_the_files_that_are_pending_and_verify_fails_them(mapper):
    # A file that is out of the folder cannot be repainted, as if the server had been stopped.
    aside = (mapper.root / "out/b.jpg").rename(mapper.root / "b.jpg")
    with mapper.review() as (_, http):
        assert save(http, "a.jpg", hide(BONNET), scope="run").json()["pending"] == 1
    aside.rename(mapper.root / "out/b.jpg")
    message = mapper.verify(status=1)
    assert "pending: b.jpg" in message
    assert "a.jpg" not in message


def test_an_appeal_reaches_every_output_of_a_work_folder(mapper):
    mapper.blur("in/", "--work", "out.work", "--style", "solid", out="solid")
    mapper.blur("in/", "--work", "out.work", out="second")
    mapper.shoot("more/c.jpg")
    mapper.blur("more", "--work", "out.work", out="third")
    mapper.appeal()
    assert all(mapper.is_hidden("in/a.jpg", f"{out}/a.jpg", PLAIN) for out in ("out", "second"))
    assert not (mapper.root / "solid/a.jpg").exists()


def test_an_appeal_on_an_output_that_has_moved_is_no_success(mapper):
    (mapper.root / "out").rename(mapper.root / "public")
    mapper.appeal(status=503)
    assert "--published" in (mapper.root / "out.work/streetveil.log").read_text()


def taken_at(time):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = f"2026:05:01 {time}"
    return {"exif": exif}


def test_a_second_card_with_the_same_names_is_refused_but_an_edit_is_an_update(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.shoot("card/a.jpg", **taken_at("10:00:00"))
    mapper.blur("card")
    first = files_in(tmp_path / "out")
    mapper.shoot("other/a.jpg")
    mapper.shoot("card/a.jpg", **taken_at("15:00:00"))
    for folder in ("other", "card"):
        message = mapper.blur(folder, status=1)
        assert "out/a.jpg is another picture of the same name" in message
        assert "--overwrite" in message
        assert files_in(tmp_path / "out") == first
    mapper.shoot("card/a.jpg", **taken_at("10:00:00"))
    mapper.blur("card")
    assert files_in(tmp_path / "out") != first


def test_the_output_of_a_deleted_input_is_named_and_can_be_pruned(mapper):
    (mapper.root / "in/b.jpg").unlink()
    assert "originals are gone: b.jpg. Remove them with --prune" in mapper.blur()
    assert "stranger: b.jpg" in mapper.verify(status=1)
    mapper.blur("in", "--prune")
    assert list(files_in(mapper.root / "out")) == ["a.jpg"]


def test_a_second_job_on_one_output_is_refused_whatever_its_work_folder(mapper):
    messages = []

    def start_another(*_):
        messages.append(mapper.blur("in", "--work", "other.work", "--overwrite", status=2))

    listed = mapper.listed("in")
    blur_files(
        mapper.root / "in/a.jpg", mapper.root / "out", detections=listed, progress=start_another
    )
    assert "another job is writing to it" in messages[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": (400, 0, 20, 20)}, "lies off the picture, which is 320 x 240"),
        ({"file": "typo.jpg"}, "is for no input"),
        ({"sha256": "0" * 64}, "made on another original"),
    ],
)
def test_an_edit_that_would_have_no_effect_is_an_error(mapper, change, cause):
    edits = mapper.edits(hide(PLAIN, file="a.jpg") | change)
    message = mapper.blur("in", "--edits", edits, status=1)
    assert cause in message
    assert '"action": "hide"' in message


def test_an_edit_past_the_end_of_a_clip_is_an_error(tmp_path):
    write_clip(tmp_path / "in/a.mp4", [texture()] * 3)
    edit = {"action": "hide", "file": "a.mp4", "keyframes": [{"frame": 3, "bbox": PLAIN}]}
    listed = coco(tmp_path / "found.json", {"a.mp4": SIZE})
    arguments = ("--detections", listed, "--edits", Mapper(tmp_path).edits(edit))
    done = streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", *arguments, status=1)
    assert "starts after the last frame, 2" in done.stderr


def test_an_edits_file_hides_until_a_person_takes_the_edit_out_of_it(mapper):
    checksum = hashlib.sha256((mapper.root / "in/a.jpg").read_bytes()).hexdigest()
    edits = mapper.edits(hide(PLAIN, file="a.jpg", sha256=checksum.upper()))
    for more in (("--edits", edits), ()):
        mapper.blur("in", *more)
        assert mapper.is_hidden("in/a.jpg", "out/a.jpg", PLAIN)
    mapper.blur("in", "--edits", mapper.edits())
    assert not mapper.is_hidden("in/a.jpg", "out/a.jpg", PLAIN)


def test_the_editor_refuses_an_edit_off_the_picture(mapper):
    with mapper.review() as (_, http):
        assert "lies off the picture" in save(http, "a.jpg", hide((400, 0, 9, 9))).json()["detail"]


def test_detections_that_would_hide_nothing_are_an_error(tmp_path):
    Mapper(tmp_path).shoot("in/a.jpg")
    shares = coco(tmp_path / "shares.json", {"a.jpg": SIZE}, [box("a.jpg", (0.6, 0.7, 0.5, 0.4))])
    document = json.loads(
        coco(tmp_path / "n.json", {"a.jpg": SIZE}, [box("a.jpg", FACE)]).read_text()
    )
    document["categories"].append({"id": 99, "name": "Gesicht"})
    document["annotations"][0]["category_id"] = 99
    names = put(tmp_path / "names.json", json.dumps(document))
    for listed, cause in ((shares, "shares of the picture"), (names, "its classes are Gesicht")):
        arguments = (tmp_path / "in", "-o", tmp_path / "out", "--detections", listed)
        assert cause in streetveil("blur", *arguments, status=1).stderr


def test_a_miss_that_an_audit_labels_is_hidden_at_once_and_still_counts(mapper):
    labels = [{"label": "face", "bbox": bbox} for bbox in (FACE, PLAIN)]
    with mapper.review() as (_, http):
        number = http.post("/api/rounds", json={"purpose": "audit", "tiles": 9}).json()["round"]
        while job := http.get(f"/api/rounds/{number}/next").json()["job"]:
            body = {"blind": job["blind"], "labels": labels}
            assert http.put(f"/api/tiles/{job['id']}", json=body).is_success
            assert mapper.is_hidden(f"in/{job['name']}", f"out/{job['name']}", PLAIN)
        assert len(http.get(f"/api/files/{key_of('a.jpg')}").json()["sets"]["file"]["edits"]) == 1
    streetveil("audit", "report", "out", "--json", "audit.json", cwd=mapper.root, status=1)
    exposed = json.loads((mapper.root / "audit.json").read_text())["exposed"]
    assert (exposed["objects"], exposed["events"]) == (4, 2)


def test_a_folder_may_have_the_name_of_a_files_record(mapper):
    mapper.shoot("in/a.jpg.json/c.jpg", "in/a.jpg.json%/c.jpg")
    mapper.blur()
    mapper.verify()
    assert len(files_in(mapper.root / "out")) == 4


def test_the_store_is_backed_up_and_restored_under_a_running_server(mapper):
    def store(*arguments, status=0):
        return streetveil("store", *arguments, cwd=mapper.root, status=status).stderr

    with mapper.review() as (_, http):
        save(http, "a.jpg", hide(PLAIN))
        store("backup", "out", "-o", "monday.sqlite")
        save(http, "b.jpg", hide(PLAIN))
        assert "1 later entries" in store("restore", "out", "monday.sqlite", status=2)
        assert "not a whole review store" in store("restore", "out", "in/a.jpg", status=1)
        put(mapper.root / "out.work/review.sqlite", b"damaged" * 999)
        store("restore", "out", "monday.sqlite")
        assert len(http.get(f"/api/files/{key_of('a.jpg')}").json()["sets"]["file"]["edits"]) == 1
    mapper.blur("in", "--style", "solid")
    assert all(mapper.is_hidden(f"in/{name}.jpg", f"out/{name}.jpg", PLAIN) for name in "ab")
    with closing(sqlite3.connect(mapper.root / "monday.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM edits").fetchone() == (1,)


def test_an_appeal_on_an_older_output_does_not_undo_a_newer_hide(mapper):
    mapper.blur(
        "in", "--work", "out.work", "--edits", mapper.edits(hide(BONNET, file="a.jpg")), out="new"
    )
    with listener("appeals", mapper.root / "out.work", "--published", mapper.root / "out") as (
        _,
        http,
    ):
        assert http.post("/api/appeals", json={"picture": "a.jpg", "bbox": PLAIN}).is_success
    assert all(mapper.is_hidden("in/a.jpg", "new/a.jpg", place) for place in (BONNET, PLAIN))
    assert not (mapper.root / "out/a.jpg").exists()


def test_a_second_card_is_refused_again_after_some_of_it_was_published(mapper):
    first = (mapper.root / "out/a.jpg").read_bytes()
    shutil.rmtree(mapper.root / "in")
    mapper.shoot("card/a.jpg", "card/z.jpg")
    for _ in range(2):
        mapper.blur("card", status=1)
    assert (mapper.root / "out/a.jpg").read_bytes() == first


def test_an_appeal_reaches_a_renamed_twin_and_is_not_forgotten_while_the_store_has_it(mapper):
    (mapper.root / "in/b.jpg").rename(mapper.root / "in/c.jpg")
    mapper.blur()
    mapper.appeal("b.jpg")
    assert mapper.is_hidden("in/c.jpg", "out/c.jpg", PLAIN)
    mapper.blur("in", "--forget-hides")
    assert mapper.is_hidden("in/c.jpg", "out/c.jpg", PLAIN)


def test_an_unchanged_edits_file_follows_a_renamed_folder_and_a_moved_file(mapper):
    edits = ("--edits", mapper.edits(hide(BONNET, run="in")))
    mapper.blur("in", *edits)
    (mapper.root / "in").rename(mapper.root / "archive")
    (mapper.root / "archive/sub").mkdir()
    (mapper.root / "archive/b.jpg").rename(mapper.root / "archive/sub/b.jpg")
    mapper.shoot("archive/c.jpg")
    mapper.blur("archive", *edits)
    for name in ("a.jpg", "sub/b.jpg", "c.jpg"):
        assert mapper.is_hidden(f"archive/{name}", f"out/{name}", BONNET)


@pytest.mark.parametrize("version", [1, 1.0, "1"])
def test_an_edits_file_may_spell_its_version_as_other_tools_do(tmp_path, version):
    document = {"format_version": version, "edits": [hide(PLAIN, file="a.jpg")]}
    assert len(read_edits(put(tmp_path / "edits.json", json.dumps(document))).edits) == 1
