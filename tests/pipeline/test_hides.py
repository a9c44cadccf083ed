"""Runs, edits files and appeals. The files `test_ledger_*` have the rest of what stays hidden."""

import hashlib
import json
import shutil

import pytest
from pipeline.mapper import BONNET, SOLID, Mapper
from support import files_in
from web.listeners import FACE, PLAIN, appeal, hide, key_of, listener, save

from streetveil import Overrides, UsageError


@pytest.fixture
def mapper(tmp_path):
    return Mapper.delivered(tmp_path)


def test_a_runs_hide_survives_renaming_its_folder_and_reaches_new_files(mapper):
    mapper.hide(bbox=BONNET, scope="run")
    mapper.move("in", "archive")
    mapper.shoot("archive/c.jpg")
    mapper.job("archive")
    assert all(mapper.is_hidden(f"archive/{name}.jpg", f"out/{name}.jpg", BONNET) for name in "abc")
    assert mapper.findings("archive") == {}

    # Moved into a sub-folder, every file has a new name too.
    mapper.move("archive", "in/monday")
    mapper.shoot("in/monday/d.jpg")
    assert "a.jpg, b.jpg, c.jpg. 3 removed" in "".join(mapper.job(prune=True).warnings)
    assert all(mapper.hides(f"monday/{name}.jpg", BONNET) for name in "abcd")
    assert mapper.findings() == {}
    mapper.save("monday/d.jpg", scope="run")
    mapper.job()
    assert not any(mapper.hides(f"monday/{name}.jpg", BONNET) for name in "abcd")


def test_a_save_with_moved_originals_keeps_the_runs_hide(mapper):
    mapper.hide(bbox=BONNET, scope="run")
    mapper.move("in", "archive")
    moved = ("--originals", mapper.root / "archive")
    with listener("review", mapper.root / "out", *moved) as (_, http):
        assert save(http, "a.jpg", hide(PLAIN)).json()["warning"] is None
    assert mapper.is_hidden("archive/a.jpg", "out/a.jpg", BONNET)


def test_a_keep_zone_stays_with_its_day(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.shoot("day1/DCIM/a.jpg", "day2/DCIM/b.jpg")
    mapper.job("day1/DCIM")
    mapper.keep()
    mapper.job("day2/DCIM")
    mapper.shoot("day1/DCIM/later.jpg")
    mapper.job("day1/DCIM")
    assert not mapper.is_hidden("day1/DCIM/a.jpg", "out/a.jpg", FACE)
    assert mapper.is_hidden("day2/DCIM/b.jpg", "out/b.jpg", FACE)
    assert mapper.is_hidden("day1/DCIM/later.jpg", "out/later.jpg", FACE)
    mapper.hide("b.jpg", BONNET, scope="run")
    mapper.job("day1/DCIM")
    assert not mapper.is_hidden("day1/DCIM/a.jpg", "out/a.jpg", BONNET)


def test_an_appeal_reaches_every_output_of_a_work_folder(mapper):
    work = mapper.root / "out.work"
    mapper.job(out="second", work=work)
    mapper.shoot("more/c.jpg")
    mapper.job("more", "third", work=work)
    mapper.appeal()
    assert all(mapper.is_hidden("in/a.jpg", f"{out}/a.jpg", PLAIN) for out in ("out", "second"))


def test_no_copy_with_other_settings_goes_on_showing_an_appealed_place(mapper):
    mapper.job(out="solid", work=mapper.root / "out.work", settings=SOLID)
    mapper.appeal()
    assert mapper.is_hidden("in/a.jpg", "solid/a.jpg", PLAIN)
    assert not (mapper.root / "out/a.jpg").exists() or mapper.hides("a.jpg")


def test_an_appeal_on_an_output_that_has_moved_is_no_success(mapper):
    mapper.move("out", "public")
    with mapper.appeals() as (_, http):
        assert appeal(http, "a.jpg", PLAIN).status_code == 503
    assert "--published" in (mapper.root / "out.work/streetveil.log").read_text()


def test_an_appeal_reaches_a_renamed_twin_and_cannot_be_forgotten_by_a_job(mapper):
    mapper.move("in/b.jpg", "in/c.jpg")
    mapper.job()
    mapper.appeal("b.jpg")
    assert mapper.hides("c.jpg")
    mapper.job(overrides=Overrides(forget_hides=True))
    assert mapper.hides("c.jpg")


def test_the_output_of_a_deleted_input_is_named_and_can_be_pruned(mapper):
    (mapper.root / "in/b.jpg").unlink()
    assert "originals are gone: b.jpg. Remove them with --prune" in "".join(mapper.job().warnings)
    assert mapper.findings() == {"b.jpg": "stranger"}
    mapper.job(prune=True)
    assert list(files_in(mapper.root / "out")) == ["a.jpg"]


def test_a_second_job_on_one_output_is_refused_whatever_its_work_folder(mapper):
    def start_another(*_):
        mapper.job(work=mapper.root / "other.work", overrides=Overrides(overwrite=True))

    with pytest.raises(UsageError, match="another job is writing to it"):
        mapper.job(progress=start_another)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (hide((400, 0, 20, 20), file="a.jpg"), "lies off the picture, which is 320 x 240"),
        (hide(PLAIN, file="a.jpg", sha256="0" * 64), "made on another original"),
        (
            {"action": "hide", "file": "clip.mp4", "keyframes": [{"frame": 3, "bbox": PLAIN}]},
            "starts after the last frame, 2",
        ),
    ],
)
def test_an_edit_that_would_have_no_effect_fails_its_file(tmp_path, edit, cause):
    mapper = Mapper.delivered(tmp_path, edit["file"])
    (failure,) = mapper.job(edits=mapper.edits(edit), failing=[edit["file"]]).failures
    assert cause in failure.cause
    assert '"action": "hide"' in failure.cause
    # The mistake is not kept.
    assert mapper.job().ok


def test_an_edit_for_no_input_is_an_error(mapper):
    edits = mapper.edits(hide(PLAIN, file="typo.jpg"))
    assert "is for no input" in mapper.blur("in", "--edits", edits, status=1).stderr


def test_an_edits_file_hides_until_a_person_takes_the_edit_out_of_it(mapper):
    edit = hide(PLAIN, file="a.jpg", sha256=hashlib.sha256(mapper.read("in/a.jpg")).hexdigest())
    edit["sha256"] = edit["sha256"].upper()
    for _ in range(2):
        for edits in (mapper.edits(edit), None):
            mapper.job(edits=edits)
            assert mapper.hides("a.jpg")
        mapper.job(edits=mapper.edits())
        assert not mapper.hides("a.jpg")


def test_another_edits_file_takes_nothing_back(mapper):
    first = mapper.edits(hide(PLAIN, file="a.jpg")).rename(mapper.root / "monday.json")
    for edits in (first, mapper.edits(hide(BONNET, file="a.jpg"))):
        mapper.job(edits=edits)
    assert mapper.hides("a.jpg")
    assert mapper.hides("a.jpg", BONNET)


def test_an_unchanged_edits_file_follows_a_renamed_folder_and_a_moved_file(mapper):
    edits = mapper.edits(hide(BONNET, run="in"))
    mapper.job(edits=edits)
    mapper.move("in", "archive")
    mapper.move("archive/b.jpg", "archive/sub/b.jpg")
    mapper.shoot("archive/c.jpg")
    mapper.job("archive", edits=edits)
    for name in ("a.jpg", "sub/b.jpg", "c.jpg"):
        assert mapper.is_hidden(f"archive/{name}", f"out/{name}", BONNET)


@pytest.mark.parametrize("version", [1, 1.0, "1"])
def test_an_edits_file_may_spell_its_version_as_other_tools_do(mapper, version):
    mapper.job(edits=mapper.edits(hide(PLAIN, file="a.jpg"), format_version=version))
    assert mapper.hides("a.jpg")


def test_the_editor_refuses_an_edit_off_the_picture(mapper):
    with pytest.raises(UsageError, match="lies off the picture"):
        mapper.hide(bbox=(400, 0, 9, 9))


def test_a_miss_that_an_audit_labels_is_hidden_at_once_and_still_counts(mapper):
    labels = [{"label": "face", "bbox": bbox} for bbox in (FACE, PLAIN)]
    with mapper.review() as (_, http):
        number = http.post("/api/rounds", json={"purpose": "audit", "tiles": 9}).json()["round"]
        while job := http.get(f"/api/rounds/{number}/next").json()["job"]:
            body = {"blind": job["blind"], "labels": labels}
            assert http.put(f"/api/tiles/{job['id']}", json=body).is_success
            assert mapper.hides(job["name"])
        assert len(http.get(f"/api/files/{key_of('a.jpg')}").json()["sets"]["file"]["edits"]) == 1
    done = mapper.run("audit", "report", "out", "--json", "audit.json", status=1)
    assert "outdated" not in done.stdout
    exposed = json.loads(mapper.read("audit.json"))["exposed"]
    assert (exposed["objects"], exposed["events"]) == (4, 2)


def test_a_folder_may_have_the_name_of_a_files_record(mapper):
    mapper.shoot("in/a.jpg.json/c.jpg", "in/a.jpg.json%/c.jpg")
    mapper.job()
    assert mapper.findings() == {}
    assert len(files_in(mapper.root / "out")) == 4


def test_a_card_from_another_folder_is_refused_again_after_some_of_it_was_published(mapper):
    first = mapper.read("out/a.jpg")
    shutil.rmtree(mapper.root / "in")
    mapper.shoot("card/a.jpg", "card/z.jpg")
    for _ in range(2):
        mapper.job("card", failing=["a.jpg"])
    assert mapper.read("out/a.jpg") == first
