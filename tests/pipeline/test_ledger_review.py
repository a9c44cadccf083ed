"""What reviewers and the public decide through real servers, also while a job is running."""

import pytest
from pipeline.mapper import BONNET, HOUSE, SOLID, Mapper
from web.listeners import FACE, PLAIN, appeal, hide, save, wait_until_fresh

from streetveil import Settings

MANY = [f"{at}.jpg" for at in range(8)]


def pass_census(http):
    number = http.post("/api/rounds", json={"purpose": "audit", "tiles": 9}).json()["round"]
    while job := http.get(f"/api/rounds/{number}/next").json()["job"]:
        body = {"blind": job["blind"], "labels": [{"label": "face", "bbox": FACE}]}
        assert http.put(f"/api/tiles/{job['id']}", json=body).is_success
    return f"/api/rounds/{number}/report"


def test_a_census_stops_counting_once_the_delivery_changes(tmp_path):
    mapper = Mapper.delivered(tmp_path)
    with mapper.review() as (_, http):
        report = pass_census(http)
        mapper.job()
        assert "criteria are met" in http.get(report).text
        assert "outdated" not in http.get(report).text
        mapper.job(settings=Settings(threshold=0.9))
        assert "outdated" in http.get(report).text
        mapper.job(reset=True)
    mapper.shoot("in/c.jpg")
    mapper.job()
    mapper.run("report", "out.work", "-o", "report.html", "--workers", 1)
    page = (tmp_path / "report.html").read_text()
    assert "outdated" in page
    assert "criteria are met" not in page
    assert "outdated" in mapper.run("audit", "report", "out.work", status=1).stdout


def test_a_reviewers_outline_is_hidden_with_the_publics_smaller_mark(tmp_path):
    names, beside_mark = ("a.jpg", "clip.mp4", "panorama.jpg"), (144, 160, 24, 40)
    mapper = Mapper.delivered(tmp_path, *names)
    tickets = [mapper.appeal(name, (110, 150, 24, 24)) for name in names]
    ruling = {"was": "open", "status": "confirmed", "label": "face", "object_box": PLAIN}
    with mapper.review() as (_, http):
        for name, ticket in zip(names, tickets, strict=True):
            assert http.put(f"/api/appeals/{ticket}", json=ruling).is_success
            assert mapper.hides(name, beside_mark)
            assert mapper.hides(name, (110, 150, 24, 24))
    mapper.rule(tickets[0], "rejected", was="confirmed")
    mapper.job(settings=SOLID)
    assert [mapper.hides(name, beside_mark) for name in names] == [False, True, True]


def test_confirming_a_house_paints_it_without_another_job(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.drive("in")
    mapper.job()
    route = f"/api/appeals/{mapper.ask_to_hide()}"
    with mapper.review() as (_, http):
        for was, status in (("open", "confirmed"), ("confirmed", "rejected")):
            assert http.put(route, json={"was": was, "status": status}).is_success
            wait_until_fresh(http)
            assert {mapper.hides(f"{name}.jpg", HOUSE) for name in "ab"} == {status == "confirmed"}
            assert mapper.findings() == {}


def test_verify_tells_a_missing_hide_from_another_lag(tmp_path):
    mapper = Mapper.delivered(tmp_path)
    mapper.keep()
    assert mapper.findings() == {"b.jpg": "outdated"}
    mapper.save("a.jpg", hide(BONNET), scope="run")
    assert mapper.findings() == {"b.jpg": "pending"}
    mapper.job("in/a.jpg")
    assert mapper.hides("b.jpg", BONNET)
    assert mapper.findings() == {}


def during_a_job(mapper, act):
    """Write every file again, and act just after the first."""
    mapper.job(settings=SOLID, progress=lambda done, _: done == 1 and act())


def test_appeals_that_arrive_during_a_job_are_hidden_after_it(tmp_path):
    mapper = Mapper.delivered(tmp_path, *MANY)
    with mapper.appeals() as (_, http):
        during_a_job(mapper, lambda: [appeal(http, one, PLAIN).raise_for_status() for one in MANY])
    assert all(mapper.hides(name) for name in MANY)
    assert mapper.findings() == {}


@pytest.mark.parametrize("server", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_keep_zone_that_is_deleted_during_a_job_spares_nothing_after_it(tmp_path, server):
    mapper = Mapper.delivered(tmp_path, *MANY)
    mapper.keep(MANY[0])
    mapper.job()
    assert not any(mapper.hides(name, FACE) for name in MANY)
    if server:
        with mapper.review() as (_, http):
            during_a_job(mapper, lambda: save(http, MANY[0], scope="run").raise_for_status())
    else:
        during_a_job(mapper, lambda: mapper.save(MANY[0], scope="run"))
    assert all(mapper.hides(name, FACE) for name in MANY)
    assert mapper.findings() == {}


@pytest.mark.slow
def test_a_running_server_paints_what_is_hidden_in_another_delivery(tmp_path):
    mapper = Mapper.delivered(tmp_path)
    mapper.job(out="far/away")
    with mapper.review() as (_, http):
        mapper.hide(work="far/away")
        wait_until_fresh(http)
        assert mapper.hides("a.jpg")
