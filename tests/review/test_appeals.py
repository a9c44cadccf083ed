"""The public's listener, and what reviewers make of its requests."""

import json
import shutil

import numpy as np
from support import box, encoded, files_in, pixels_of, put, streetveil, texture
from web.listeners import FACE, PLAIN, WEAK, appeal, hide, key_of, listener, read_log, rule, save

from streetveil import verify_files
from streetveil.decide.edits import APPEAL_COLOUR

A, B = "run/a.jpg", "run/b.png"


def test_an_appeal_acts_at_once_survives_a_rerun_and_is_undone_by_rejection(job, public, review):
    save(review, A, {"action": "keep", "bbox": [100, 140, 100, 90]})
    before = files_in(job.out)
    filed = appeal(public, A, PLAIN, message="=That is me")
    assert filed.status_code == 201
    assert job.is_hidden(A, PLAIN)
    job.blur()
    assert job.is_hidden(A, PLAIN)
    assert verify_files(job.root / "in", job.out).ok
    (listed,) = review.get("/api/appeals").json()
    assert 23 * 3600 < listed["left_s"] < 24 * 3600
    assert "'=That is me" in review.get("/api/exports/appeals.csv").text

    assert rule(review, filed, "rejected").status_code == 200
    assert files_in(job.out) == before
    assert public.get(f"/api/tickets/{listed['ticket']}").json()["status"] == "rejected"
    assert "unhide" in review.get("/api/exports/log.csv").text
    assert rule(review, filed, "confirmed").status_code == 409

    assert rule(review, filed, "confirmed", was="rejected", label="face").status_code == 200
    assert job.is_hidden(A, PLAIN)
    streetveil("dataset", "hard-positives", job.out, "-o", job.root / "hard")
    pool = job.root / "hard/labels.json"
    (label,) = json.loads(pool.read_text())["annotations"]
    assert (label["bbox"], label["attributes"]) == (list(PLAIN), {"source": "appeal"})
    assert "for training only" in streetveil("evaluate", pool, pool, status=1).stderr


def test_tiny_appeals_over_a_hidden_face_draw_nothing_of_it(job, public):
    shutil.rmtree(job.root / "in")
    before, (x, y, *_) = pixels_of(job.out / B), FACE
    for step in range(0, 40, 4):
        assert appeal(public, B, [x + step, y + step, 2, 2]).status_code == 201
    after = pixels_of(job.out / B)
    assert np.unique(after[(after != before).any(2)], axis=0).tolist() == [list(APPEAL_COLOUR)]


def test_too_much_blur_and_standing_requests_change_nothing_until_reviewed(job, public, review):
    before = files_in(job.out)
    complaint = appeal(public, A, [30, 30, 70, 80], kind="blur")
    place = {"latitude": 52.37, "longitude": 4.9, "radius_m": 10}
    standing = public.post("/api/standing-requests", json={"place": place})
    job.blur()
    assert (complaint.status_code, standing.status_code, files_in(job.out)) == (201, 201, before)
    rule(review, complaint, "confirmed")
    assert not job.is_hidden(A, FACE)
    rule(review, complaint, "rejected", was="confirmed")
    assert files_in(job.out) == before
    assert rule(review, standing, "confirmed").status_code == 200


def test_nobody_can_blank_a_collection_or_reach_an_original(job):
    with listener("appeals", job.out, "--per-client", 4) as (_, public):
        assert appeal(public, A, [0, 0, 320, 100]).status_code == 413
        assert appeal(public, A, [900, 900, 20, 20]).status_code == 422
        assert appeal(public, A, WEAK, message="x" * 70_000).status_code == 413
        strips = [appeal(public, A, [0, 24 * at, 320, 23]).status_code for at in range(3)]
        others = [appeal(public, B, WEAK).status_code for _ in range(3)]
        assert strips == others == [201, 201, 429]

        for name in ("../in/run/a.jpg", "../out.work/key", str(job.root / "in" / A), "none.jpg"):
            assert appeal(public, name, WEAK).status_code == 404
            assert public.get(f"/api/squares/{key_of(name)}/published/0/0/0/0").status_code == 404
        for route in (f"squares/{key_of(A)}/original/0/0/0/0", f"files/{key_of(A)}", "queue"):
            assert public.get(f"/api/{route}").status_code == 404
        shape = public.get("/api/picture", params={"name": A}).json()
        assert set(shape) == {"key", "size_wh", "wraps", "levels", "frames", "version"}


def test_a_confirmed_standing_request_hides_its_place_in_later_runs(job, public, review):
    place = {"east_m": 20, "north_m": 0, "radius_m": 3}
    filed = public.post("/api/standing-requests", json={"place": place})
    rows = ["file,time_s,east_m,north_m,up_m,heading_deg", "in/pano.jpg,0,0,0,0,0"]
    poses, east, west = (
        put(job.root / "p.csv", "\n".join(rows)),
        (1500, 420, 70, 120),
        (480, 420, 70, 120),
    )
    job.blur(poses=poses)
    assert not job.is_hidden("pano.jpg", east)
    rule(review, filed, "confirmed")
    job.blur(poses=poses)
    assert (job.is_hidden("pano.jpg", east), job.is_hidden("pano.jpg", west)) == (True, False)


def test_a_standing_request_that_cannot_be_placed_is_warned_of(job, public, review):
    place = {"latitude": 52.37, "longitude": 4.9, "radius_m": 10}
    rule(review, public.post("/api/standing-requests", json={"place": place}), "confirmed")
    rows = "file,time_s,east_m,north_m,up_m,heading_deg\nin/pano.jpg,0,0,0,0,0"
    warnings = "\n".join(job.blur(poses=put(job.root / "p.csv", rows)).warnings)
    assert "in: a standing request is not applied" in warnings
    assert "run: standing requests are not applied to its photos without a pose" in warnings


def test_too_much_blur_is_never_confirmed_without_effect_nor_without_a_choice(job, public, review):
    job.detect(box(A, FACE, score=0.9), box(A, PLAIN, "plate", score=0.9), box(B, FACE, score=0.9))
    save(review, B, hide([20, 20, 100, 100]))
    before = files_in(job.out)
    for name, bbox, cause in (
        (A, WEAK, "is hidden there"),
        (A, [0, 0, 320, 240], "Pick which of the 2"),
        (B, FACE, "Other regions cover all"),
    ):
        reply = rule(review, appeal(public, name, bbox, kind="blur"), "confirmed")
        assert (reply.status_code, cause in reply.json()["detail"]) == (422, True)
    filed = appeal(public, A, FACE, kind="blur")
    (job.root / "in" / A).rename(job.root / "away")
    assert "original is gone" in rule(review, filed, "confirmed").json()["detail"]
    put(job.root / "in" / A, encoded(texture(seed=9)))
    assert rule(review, filed, "confirmed").status_code == 409
    assert {one["status"] for one in review.get("/api/appeals").json()} == {"open"}
    assert files_in(job.out) == before


def test_an_appeal_is_shown_where_it_lies_on_a_resized_original(job, public, review):
    ticket = appeal(public, A, PLAIN).json()["ticket"]
    job.enlarge(A)
    shown = review.get(f"/api/appeals/{ticket}/regions").json()
    assert shown["bbox"] == [2 * value for value in PLAIN]


def test_moving_a_confirmed_place_ends_the_old_one(job, public, review):
    place = {"east_m": 20, "north_m": 0, "radius_m": 3}
    filed = public.post("/api/standing-requests", json={"place": place})
    poses = put(
        job.root / "p.csv", "file,time_s,east_m,north_m,up_m,heading_deg\nin/pano.jpg,0,0,0,0,0"
    )
    rule(review, filed, "confirmed")
    job.blur(poses=poses)
    rule(review, filed, "confirmed", was="confirmed", place=place | {"east_m": -20})
    job.blur(poses=poses)
    assert [job.is_hidden("pano.jpg", (x, 420, 70, 120)) for x in (1500, 480)] == [False, True]
    assert [(one["event"], one["scope"]) for one in read_log(review)] == [
        ("ruling", "place"),
        ("unhide", "place"),
    ]


def test_a_second_complaint_about_what_is_sharp_already_is_not_confirmed(job, public, review):
    first, second = (appeal(public, A, FACE, kind="blur") for _ in range(2))
    assert [rule(review, one, "confirmed").status_code for one in (first, second)] == [200, 422]
