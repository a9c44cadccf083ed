"""Changed originals that look like a renumbering or a second card, though they are neither."""

import shutil

import cv2
import numpy as np
import pytest
from PIL.ExifTags import GPS, IFD
from pipeline.mapper import Mapper, tags
from web.listeners import PLAIN

from streetveil import Overrides
from streetveil.pipeline.delivery import Delivery
from streetveil.review.editor import Editor
from streetveil.workspace.appeals import Ruling


@pytest.fixture
def mapper(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.shoot("in/a.jpg", exif=tags("10:00:00"))
    mapper.job()
    return mapper


def correct_lens(pixels):
    camera = np.array([[250, 0, 160], [0, 250, 120], [0, 0, 1.0]])
    return cv2.undistort(pixels, camera, np.array([-0.25, 0, 0, 0]))


@pytest.mark.parametrize("backup", [None, "a_original.jpg"])
def test_a_corrected_lens_does_not_cost_a_hide_unless_that_is_given_up(mapper, backup):
    mapper.hide()
    before = mapper.read("out/a.jpg")
    if backup:
        shutil.copy(mapper.root / "in/a.jpg", mapper.root / "in" / backup)
    mapper.change("in/a.jpg", correct_lens, exif=tags("10:00:00"))
    for overwrite in (False, True):
        (failure,) = mapper.job(failing=["a.jpg"], overrides=Overrides(overwrite)).failures
        assert "--forget-hides" in failure.cause
        assert mapper.read("out/a.jpg") == before
    mapper.job(overrides=Overrides(overwrite=True, forget_hides=True))
    assert not mapper.hides("a.jpg")


def test_the_same_view_at_another_time_needs_overwrite_and_keeps_its_hide(mapper):
    mapper.hide()
    mapper.change("in/a.jpg", lambda pixels: pixels, exif=tags("11:00:00"), quality=85)
    mapper.job(failing=["a.jpg"])
    mapper.job(overrides=Overrides(overwrite=True))
    assert mapper.hides("a.jpg")


def test_another_cameras_picture_from_the_same_second_is_refused(mapper):
    before = mapper.read("out/a.jpg")
    mapper.shoot("in/a.jpg", exif=tags("10:00:00"))
    mapper.job(failing=["a.jpg"], overrides=Overrides(forget_hides=True))
    assert mapper.read("out/a.jpg") == before


def test_an_appeal_is_ruled_on_its_own_picture_after_a_renumbering(mapper):
    mapper.shoot("in/b.jpg", "in/c.jpg")
    mapper.job()
    ticket = mapper.appeal("b.jpg", (130, 170, 10, 10))
    mapper.move("in/b.jpg", "in/a.jpg")
    mapper.move("in/c.jpg", "in/b.jpg")
    mapper.job(prune=True)
    editor = Editor(Delivery.open(mapper.root / "out"))
    editor.rule(ticket, Ruling("open", "confirmed", "face", PLAIN), "first")
    assert (mapper.hides("a.jpg"), mapper.hides("b.jpg")) == (True, False)


def test_a_photo_that_gains_a_position_near_a_hidden_house_is_withheld(tmp_path):
    mapper = Mapper(tmp_path)
    mapper.shoot("in/a.jpg")
    mapper.job()
    mapper.rule(mapper.ask_to_hide(), "confirmed")
    mapper.job()
    exif = tags("10:00:00", north_m=0)
    del exif.get_ifd(IFD.GPSInfo)[GPS.GPSImgDirection]
    mapper.retag("in/a.jpg", exif)
    mapper.job(failing=["a.jpg"])
    assert not (tmp_path / "out/a.jpg").exists()


def test_an_export_finds_a_retagged_original_on_another_machine(mapper, monkeypatch, tmp_path):
    mapper.hide()
    mapper.run("export", "out", "-o", "decisions")
    monkeypatch.setenv("STREETVEIL_HOME", str(tmp_path / "other home"))
    mapper.retag("in/a.jpg", tags("12:00:00"))
    mapper.job(out="theirs", edits=tmp_path / "decisions/edits.json")
    assert mapper.is_hidden("in/a.jpg", "theirs/a.jpg", PLAIN)
