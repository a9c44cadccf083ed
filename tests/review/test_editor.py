"""The reviewers' listener, through a real HTTP client."""

import csv
import io
import json
import sqlite3
import threading
import time
from contextlib import closing, suppress

import httpx
import pytest
from support import box, detail_left, encoded, files_in, pixels_of, put, streetveil, texture
from web.listeners import (
    FACE,
    MARKUP,
    PLAIN,
    TOKEN,
    WEAK,
    hide,
    key_of,
    listener,
    read_log,
    save,
    wait_until_fresh,
)

from streetveil import InputError, verify_files
from streetveil.decide.edits import Edit
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.outdated import update_file
from streetveil.review.edit_sets import change_file_edits

A, B = "run/a.jpg", "run/b.png"


def test_only_the_token_from_our_own_host_and_pages_sees_an_original(job, review):
    square = f"/api/squares/{key_of(A)}/original/0/0/0/0"
    reply = review.get(square)
    assert (reply.status_code, reply.headers["cache-control"]) == (200, "no-store")
    for headers, status in (
        ({"Authorization": ""}, 401),
        ({"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
        ({"Host": "other.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
    ):
        for route in (square, "/", "/api/queue", "/openapi.json"):
            assert review.get(route, headers=headers).status_code == status
    for name in ("../found.json", "run/../run/a.jpg", str(job.root / "in" / A), "", "a\0b"):
        assert review.get(f"/api/squares/{key_of(name)}/original/0/0/0/0").status_code == 404
    assert review.get(f"/api/squares/{key_of(A)}/original/0/0/5/0").status_code == 404

    queue = review.get("/api/queue").json()
    assert (queue["rows"][0]["name"], queue["rows"][0]["near_misses"], queue["files"]) == (A, 1, 4)
    assert review.get("/api/queue?concern=near_misses").json()["matching"] == 1
    assert review.get("/api/queue?text=RUN").json()["matching"] == 2


def test_edits_are_published_survive_a_rerun_and_travel_as_a_file(job, review):
    name = f"={MARKUP}.jpg"
    assert save(review, A, hide(PLAIN, label="tattoo")).status_code == 200
    assert job.is_hidden(A, PLAIN)
    save(review, name, {"action": "remove", "bbox": FACE}, reviewer="=second")
    assert not job.is_hidden(name, FACE)
    save(review, A, hide(WEAK), scope="run")
    wait_until_fresh(review)
    assert [job.is_hidden(one, WEAK) for one in (A, B, name)] == [True, True, False]

    edited = files_in(job.out)
    job.blur()
    assert files_in(job.out) == edited
    assert verify_files(job.root / "in", job.out).ok

    streetveil("export", job.work, "-o", job.root / "export")
    streetveil(
        *("blur", job.root / "in", "-o", job.root / "again", "--key-file", job.work / "key"),
        *("--detections", job.root / "found.json", "--config", job.root / "config.toml"),
        *("--edits", job.root / "export/edits.json"),
    )
    assert files_in(job.root / "again") == edited
    log = list(csv.reader(io.StringIO((job.root / "export/log.csv").read_text("utf-8-sig"))))
    assert [row[1:4] for row in log if row[2] == "unhide"] == [["'=second", "unhide", f"'{name}"]]
    assert (
        "published folder" in streetveil("export", job.work, "-o", job.out / "x", status=2).stderr
    )


def test_an_unhide_ends_with_its_original_and_with_its_removal_from_the_store(job, review):
    for name in (A, B):
        save(review, name, {"action": "remove", "bbox": FACE})
    review.put(f"/api/files/{key_of(A)}", json={"sets": {}, "reviewed": True})
    put(job.root / "in" / A, encoded(texture(), quality=70))
    job.blur(edits=put(job.root / "e.json", review.get("/api/exports/edits.json").content))
    assert (job.is_hidden(A, FACE), job.is_hidden(B, FACE)) == (True, False)
    assert review.get("/api/queue").json()["reviewed"] == 0
    save(review, B)
    assert job.is_hidden(B, FACE)

    (job.out / B).unlink()
    assert "stays out" in save(review, B, hide(PLAIN)).json()["warning"]
    assert not (job.out / B).exists()
    job.blur()
    assert job.is_hidden(B, PLAIN)


def test_two_reviewers_cannot_overwrite_each_other(job, review):
    assert save(review, A, hide(PLAIN), revision=0).status_code == 200
    late = save(review, A, hide(WEAK), revision=0)
    assert (late.status_code, "someone else" in late.json()["detail"]) == (409, True)
    assert (job.is_hidden(A, PLAIN), job.is_hidden(A, WEAK)) == (True, False)
    assert save(review, A, {"action": "appeal", "bbox": WEAK}).status_code == 422
    assert save(review, A, hide([0, 0, -1, 5])).status_code == 422


def test_without_its_original_a_file_can_hide_more_but_restore_nothing(job, review):
    original = job.root / "in" / A
    original.rename(job.root / "away")
    reply = save(review, A, hide(PLAIN), {"action": "remove", "bbox": FACE}).json()
    (job.root / "away").rename(original)
    assert "the original is gone" in reply["warning"]
    assert (job.is_hidden(A, PLAIN), job.is_hidden(A, FACE)) == (True, True)
    job.blur()
    assert (job.is_hidden(A, PLAIN), job.is_hidden(A, FACE)) == (True, False)


def test_without_its_original_a_spared_face_can_be_hidden_again(job, review):
    before, original = files_in(job.out), job.root / "in" / A
    save(review, A, {"action": "remove", "bbox": FACE})
    original.rename(job.root / "away")
    save(review, A, {"action": "remove", "bbox": FACE}, hide(PLAIN))
    spared = pixels_of(job.out / A)
    save(review, A)
    (job.root / "away").rename(original)
    assert detail_left(pixels_of(original), spared, FACE) > 0.9
    assert job.is_hidden(A, FACE)
    job.blur()
    assert files_in(job.out) == before


def test_a_file_whose_record_is_damaged_before_its_edit_is_painted_is_withdrawn(job):
    delivery = Delivery.open(job.out)
    change_file_edits(delivery, delivery.record(A), "", [Edit(action="hide", file=A, bbox=PLAIN)])
    for record in (job.work / "records").rglob("*.json"):
        record.write_text("{")
    with pytest.raises(InputError, match="withdrawn"):
        update_file(delivery, A)
    assert not (job.out / A).exists()


def test_an_accepted_near_miss_is_taught_without_its_margin(job, review):
    marks = review.get(f"/api/files/{key_of(A)}/marks/0").json()
    (near,) = [mark for mark in marks if mark["kind"] == "near miss"]
    save(review, A, hide(near["bbox"], label="face"))
    streetveil("dataset", "hard-positives", job.out, "-o", job.root / "hard")
    (label,) = json.loads((job.root / "hard/labels.json").read_text())["annotations"]
    assert near["bbox"][2:] != label["bbox"][2:] == list(WEAK[2:])


def test_killing_the_server_in_the_middle_of_a_save_loses_no_acknowledged_edit(job):
    name, acknowledged = "pano.jpg", []

    def keep_saving(http, stored):
        with suppress(httpx.TransportError):
            while True:
                edit = hide([100 + 50 * (len(stored) % 35), 300 + 50 * (len(stored) // 35), 40, 40])
                stored.append(edit)
                assert save(http, name, *stored).status_code == 200
                acknowledged.append(edit["bbox"])

    for delay_s in (0.01, 0.04, 0.09, None):
        with listener("review", job.out) as (server, http):
            wait_until_fresh(http)
            stored = http.get(f"/api/files/{key_of(name)}").json()["sets"]["file"]["edits"]
            assert all(bbox in [one["bbox"] for one in stored] for bbox in acknowledged)
            assert all(job.is_hidden(name, one["bbox"]) for one in stored)
            if delay_s:
                saver, before = (
                    threading.Thread(target=keep_saving, args=(http, stored)),
                    len(stored),
                )
                saver.start()
                while len(stored) < before + 3 and saver.is_alive():
                    time.sleep(0.002)
                time.sleep(delay_s)
                server.kill()
                saver.join()
    assert len(acknowledged) >= 6
    assert verify_files(job.root / "in", job.out).ok


def test_a_store_that_cannot_be_used_gets_a_message(job):
    assert "copy it here" in streetveil("review", "memory://work", status=2).stderr.lower()
    with closing(sqlite3.connect(job.work / "review.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "later release" in streetveil("review", job.out, status=1).stderr


def test_the_log_says_what_changed_and_how_far_it_reached(job, review):
    save(review, A, hide(PLAIN), scope="run")
    save(review, A, hide(PLAIN, label="logo"), scope="run")
    save(review, A, scope="run", reviewer="second")
    rows = list(
        csv.DictReader(io.StringIO(review.get("/api/exports/log.csv").content.decode("utf-8-sig")))
    )
    assert {(row["file or run"], row["scope"], row["files"]) for row in rows} == {
        ("run", "run", "2")
    }
    assert [(row["reviewer"], row["event"], row["change"]) for row in rows] == [
        ("first", "hide", "Added a hidden area (other, 48 x 40 px at 120, 160)."),
        ("first", "relabel", "Relabelled a hidden area (other, 48 x 40 px at 120, 160) as logo."),
        ("second", "unhide", "Deleted a hidden area (logo, 48 x 40 px at 120, 160)."),
    ]


def test_an_unhide_of_a_replaced_original_is_refused_before_and_after_the_next_job(job, review):
    unhide = {"action": "remove", "bbox": FACE}
    (crop,) = (one for one in review.get("/api/crops").json()["rows"] if one["name"] == A)
    picked = {"crops": [{name: crop[name] for name in ("key", "sha256", "track")}]}
    put(job.root / "in" / A, encoded(texture(), quality=70))
    for _ in range(2):
        for reply in (
            save(review, A, unhide, revision=0),
            review.post("/api/crops/unhide", json=picked),
        ):
            assert (reply.status_code, "stale" in reply.json()["detail"]) == (409, True)
        job.blur()
        assert job.is_hidden(A, FACE)
    assert save(review, A, unhide).status_code == 200
    assert not job.is_hidden(A, FACE)


def test_unhiding_a_false_crop_leaves_the_face_under_it_and_can_be_undone_at_once(job, review):
    job.detect(box(A, FACE, score=0.97), box(A, (36, 36, 64, 64), "plate", score=0.52))
    before, (crop, _) = files_in(job.out), review.get("/api/crops").json()["rows"]
    picked = {"crops": [{name: crop[name] for name in ("key", "sha256", "track")}]}
    for route, is_changed in (("unhide", True), ("hide", False)):
        review.post(f"/api/crops/{route}", json=picked)
        wait_until_fresh(review)
        assert (job.is_hidden(A, FACE), files_in(job.out) != before) == (True, is_changed)


def test_a_sign_off_after_a_resize_logs_no_edit_and_no_skip_replaces_it(job, review):
    save(review, A, hide(PLAIN), {"action": "remove", "bbox": FACE})
    job.enlarge(A)
    route = f"/api/files/{key_of(A)}"
    review.put(
        route, json={"sets": {"file": review.get(route).json()["sets"]["file"]}, "reviewed": True}
    )
    assert [one["event"] for one in read_log(review)] == ["hide", "unhide", "sign-off"]
    assert review.post(f"{route}/skip").status_code == 409
