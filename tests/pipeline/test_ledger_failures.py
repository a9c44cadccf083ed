"""A good output is only ever replaced by a good one, and damage stops the job."""

import resource
import shutil
from unittest.mock import patch

import pytest
from pipeline.mapper import BONNET, SIZE, SOLID, Mapper
from support import box, coco, files_in, put, record_of
from web.listeners import FACE, PLAIN, appeal, hide, key_of

from streetveil import StreetveilError
from streetveil.files.storage import LocalPath

NAMES = ("a.jpg", "clip.mp4", "panorama.jpg")


@pytest.fixture
def mapper(tmp_path):
    return Mapper.delivered(tmp_path)


def test_a_rerun_on_a_full_disk_leaves_the_good_outputs(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.shoot("in/a.jpg")
    mapper.change("in/a.jpg", lambda pixels: pixels.repeat(3, 0).repeat(3, 1), quality=100)
    mapper.job()
    before = files_in(tmp_path / "out")

    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["a.jpg"]) // 2,) * 2)

    done = mapper.blur("in", "--style", "solid", status=1, preexec_fn=with_little_room)
    assert "a.jpg: File too large" in done.stderr
    assert files_in(tmp_path / "out") == before
    assert record_of(tmp_path / "out", "a.jpg")["status"] == "published"


def damage(path):
    put(path, path.read_bytes()[:2000])


def unplug(path):
    path.unlink()
    path.symlink_to("/absent/card")


@pytest.mark.parametrize("spoil", [damage, unplug])
def test_an_original_that_cannot_be_read_leaves_its_output_and_its_hides(tmp_path, spoil):
    mapper = Mapper.delivered(tmp_path, *NAMES)
    for name in NAMES:
        mapper.hide(name)
    before, listed = files_in(tmp_path / "out"), mapper.listed("in")
    shutil.copytree(tmp_path / "in", tmp_path / "whole")
    for name in NAMES:
        spoil(tmp_path / "in" / name)
    mapper.job(failing=NAMES, detections=listed, settings=SOLID, prune=True)
    assert files_in(tmp_path / "out") == before
    assert {record_of(tmp_path / "out", name)["status"] for name in NAMES} == {"published"}
    shutil.rmtree(tmp_path / "in")
    mapper.move("whole", "in")
    mapper.job(settings=SOLID)
    assert all(mapper.hides(name) for name in NAMES)
    assert mapper.findings() == {}


def test_detections_for_only_todays_photos_leave_yesterdays_outputs(mapper):
    before = files_in(mapper.root / "out")
    mapper.shoot("in/c.jpg")
    today = coco(mapper.root / "today.json", {"c.jpg": SIZE}, [box("c.jpg", FACE)])
    mapper.job(failing=["a.jpg", "b.jpg"], detections=today)
    assert before.items() < files_in(mapper.root / "out").items()
    assert mapper.findings() == {}


@pytest.mark.parametrize("name", NAMES)
def test_an_output_that_lacks_a_hide_is_mended_without_its_original(tmp_path, name):
    mapper = Mapper.delivered(tmp_path, name)
    mapper.job(out="far/away")
    mapper.hide(name, work="far/away")
    listed = mapper.listed("in")
    shutil.copytree(tmp_path / "in", tmp_path / "whole")
    damage(tmp_path / "in" / name)
    mapper.job(failing=[name], detections=listed)
    assert mapper.is_hidden(f"whole/{name}", f"out/{name}", PLAIN)


def test_the_output_of_an_interrupted_job_is_pruned_once_its_original_is_gone(mapper):
    def stop_once_it_is_published(path):
        if (mapper.root / "out/c.jpg").exists():
            raise KeyboardInterrupt
        return stage(path)

    stage = LocalPath.stage
    mapper.shoot("in/c.jpg")
    with (
        patch.object(LocalPath, "stage", stop_once_it_is_published),
        pytest.raises(KeyboardInterrupt),
    ):
        mapper.job()
    mapper.move("in/c.jpg", "in/d.jpg")
    mapper.job(prune=True)
    assert sorted(files_in(mapper.root / "out")) == ["a.jpg", "b.jpg", "d.jpg"]


def test_an_appeal_on_a_clip_needs_no_cache(tmp_path):
    mapper = Mapper.delivered(tmp_path, "clip.mp4")
    shutil.rmtree(tmp_path / "out.work/candidates")
    with mapper.appeals() as (_, http):
        assert appeal(http, "clip.mp4", PLAIN).status_code == 201
    assert mapper.hides("clip.mp4")
    assert mapper.hides("clip.mp4", FACE)
    assert mapper.findings() == {}


@pytest.mark.parametrize("name", NAMES)
def test_a_reviewer_hides_and_restores_without_the_cache(tmp_path, name):
    mapper = Mapper.delivered(tmp_path, name)
    shutil.rmtree(tmp_path / "out.work/candidates", ignore_errors=True)
    mapper.hide(name)
    assert mapper.hides(name)
    mapper.save(name)
    assert (mapper.hides(name), mapper.hides(name, FACE)) == (False, True)


def test_a_keep_zone_stays_deleted_when_an_older_backup_is_restored(mapper):
    mapper.keep()
    assert not mapper.hides("a.jpg", FACE)
    mapper.run("store", "backup", "out", "-o", "monday.sqlite")
    mapper.save("a.jpg", scope="run")
    mapper.hide("b.jpg")
    mapper.run("store", "restore", "out", "monday.sqlite", "--overwrite")
    mapper.job(settings=SOLID)
    assert mapper.hides("a.jpg", FACE)
    assert mapper.hides("b.jpg", FACE)
    assert mapper.hides("b.jpg")


@pytest.mark.slow
def test_a_damaged_store_is_restored_under_a_running_server_and_its_zone_stays_deleted(mapper):
    mapper.hide()
    mapper.keep()
    with mapper.review() as (_, http):
        mapper.run("store", "backup", "out", "-o", "monday.sqlite")
        mapper.save("a.jpg", scope="run")
        mapper.hide("b.jpg")
        refused = mapper.run("store", "restore", "out", "in/a.jpg", status=1)
        assert "not a whole review store" in refused.stderr
        put(mapper.root / "out.work/review.sqlite", b"damaged" * 999)
        mapper.run("store", "restore", "out", "monday.sqlite")
        assert len(http.get(f"/api/files/{key_of('a.jpg')}").json()["sets"]["file"]["edits"]) == 1
    mapper.job(settings=SOLID)
    assert all(mapper.hides(name, place) for name in ("a.jpg", "b.jpg") for place in (PLAIN, FACE))


def test_a_truncated_store_stops_the_job_and_fails_verify(mapper):
    mapper.hide()
    before = files_in(mapper.root / "out")
    damage(mapper.root / "out.work/review.sqlite")
    assert "review.sqlite" in mapper.blur("in", "--style", "solid", status=1).stderr
    assert files_in(mapper.root / "out") == before
    with pytest.raises(StreetveilError, match=r"review\.sqlite"):
        mapper.findings()


@pytest.mark.parametrize("data", [b"", b'{"format_version": 1, "ou'])
def test_damaged_settings_stop_the_job(mapper, data):
    before = files_in(mapper.root / "out")
    put(mapper.root / "out.work/job.json", data)
    with pytest.raises(StreetveilError, match=r"job\.json"):
        mapper.job(settings=SOLID)
    assert files_in(mapper.root / "out") == before


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: put(path, b"")])
def test_a_lost_store_is_rebuilt(mapper, lose):
    mapper.hide()
    mapper.appeal("b.jpg")
    mapper.hide(bbox=BONNET, scope="run")
    mapper.job()
    lose(mapper.root / "out.work/review.sqlite")
    mapper.job(settings=SOLID)
    assert all(mapper.hides(f"{name}.jpg", place) for name in "ab" for place in (PLAIN, BONNET))


def test_the_hides_outlive_the_whole_work_folder(mapper):
    mapper.job(edits=mapper.edits(hide(BONNET, file="a.jpg")))
    mapper.appeal()
    for folder in ("out", "out.work"):
        shutil.rmtree(mapper.root / folder)
    mapper.job()
    assert mapper.hides("a.jpg")
    assert mapper.hides("a.jpg", BONNET)


def test_a_second_host_is_refused_though_it_cannot_see_the_firsts_locks(mapper):
    """On NFS, a lock on a folder is known only to the host that took it."""
    messages = []

    def start_another(*_):
        if not messages:
            messages.append(mapper.blur("in", "--work", "other.work", "--overwrite", status=2))

    with patch("fcntl.flock"), patch("socket.gethostname", return_value="another-host"):
        mapper.job(progress=start_another)
    assert "another job is writing to it" in messages[0].stderr
    assert sorted(files_in(mapper.root / "out")) == ["a.jpg", "b.jpg"]
