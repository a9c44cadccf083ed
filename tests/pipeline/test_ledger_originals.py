"""A picture is known by its pixels, whatever happens to its name and its tags."""

import shutil

import cv2
import numpy as np
import pytest
from media.clips import write_clip
from pipeline.mapper import BONNET, FRAMES, SOLID, Mapper, picture_of, tags
from support import files_in, tool
from web.listeners import FACE, PLAIN, hide, key_of, save

from streetveil import Overrides, Settings

OTHER_VIEWS = {
    "cropped": ("a.jpg", lambda pixels: pixels[30:, 40:]),
    "cropped a little, to the same size": (
        "a.jpg",
        lambda pixels: cv2.resize(pixels[9:, 12:], (320, 240)),
    ),
    "cropped to another shape": ("a.jpg", lambda pixels: pixels[:200]),
    "turned": ("a.jpg", lambda pixels: pixels[::-1, ::-1]),
    "mirrored": ("a.jpg", lambda pixels: pixels[:, ::-1]),
    "re-centred": ("panorama.jpg", lambda pixels: np.roll(pixels, 100, 1)),
}
other_views = pytest.mark.parametrize(("name", "change"), OTHER_VIEWS.values(), ids=OTHER_VIEWS)


@pytest.fixture
def mapper(tmp_path):
    return Mapper.delivered(tmp_path)


def test_a_cropped_turned_or_recentred_original_is_not_published_over_its_hide(tmp_path):
    changes = {f"{at}{name}": change for at, (name, change) in enumerate(OTHER_VIEWS.values())}
    mapper = Mapper.delivered(tmp_path, *changes)
    for name, change in changes.items():
        mapper.hide(name)
        mapper.change(f"in/{name}", change)
    before = files_in(tmp_path / "out")
    message = mapper.blur(status=1).stderr
    assert "--forget-hides" in message
    assert all(name in message for name in changes)
    mapper.job(failing=changes)
    assert files_in(tmp_path / "out") == before
    mapper.job(overrides=Overrides(forget_hides=True))
    assert all(mapper.hides(name, FACE) and not mapper.hides(name) for name in changes)
    assert mapper.job().unchanged == len(changes)


@other_views
def test_another_view_is_an_update_if_nobody_hid_anything(tmp_path, name, change):
    mapper = Mapper.delivered(tmp_path, name)
    mapper.change(f"in/{name}", change)
    mapper.job()
    assert (mapper.hides(name, FACE), mapper.hides(name)) == (True, False)


def test_a_turned_original_is_refused_though_its_output_was_deleted(mapper):
    mapper.hide()
    shutil.rmtree(mapper.root / "out")
    mapper.change("in/a.jpg", OTHER_VIEWS["turned"][1])
    mapper.job(failing=["a.jpg"])
    assert list(files_in(mapper.root / "out")) == ["b.jpg"]


def test_a_trimmed_clip_is_not_published_over_its_hide(tmp_path):
    mapper, clip = Mapper(tmp_path), tmp_path / "in/clip.mp4"
    mapper.shoot("in/clip.mp4")
    frames = [np.roll(picture_of(clip), 20 * at, 1) for at in range(FRAMES + 1)]
    write_clip(clip, frames[:-1], audio=False)
    mapper.job()
    mapper.hide("clip.mp4")
    before = files_in(tmp_path / "out")
    write_clip(clip, frames[1:], audio=False)
    mapper.job(failing=["clip.mp4"])
    assert files_in(tmp_path / "out") == before


@pytest.mark.parametrize(("scale", "quality"), [(2, 90), (0.75, 90), (1, 60)])
def test_a_hide_follows_a_resized_or_recompressed_copy(mapper, scale, quality):
    mapper.appeal()
    mapper.change(
        "in/a.jpg", lambda one: cv2.resize(one, None, None, scale, scale), quality=quality
    )
    scaled = [scale * value for value in PLAIN]
    for settings in (None, SOLID):
        mapper.job(settings=settings)
        assert mapper.hides("a.jpg", scaled)
    assert mapper.findings() == {}
    mapper.job(out="far/away")
    assert mapper.is_hidden("in/a.jpg", "far/away/a.jpg", scaled)


def test_a_hide_follows_a_photo_that_is_retagged_and_renamed(mapper):
    mapper.hide()
    mapper.retag("in/a.jpg", tags(Copyright="The town"))
    mapper.move("in/a.jpg", "in/c.jpg")
    mapper.blur()
    assert mapper.hides("c.jpg")
    assert b"The town" in mapper.read("out/c.jpg")


@pytest.mark.parametrize("orientation", [3, 6, 7])
@pytest.mark.parametrize("name", ["a.jpg", "c.jpg"])
def test_a_hide_stays_on_its_pixels_under_another_orientation_tag(mapper, name, orientation):
    mapper.hide()
    mapper.retag("in/a.jpg", tags(Orientation=orientation))
    mapper.move("in/a.jpg", f"in/{name}")
    mapper.job(prune=True)
    assert mapper.hides(name)
    assert mapper.findings() == {}


def test_a_hide_follows_a_clip_that_is_retagged_and_renamed(tmp_path):
    mapper = Mapper.delivered(tmp_path, "clip.mp4")
    mapper.hide("clip.mp4")
    old, new = tmp_path / "in/clip.mp4", tmp_path / "in/named.mp4"
    tool("ffmpeg", "-i", old, "-c", "copy", "-metadata", "copyright=The town", new)
    old.unlink()
    mapper.job()
    assert mapper.hides("named.mp4")


def test_a_second_card_at_the_same_path_never_replaces_the_first(tmp_path):
    mapper, names = Mapper(tmp_path), ("a.jpg", "clip.mp4", "panorama.jpg")
    mapper.shoot(*(f"in/{name}" for name in names), exif=tags("10:00:00"))
    mapper.job(settings=Settings(strip_metadata=True))
    first = files_in(tmp_path / "out")
    mapper.shoot(*(f"in/{name}" for name in (*names, "z.jpg")), exif=tags("15:00:00"))
    assert "--overwrite" in mapper.blur(status=1).stderr
    # It is refused again, though some of it has been published by now.
    mapper.job(failing=names, prune=True)
    assert first.items() < files_in(tmp_path / "out").items()
    mapper.job(overrides=Overrides(overwrite=True))
    assert not any(mapper.hides(name) for name in names)


def test_a_corrected_clock_and_renumbered_photos_are_updates(tmp_path):
    mapper = Mapper(tmp_path)
    for at in range(4):
        mapper.shoot(f"in/{at}.jpg", exif=tags(f"10:00:0{at}"))
    mapper.job()
    mapper.hide("2.jpg", BONNET)
    mapper.retag("in/0.jpg", tags("11:00:00"))
    for at in (2, 3):
        mapper.move(f"in/{at}.jpg", f"in/{at - 1}.jpg")
    mapper.blur("in", "--prune")
    assert sorted(files_in(tmp_path / "out")) == ["0.jpg", "1.jpg", "2.jpg"]
    assert b"11:00:00" in mapper.read("out/0.jpg")
    assert [mapper.hides(f"{at}.jpg", BONNET) for at in range(3)] == [False, True, False]
    assert mapper.findings() == {}


@pytest.mark.parametrize("suffix", ["jpg", "mp4"])
def test_two_files_that_swap_names_keep_their_own_hides(tmp_path, suffix):
    a, b = f"a.{suffix}", f"b.{suffix}"
    mapper = Mapper.delivered(tmp_path, a, b)
    mapper.hide(a)
    for old, new in ((a, "aside"), (b, a), ("aside", b)):
        mapper.move(f"in/{old}", f"in/{new}")
    mapper.job()
    assert (mapper.hides(a), mapper.hides(b)) == (False, True)


def test_a_new_photo_may_take_the_number_of_one_that_moved_up(mapper):
    mapper.hide()
    mapper.move("in/b.jpg", "in/c.jpg")
    mapper.move("in/a.jpg", "in/b.jpg")
    mapper.shoot("in/a.jpg")
    mapper.job()
    assert [mapper.hides(f"{name}.jpg") for name in "abc"] == [False, True, False]


def test_one_copied_photo_does_not_bring_its_runs_zone_to_a_whole_folder(mapper):
    mapper.hide(bbox=BONNET, scope="run")
    mapper.job()
    mapper.shoot("in/best/x.jpg", "in/best/y.jpg")
    shutil.copy(mapper.root / "in/a.jpg", mapper.root / "in/best")
    mapper.blur()
    assert [mapper.hides(f"best/{name}.jpg", BONNET) for name in "axy"] == [True, False, False]


def test_a_box_and_a_sign_off_follow_a_renamed_file_but_not_a_larger_copy(mapper):
    def list_reviewed():
        return [one["name"] for one in http.get("/api/queue?state=reviewed").json()["rows"]]

    with mapper.review() as (_, http):
        save(http, "a.jpg", hide(PLAIN))
        http.put(f"/api/files/{key_of('a.jpg')}", json={"sets": {}, "reviewed": True})
        mapper.move("in/a.jpg", "in/c.jpg")
        mapper.job(prune=True)
        assert list_reviewed() == ["c.jpg"]
        (edit,) = http.get(f"/api/files/{key_of('c.jpg')}").json()["sets"]["file"]["edits"]
        assert save(http, "c.jpg", edit | {"bbox": BONNET}).is_success
        assert (mapper.hides("c.jpg"), mapper.hides("c.jpg", BONNET)) == (False, True)
        assert save(http, "c.jpg").is_success
        assert mapper.job().unchanged == 2
        assert not mapper.hides("c.jpg", BONNET)
        mapper.change("in/c.jpg", lambda pixels: cv2.resize(pixels, (640, 480)))
        mapper.job()
        assert list_reviewed() == []


def test_a_hide_follows_a_recompressed_photo_whose_backup_lies_beside_it(mapper):
    mapper.hide()
    shutil.copy(mapper.root / "in/a.jpg", mapper.root / "in/a (original).jpg")
    mapper.change("in/a.jpg", lambda pixels: pixels, quality=60)
    mapper.job()
    assert mapper.hides("a.jpg")


def test_a_crop_is_refused_though_its_backup_lies_beside_it(mapper):
    mapper.hide()
    shutil.copy(mapper.root / "in/a.jpg", mapper.root / "in/a (original).jpg")
    mapper.change("in/a.jpg", OTHER_VIEWS["cropped"][1])
    mapper.job(failing=["a.jpg"])
    assert mapper.is_hidden("in/a (original).jpg", "out/a.jpg", PLAIN)


def rename_photos(mapper):
    for name in "ab":
        mapper.move(f"in/{name}.jpg", f"in/monday-{name}.jpg")


def retag_photos(mapper):
    for name in "ab":
        mapper.retag(f"in/{name}.jpg", tags(Copyright="The town"))


def keep_one_photo_and_rename_it(mapper):
    rename_photos(mapper)
    (mapper.root / "in/monday-b.jpg").unlink()
    mapper.job(prune=True)


@pytest.mark.parametrize("change", [rename_photos, retag_photos, keep_one_photo_and_rename_it])
def test_a_renamed_folder_is_known_by_its_pictures_and_keeps_its_zone(mapper, change):
    mapper.hide(bbox=BONNET, scope="run")
    mapper.job()
    change(mapper)
    mapper.move("in", "archive")
    mapper.shoot("archive/new.jpg")
    mapper.job("archive")
    assert mapper.is_hidden("archive/new.jpg", "out/new.jpg", BONNET)


def test_a_hide_that_was_taken_back_stays_so_through_a_second_new_copy(mapper):
    mapper.hide()
    for quality in (80, 60):
        mapper.change("in/a.jpg", lambda pixels: pixels, quality=quality)
        mapper.job()
        assert mapper.hides("a.jpg") == (quality == 80)
        mapper.save("a.jpg")
