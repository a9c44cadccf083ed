"""A delivery remembers what decides its hiding, and a job that would hide nothing is an error."""

import json
import shutil

import pytest
from PIL import Image
from PIL.ExifTags import IFD
from pipeline.mapper import AROUND_FACE, BONNET, HOUSE, SIZE, SOLID, Mapper
from release.survey import FROZEN
from support import KEY, box, coco, files_in, put, record_of
from web.listeners import FACE, PLAIN, WEAK, hide

from streetveil import Settings, StreetveilError

NADIR = (0, 236, 512, 20)


@pytest.fixture
def mapper(tmp_path):
    return Mapper(tmp_path)


def has_gps(path):
    with Image.open(path) as image:
        return bool(image.getexif().get_ifd(IFD.GPSInfo))


def test_a_later_job_masks_and_strips_as_the_first_did_and_says_so(mapper):
    mapper.drive("in/monday")
    mapper.job(settings=Settings(mask=mapper.mask(), strip_metadata=True))
    mapper.drive("in/tuesday")
    (took,) = (one for one in mapper.blur().stdout.splitlines() if "from the earlier job" in one)
    assert "mask" in took
    assert "strip" in took
    for name in ("monday/a.jpg", "tuesday/a.jpg"):
        assert mapper.hides(name, BONNET)
        assert not has_gps(mapper.root / "out" / name)
    assert mapper.findings() == {}


def test_a_reset_starts_from_the_defaults_and_keeps_what_people_hid(mapper):
    mapper.drive("in")
    mapper.job(settings=Settings(mask=mapper.mask(), strip_metadata=True))
    mapper.hide()
    assert "from the earlier job" not in mapper.blur("in", "--reset").stdout
    assert mapper.job().unchanged == 2
    assert not mapper.hides("a.jpg", BONNET)
    assert has_gps(mapper.root / "out/a.jpg")
    assert mapper.hides("a.jpg")


def test_a_setting_that_is_given_replaces_only_itself(mapper):
    mapper.drive("in")
    mapper.job(settings=Settings(mask=mapper.mask(), strip_metadata=True))
    mapper.job(settings=SOLID)
    assert not has_gps(mapper.root / "out/a.jpg")
    # A default counts too, if it is spelt out.
    mapper.job(settings=Settings(strip_metadata=False))
    assert has_gps(mapper.root / "out/a.jpg")
    assert mapper.hides("a.jpg", BONNET)
    assert record_of(mapper.root / "out", "a.jpg")["settings"]["style"] == "solid"


def test_a_threshold_for_one_class_leaves_the_other_as_it_was(mapper):
    mapper.shoot("in/a.jpg")
    weak = [box("a.jpg", WEAK, score=0.1), box("a.jpg", PLAIN, "plate", score=0.1)]
    listed = coco(mapper.root / "weak.json", {"a.jpg": SIZE}, weak)
    for thresholds in ({"face": 0.06}, {"plate": 0.06}):
        mapper.job(detections=listed, settings=Settings(thresholds=thresholds))
        assert mapper.hides("a.jpg", WEAK)
    assert mapper.hides("a.jpg", PLAIN)


def test_a_threshold_for_all_classes_replaces_an_earlier_one_for_faces(mapper):
    mapper.shoot("in/a.jpg")
    mapper.job(settings=Settings(thresholds={"face": 0.9}))
    assert not mapper.hides("a.jpg", FACE)
    mapper.job(settings=Settings(threshold=0.3))
    assert mapper.hides("a.jpg", FACE)


def test_a_later_panorama_gets_the_nadir_cap(mapper):
    mapper.shoot("in/panorama1.jpg")
    mapper.job(settings=Settings(nadir_deg=30))
    mapper.shoot("in/panorama2.jpg")
    assert mapper.job().unchanged == 1
    assert mapper.hides("panorama2.jpg", NADIR)


def test_a_later_clip_is_masked_though_the_masks_file_is_gone(mapper):
    mapper.shoot("in/a.jpg")
    mapper.job(settings=Settings(mask=mapper.mask()))
    (mapper.root / "mask.png").unlink()
    mapper.shoot("in/clip.mp4")
    mapper.job()
    assert mapper.hides("a.jpg", BONNET)
    assert mapper.hides("clip.mp4", BONNET)


def test_the_key_file_is_remembered(mapper):
    mapper.shoot("in/a.jpg")
    mapper.job(settings=Settings(style="mosaic"), key_file=put(mapper.root / "key", KEY))
    before = files_in(mapper.root / "out")
    shutil.rmtree(mapper.root / "out")
    mapper.job()
    assert files_in(mapper.root / "out") == before


def test_the_model_is_remembered(mapper):
    for name in ("a.jpg", "b.jpg"):
        put(mapper.root / "in" / name, (FROZEN / "originals/run" / name).read_bytes())
        mapper.job(detections=None, model=FROZEN / "model" if name == "a.jpg" else None)
    first, second = (record_of(mapper.root / "out", name)["model"] for name in ("a.jpg", "b.jpg"))
    assert first == second
    assert "squares" in str(second)


def test_the_poses_are_remembered(mapper):
    mapper.shoot("in/a.jpg")
    rows = "file,time_s,east_m,north_m,up_m,heading_deg,focal_px\n"
    rows += "in/a.jpg,0,0,0,0,0,250\nin/b.jpg,1,0,4,0,0,250"
    mapper.job(poses=put(mapper.root / "poses.csv", rows))
    mapper.rule(mapper.ask_to_hide({"east_m": 0, "north_m": 60, "radius_m": 3}), "confirmed")
    mapper.shoot("in/b.jpg")
    mapper.job()
    assert mapper.hides("a.jpg", HOUSE)
    assert mapper.hides("b.jpg", HOUSE)


@pytest.mark.parametrize("name", ["a.jpg", "clip.mp4"])
def test_given_boxes_stay_until_a_model_is_named(tmp_path, name):
    mapper = Mapper.delivered(tmp_path, name)
    mapper.job(detections=None, settings=SOLID)
    assert mapper.hides(name, FACE)
    mapper.job(detections=None, model=FROZEN / "model")
    assert not mapper.hides(name, FACE)


def test_an_edits_file_that_is_left_out_goes_on_hiding_and_stops_sparing(mapper):
    mapper.shoot("in/a.jpg")
    keep = {"action": "keep", "file": "a.jpg", "bbox": AROUND_FACE}
    mapper.job(edits=mapper.edits(hide(PLAIN, file="a.jpg"), keep))
    assert (mapper.hides("a.jpg"), mapper.hides("a.jpg", FACE)) == (True, False)
    mapper.job()
    assert (mapper.hides("a.jpg"), mapper.hides("a.jpg", FACE)) == (True, True)


def with_heads(mapper):
    """A detections file with the classes `head` and `plate`."""
    mapper.shoot("in/a.jpg")
    found = [box("a.jpg", FACE), box("a.jpg", PLAIN, "plate")]
    document = json.loads(coco(mapper.root / "heads.json", {"a.jpg": SIZE}, found).read_text())
    document["categories"][1]["name"] = "head"
    put(mapper.root / "heads.json", json.dumps(document))
    return ("blur", "in", "-o", "out", "--detections", "heads.json", "--workers", 1)


def test_an_unknown_class_is_an_error_whose_remedy_works(mapper):
    command = with_heads(mapper)
    message = mapper.run(*command, status=1).stderr
    assert "--class-map head=face" in message
    assert "head=drop" in message
    assert files_in(mapper.root / "out") == {}
    mapper.run(*command, "--class-map", "head=face")
    assert mapper.hides("a.jpg", FACE)


@pytest.mark.slow
def test_a_class_can_be_dropped(mapper):
    mapper.run(*with_heads(mapper), "--class-map", "head=drop")
    assert (mapper.hides("a.jpg", FACE), mapper.hides("a.jpg", PLAIN)) == (False, True)


def test_boxes_that_are_shares_of_the_picture_are_an_error(mapper):
    mapper.shoot("in/a.jpg")
    found = [box("a.jpg", (0.6, 0.7, 0.5, 0.4))]
    with pytest.raises(StreetveilError, match="shares of the picture"):
        mapper.job(detections=coco(mapper.root / "shares.json", {"a.jpg": SIZE}, found))


def test_inputs_without_a_picture_or_video_are_wrong_usage(mapper):
    put(mapper.root / "in/notes.txt", "Monday")
    assert "picture" in mapper.run("blur", "in", "-o", "out", status=2).stderr
    assert files_in(mapper.root / "out") == {}


def test_a_folder_keeps_its_mask_after_another_was_blurred_without_one(mapper):
    mapper.shoot("in/a.jpg", "bicycle/b.jpg")
    mapper.job(settings=Settings(mask=mapper.mask()))
    mapper.job("bicycle", reset=True)
    mapper.job()
    assert mapper.hides("a.jpg", BONNET)


@pytest.mark.parametrize("laxer", ["keep_mask", "threshold"])
def test_a_rerun_of_one_folder_does_not_take_the_laxer_setting_of_another(mapper, laxer):
    mapper.shoot("in/a.jpg", "bicycle/b.jpg")
    mapper.job()
    value = mapper.mask(AROUND_FACE) if laxer == "keep_mask" else 0.9
    mapper.job("bicycle", settings=Settings(**{laxer: value}))
    mapper.job()
    assert mapper.hides("a.jpg", FACE)
