"""A decision reaches every delivery that it should, wherever that lies, and no other."""

import shutil

import pytest
from pipeline.mapper import BONNET, HOUSE, HOUSE_PLACE, SOLID, Mapper, tags
from support import files_in, put
from web.listeners import FACE, PLAIN, hide, save

from streetveil import Overrides, Settings

KINDS = ["a.jpg", "panorama.jpg", "clip.mp4"]
OVERWRITE = Overrides(overwrite=True)


@pytest.fixture
def mapper(tmp_path):
    return Mapper.delivered(tmp_path / "first")


@pytest.fixture
def street(tmp_path):
    """A drive, and a confirmed request to hide a house on it."""
    mapper = Mapper(tmp_path)
    mapper.drive("in")
    mapper.job()
    mapper.ticket = mapper.ask_to_hide()
    mapper.rule(mapper.ticket, "confirmed")
    return mapper


def test_a_hide_on_a_copied_delivery_paints_the_copy_and_leaves_the_first(mapper, tmp_path):
    copy, before = Mapper(shutil.copytree(mapper.root, tmp_path / "second")), files_in(mapper.root)
    with copy.review() as (_, http):
        assert save(http, "a.jpg", hide(PLAIN)).json()["warning"] is None
    assert copy.hides("a.jpg")
    assert copy.findings() == {}
    assert files_in(mapper.root) == before
    # The first lacks that hide now. It is told so, and its next job mends it.
    assert mapper.findings() == {"a.jpg": "pending"}
    mapper.job()
    assert mapper.hides("a.jpg")


@pytest.mark.parametrize("name", KINDS)
def test_a_moved_delivery_is_reviewed_and_rerun_where_it_is_now(tmp_path, name):
    first = Mapper.delivered(tmp_path / "first", name)
    moved = Mapper(first.root.rename(tmp_path / "second"))
    assert moved.job().unchanged == 1
    moved = Mapper(moved.root.rename(tmp_path / "third"))
    moved.appeal(name, BONNET)
    moved.hide(name)
    assert moved.hides(name)
    assert moved.hides(name, BONNET)
    # Only the original can bring these pixels back.
    moved.save(name)
    assert not moved.hides(name)
    assert moved.findings() == {}
    assert [one.name for one in tmp_path.iterdir()] == ["third"]


def test_pruning_a_copy_removes_nothing_of_the_first(mapper, tmp_path):
    copy, before = Mapper(shutil.copytree(mapper.root, tmp_path / "second")), files_in(mapper.root)
    (copy.root / "in/b.jpg").unlink()
    copy.job(prune=True)
    assert list(files_in(copy.root / "out")) == ["a.jpg"]
    assert files_in(mapper.root) == before


def test_a_hide_reaches_an_output_somewhere_else_from_a_renamed_folder(mapper):
    mapper.hide()
    mapper.move("in", "archive/monday")
    mapper.blur("archive/monday", out="../far/away")
    assert mapper.is_hidden("archive/monday/a.jpg", "../far/away/a.jpg", PLAIN)
    assert not mapper.is_hidden("archive/monday/b.jpg", "../far/away/b.jpg", PLAIN)


@pytest.mark.parametrize("name", KINDS)
def test_a_hide_and_an_appeal_reach_a_file_that_is_blurred_alone(tmp_path, name):
    mapper = Mapper.delivered(tmp_path, name)
    mapper.hide(name)
    mapper.appeal(name, BONNET)
    mapper.job(f"in/{name}", f"far/{name}")
    for place in (PLAIN, BONNET):
        assert mapper.is_hidden(f"in/{name}", f"far/{name}", place)


def test_a_runs_hide_reaches_its_photos_in_another_output(mapper):
    mapper.hide(bbox=BONNET, scope="run")
    mapper.job()
    mapper.job(out="../far/away")
    assert all(mapper.is_hidden(f"in/{n}.jpg", f"../far/away/{n}.jpg", BONNET) for n in "ab")


def test_taking_a_hide_back_travels_and_a_keep_zone_does_not(mapper):
    mapper.hide()
    mapper.keep()
    mapper.job(out="far/away")
    assert mapper.is_hidden("in/a.jpg", "far/away/a.jpg", FACE)
    mapper.save("a.jpg")
    mapper.job(out="far/away")
    assert not mapper.is_hidden("in/a.jpg", "far/away/a.jpg", PLAIN)


def test_a_confirmed_house_is_hidden_in_the_next_drives_new_output(street):
    street.drive("next")
    street.blur("next", out="far/next")
    assert all(street.is_hidden(f"next/{n}.jpg", f"far/next/{n}.jpg", HOUSE) for n in "ab")


def test_a_request_that_is_rejected_after_all_is_lifted_everywhere(street):
    street.drive("next")
    street.job("next", "far/next")
    street.rule(street.ticket, "rejected", was="confirmed")
    street.job()
    street.job("next", "far/next")
    assert not street.hides("a.jpg", HOUSE)
    assert not street.is_hidden("next/a.jpg", "far/next/a.jpg", HOUSE)


def test_a_file_without_a_position_is_withheld_only_in_the_requests_own_delivery(street):
    street.shoot("in/indoors.jpg", "other/indoors.jpg")
    street.job(failing=["indoors.jpg"])
    assert not (street.root / "out/indoors.jpg").exists()
    street.job(overrides=Overrides(allow_unplaced=True))
    assert street.job("other", "far/other").published == 1


def test_a_request_in_a_pose_files_own_metres_stays_in_its_delivery(tmp_path):
    mapper, header = Mapper(tmp_path), "file,time_s,east_m,north_m,up_m,heading_deg,focal_px\n"
    for folder, out in (("in", "out"), ("next", "far/next")):
        mapper.shoot(f"{folder}/a.jpg", f"{folder}/b.jpg")
        rows = f"{header}{folder}/a.jpg,0,0,0,0,0,250\n{folder}/b.jpg,1,0,4,0,0,250"
        mapper.job(folder, out, poses=put(tmp_path / f"{folder}.csv", rows))
        if folder == "in":
            place = {"east_m": 0, "north_m": 60, "radius_m": 3}
            mapper.rule(mapper.ask_to_hide(place), "confirmed")
    assert not mapper.is_hidden("next/a.jpg", "far/next/a.jpg", HOUSE)


def test_an_edits_files_hide_reaches_an_identical_file_and_a_second_output(mapper):
    shutil.copy(mapper.root / "in/a.jpg", mapper.root / "in/0.jpg")
    mapper.job()
    mapper.job(out="second", work=mapper.root / "out.work")
    mapper.blur("in", "--edits", mapper.edits(hide(PLAIN, file="a.jpg")))
    for published in ("out/a.jpg", "out/0.jpg", "second/a.jpg", "second/0.jpg"):
        assert mapper.is_hidden("in/a.jpg", published, PLAIN), published


def test_an_edits_files_hide_reaches_an_identical_file_in_a_first_job(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.shoot("in/m.jpg", *(f"in/{name}.jpg" for name in "bcdxy"))
    for name in ("a.jpg", "z.jpg"):
        shutil.copy(tmp_path / "in/m.jpg", tmp_path / "in" / name)
    mapper.job(edits=mapper.edits(hide(PLAIN, file="m.jpg")))
    assert [mapper.hides(f"{name}.jpg") for name in "abmz"] == [True, False, True, True]


def test_a_standing_request_in_an_edits_file_reaches_photos_that_are_no_inputs(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.drive("in")
    mapper.job()
    edits = mapper.edits(format_version=2, standing_requests=[HOUSE_PLACE])
    mapper.blur("in/a.jpg", "--edits", edits)
    assert mapper.hides("a.jpg", HOUSE)
    assert mapper.hides("b.jpg", HOUSE)
    assert mapper.findings() == {}


def test_a_work_folder_leaves_an_output_that_another_has_taken_over(mapper):
    mapper.job(work=mapper.root / "second.work", overrides=OVERWRITE, settings=SOLID)
    mapper.hide(work="second.work")
    before = files_in(mapper.root / "out")
    assert "--overwrite" in mapper.blur(status=1).stderr
    assert files_in(mapper.root / "out") == before
    mapper.job(overrides=OVERWRITE)
    assert files_in(mapper.root / "out") != before
    assert mapper.hides("a.jpg")


def test_another_work_folder_is_refused_every_time(mapper):
    before, options = files_in(mapper.root / "out"), {"work": mapper.root / "elsewhere/work"}
    for _ in range(2):
        mapper.job(failing=["a.jpg", "b.jpg"], settings=Settings(style="mosaic"), **options)
    assert files_in(mapper.root / "out") == before


@pytest.mark.parametrize("name", ["a.jpg", "clip.mp4"])
def test_an_output_that_is_damaged_or_is_the_sharp_original_is_written_again(tmp_path, name):
    mapper = Mapper.delivered(tmp_path, name)
    for data in (mapper.read(f"out/{name}")[:900], mapper.read(f"in/{name}")):
        put(tmp_path / "out" / name, data)
        mapper.job()
        assert mapper.hides(name, FACE)


def test_nothing_private_is_put_beside_a_single_output(tmp_path, home):
    mapper = Mapper(tmp_path)
    mapper.shoot("a.jpg")
    mapper.blur("a.jpg", out="public/a.jpg")
    assert [one.name for one in (tmp_path / "public").iterdir()] == ["a.jpg"]
    assert {"key", "a.jpg.json"} <= {one.name for one in home.rglob("*")}
    assert mapper.findings("a.jpg", "public/a.jpg") == {}
    mapper.hide(work="public/a.jpg")
    assert mapper.is_hidden("a.jpg", "public/a.jpg", PLAIN)


def test_exported_edits_follow_content_and_not_names_on_another_machine(mapper, monkeypatch):
    mapper.appeal()
    mapper.run("export", "out", "-o", "exported")
    monkeypatch.setenv("STREETVEIL_HOME", str(mapper.root / "another home"))
    mapper.shoot("other/a.jpg")
    shutil.copy(mapper.root / "in/a.jpg", mapper.root / "other/copy.jpg")
    mapper.job("other", "far/out", edits=mapper.root / "exported/edits.json")
    assert mapper.is_hidden("other/copy.jpg", "far/out/copy.jpg", PLAIN)
    assert not mapper.is_hidden("other/a.jpg", "far/out/a.jpg", PLAIN)


def test_a_house_is_hidden_in_the_only_photo_of_a_folder_that_has_a_position(street):
    street.drive("next")
    street.shoot("next/b.jpg")
    street.job("next", "far/next")
    assert street.is_hidden("next/a.jpg", "far/next/a.jpg", HOUSE)


def test_a_house_stays_hidden_in_a_photo_that_has_lost_its_position(street):
    street.job()
    street.retag("in/a.jpg", tags())
    street.job(settings=SOLID)
    street.job(out="far/away")
    assert street.hides("a.jpg", HOUSE)
    assert street.is_hidden("in/a.jpg", "far/away/a.jpg", HOUSE)
