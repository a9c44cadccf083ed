"""One work folder with several outputs, and runs with settings of their own."""

import errno
import hashlib
import shutil
from contextlib import suppress
from unittest.mock import patch

import pytest
from pipeline.mapper import AROUND_FACE, Mapper
from web.listeners import FACE, PLAIN, hide

from streetveil import Settings, UsageError
from streetveil.files.storage import LocalPath
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.outdated import update_file


@pytest.fixture
def mapper(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.shoot("in/a.jpg", "in/b.jpg")
    return mapper


def blur_also(mapper, out, **options):
    return mapper.job(out=out, work=mapper.root / "out.work", **options)


def failing_in(folder, method, code):
    """Make a method of paths raise an error in one folder."""
    working = getattr(LocalPath, method)

    def fail(path):
        if path.path.parent == folder:
            raise OSError(code, "The disk refuses")
        return working(path)

    return patch.object(LocalPath, method, fail)


@pytest.mark.parametrize("style", ["soft", "solid"])
def test_an_output_that_was_unplugged_gets_its_hide_from_the_next_job(mapper, style):
    blur_also(mapper, "usb", settings=Settings(style=style))
    mapper.job(reset=True)
    mapper.move("usb", "away")
    mapper.hide()
    assert "usb is not there" in mapper.job().warnings[0]
    mapper.move("away", "usb")
    mapper.job()
    assert mapper.is_hidden("in/a.jpg", "usb/a.jpg", PLAIN)


def test_the_settings_of_a_deleted_trial_never_reach_the_real_output(mapper):
    mapper.job()
    blur_also(mapper, "trial", settings=Settings(threshold=0.9))
    shutil.rmtree(mapper.root / "trial")
    mapper.hide("a.jpg")
    mapper.appeal("b.jpg")
    assert all(mapper.hides(name, box) for name in ("a.jpg", "b.jpg") for box in (FACE, PLAIN))


def test_a_copy_that_cannot_be_changed_is_named_and_costs_no_other_output(mapper):
    blur_also(mapper, "archive")
    mapper.job()
    archive = mapper.root / "archive"
    with failing_in(archive, "stage", errno.EROFS), failing_in(archive, "remove", errno.EROFS):
        mapper.hide()
        assert mapper.hides("a.jpg")
        (failure,) = mapper.job(failing=["a.jpg"]).failures
    assert "archive/a.jpg could not be updated, and may show a hidden place" in failure.cause
    mapper.job()
    assert mapper.is_hidden("in/a.jpg", "archive/a.jpg", PLAIN)


def test_a_full_disk_does_not_cost_a_copy_that_lacks_no_hide(mapper):
    blur_also(mapper, "second")
    mapper.job()
    mapper.hide()
    with failing_in(mapper.root / "second", "stage", errno.ENOSPC):
        mapper.save("a.jpg")
    assert mapper.is_hidden("in/a.jpg", "second/a.jpg", PLAIN)
    assert not mapper.hides("a.jpg")


def test_a_hide_after_a_renumbering_reaches_the_right_picture_in_every_output(mapper):
    blur_also(mapper, "first")
    mapper.move("in/b.jpg", "in/a.jpg")
    mapper.job(prune=True)
    mapper.hide("a.jpg")
    assert mapper.is_hidden("in/a.jpg", "first/a.jpg", PLAIN)
    assert mapper.is_hidden("in/a.jpg", "first/b.jpg", PLAIN)


def test_a_file_that_got_its_name_just_before_a_kill_is_not_withdrawn(mapper):
    mapper.job()
    stop = patch("streetveil.pipeline.publish._write_sidecars", side_effect=KeyboardInterrupt)
    with stop, suppress(KeyboardInterrupt):
        mapper.hide()
    assert update_file(Delivery.open(mapper.root / "out"), "a.jpg", from_original=False) is None
    assert mapper.hides("a.jpg")


def test_one_cameras_keep_mask_does_not_spare_faces_of_another(mapper):
    mapper.shoot("all/front/c.jpg", "all/rear/d.jpg")
    mapper.job("all/front")
    mapper.job("all/rear", settings=Settings(keep_mask=mapper.mask(AROUND_FACE)))
    mapper.job("all/front")
    assert mapper.is_hidden("all/front/c.jpg", "out/c.jpg", FACE)
    with pytest.raises(UsageError, match="different values of keep_mask"):
        mapper.job("all")


def test_an_edits_file_reaches_files_and_runs_that_are_not_among_the_inputs(mapper):
    mapper.shoot("later/c.jpg")
    mapper.job()
    mapper.job("later", edits=mapper.edits(hide(PLAIN, run="in")))
    assert mapper.hides("a.jpg")
    off = mapper.edits(hide(PLAIN, run="in"), hide((3000, 0, 9, 9), file="b.jpg"))
    (failure,) = mapper.job("later", edits=off, failing=["b.jpg"]).failures
    assert "lies off the picture" in failure.cause


def test_a_line_that_two_deliveries_were_given_stays_until_both_drop_it(mapper):
    own = shutil.copy(mapper.edits(hide(PLAIN, file="a.jpg")), mapper.root / "own.json")
    mapper.job(edits=mapper.root / "edits.json")
    mapper.job(out="other", edits=own)
    mapper.job(edits=mapper.edits())
    mapper.job(out="other")
    assert mapper.is_hidden("in/a.jpg", "other/a.jpg", PLAIN)


def test_an_exported_hide_waits_for_its_picture_and_ends_with_its_line(mapper):
    mapper.shoot("later/c.jpg")
    checksum = hashlib.sha256(mapper.read("later/c.jpg")).hexdigest()
    mapper.job(edits=mapper.edits(hide(PLAIN, file="c.jpg", originals=[checksum])))
    mapper.move("later/c.jpg", "in/c.jpg")
    mapper.job()
    assert mapper.hides("c.jpg")
    mapper.job(edits=mapper.edits())
    mapper.job(out="new")
    assert not mapper.hides("c.jpg")
    assert not mapper.is_hidden("in/c.jpg", "new/c.jpg", PLAIN)
