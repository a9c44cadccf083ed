"""The user's data folder: what it holds, how it is erased, and a job without it."""

import shutil
import stat

import pytest
from pipeline.mapper import SOLID, Mapper
from support import files_in, put
from web.listeners import PLAIN

from streetveil import StreetveilError


@pytest.fixture
def mapper(tmp_path):
    mapper = Mapper.delivered(tmp_path)
    mapper.hide("a.jpg")
    mapper.appeal("b.jpg", message="That is my daughter", contact="parent@example.org")
    return mapper


def travelling(mapper):
    """The photos whose hides reach a new output."""
    shutil.rmtree(mapper.root / "far", ignore_errors=True)
    mapper.job(out="far/away")
    return [n for n in "ab" if mapper.is_hidden(f"in/{n}.jpg", f"far/away/{n}.jpg", PLAIN)]


def test_the_command_says_where_the_folder_is_and_whose_hides_it_holds(mapper, home):
    printed = mapper.run("home").stdout
    assert str(home) in printed
    assert str(mapper.root / "out") in printed


def test_it_holds_no_pixels_and_nothing_that_an_appellant_wrote(mapper, home):
    held = b"".join(files_in(home).values())
    assert held
    for private in (b"daughter", b"example.org", b"JFIF", b"PNG"):
        assert private not in held


def test_only_its_owner_can_read_it(tmp_path, monkeypatch):
    monkeypatch.setenv("STREETVEIL_HOME", str(tmp_path / "new/home"))
    Mapper.delivered(tmp_path).hide()
    assert stat.S_IMODE((tmp_path / "new/home").stat().st_mode) == 0o700


def test_a_picture_is_erased_from_it_and_stays_hidden_in_its_delivery(mapper):
    mapper.run("home", "erase", "--picture", "in/a.jpg")
    assert travelling(mapper) == ["b"]
    mapper.job(settings=SOLID)
    assert mapper.hides("a.jpg")


def test_a_delivery_is_erased_from_it(mapper):
    mapper.run("home", "erase", "--delivery", "out.work")
    assert travelling(mapper) == []


@pytest.mark.slow
def test_erasing_fails_if_nothing_matches(mapper):
    mapper.shoot("other.jpg")
    for option in (("--picture", "other.jpg"), ("--delivery", "0123456789")):
        assert mapper.run("home", "erase", *option, status=1).stderr
    assert travelling(mapper) == ["a", "b"]


def test_a_lost_one_is_filled_again_by_the_next_job(mapper, home):
    shutil.rmtree(home)
    mapper.job()
    assert travelling(mapper) == ["a", "b"]


def test_a_damaged_one_stops_the_job(mapper, home):
    for name, data in files_in(home).items():
        put(home / name, data[:2000])
    with pytest.raises(StreetveilError, match=home.name):
        mapper.job(out="far/away")
    assert files_in(mapper.root / "far/away") == {}


def test_the_work_folder_serves_alone_if_none_can_be_made(tmp_path, monkeypatch):
    monkeypatch.setenv("STREETVEIL_HOME", str(put(tmp_path / "a file", "") / "home"))
    mapper = Mapper.delivered(tmp_path)
    mapper.hide()
    mapper.job(settings=SOLID)
    assert mapper.hides("a.jpg")
    assert mapper.findings() == {}
