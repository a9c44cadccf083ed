"""The main job, through the installed command."""

import json
import os
import resource
import stat
import subprocess
import sys

import numpy as np
import pytest
from media import samples
from PIL import Image, ImageOps
from support import (
    KEY,
    box,
    coco,
    detail_left,
    encoded,
    files_in,
    pixels_of,
    put,
    record_of,
    streetveil,
    texture,
)

from streetveil import Machines, UsageError, blur_files, demo, read_settings
from streetveil.media.orientation import stored_from_upright

FACE = (100, 60, 80, 100)
ONE = Machines(workers=1)


def folder_of(tmp_path, *names):
    for at, name in enumerate(names):
        put(tmp_path / "in" / name, encoded(texture(seed=at)))
    listed = coco(
        tmp_path / "found.json",
        dict.fromkeys(names, (320, 240)),
        [box(name, FACE, score=0.9) for name in names],
    )
    return tmp_path / "in", tmp_path / "out", listed


def test_a_folder_is_mirrored_and_every_file_accounted_for(tmp_path):
    names = [
        "a.JPG",
        "deep/er/[b] été (1).jpeg",
        "wrong.png",
        "x" * 251 + ".jpg",
        os.fsdecode(b"caf\xe9.jpg"),
    ]
    source, out, listed = folder_of(tmp_path, *names)
    put(source / "poses.csv", "file,time_s\n")
    put(source / "cut.jpg", encoded(texture())[:300])
    os.mkfifo(source / "pipe.jpg")
    (source / "dangling.jpg").symlink_to("nowhere")
    (source / "deep/loop").symlink_to(source)

    done = streetveil("blur", source, "-o", out, "--detections", listed, status=1)

    assert sorted(files_in(out)) == sorted(names)
    assert all(
        detail_left(pixels_of(source / name), pixels_of(out / name), FACE) < 0.1 for name in names
    )
    assert "Wrote 5 redacted files" in done.stdout
    assert "3 failed, 1 skipped" in done.stdout
    assert "Hid 5 regions taken for faces and 0 regions taken for plates" in done.stdout
    assert f"{source / 'cut.jpg'}: damaged or cut short" in done.stderr
    assert record_of(out, "cut.jpg")["status"] == "failed"
    assert stat.S_IMODE((tmp_path / "out.work").stat().st_mode) == 0o700
    record = record_of(out, "a.JPG")
    assert record["format_version"] == 1
    assert [(one["rect"], one["reason"]) for one in record["regions"]] == [
        ([94, 52, 186, 168], "detected")
    ]
    assert record["blurred_share"] == pytest.approx(92 * 116 / 320 / 240)
    assert record["over_budget"]


def test_links_to_files_and_folders_are_followed(tmp_path):
    source, out, _ = folder_of(tmp_path, "a.jpg")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/b.jpg").symlink_to(source / "a.jpg")
    (tmp_path / "links/sub").symlink_to(source)
    assert blur_files(tmp_path / "links", out, machines=ONE).ok
    assert sorted(files_in(out)) == ["b.jpg", "sub/a.jpg"]


def test_one_scene_under_all_eight_orientations(tmp_path):
    upright = np.array(demo.draw_demo_picture())
    for orientation in range(1, 9):
        stored = np.ascontiguousarray(stored_from_upright(upright, orientation))
        path = put(
            tmp_path / f"in/{orientation}.jpg", encoded(stored, exif=samples.exif(orientation))
        )
        assert (
            np.abs(np.array(ImageOps.exif_transpose(Image.open(path))).astype(int) - upright).mean()
            < 3
        )
    streetveil("blur", tmp_path / "in", "-o", tmp_path / "out")
    for path in (tmp_path / "out").iterdir():
        shown = np.array(ImageOps.exif_transpose(Image.open(path)))
        face, plate, sign = (
            detail_left(upright, shown, (x0, y0, x1 - x0, y1 - y0))
            for x0, y0, x1, y1 in (demo.FACE_XYXY, demo.PLATE_XYXY, demo.SIGN_XYXY)
        )
        assert max(face, plate) < 0.15 < 0.8 < sign


def test_detect_and_then_blur_gives_the_same_bytes_as_blur(tmp_path):
    demo.write_demo(tmp_path / "in")
    put(tmp_path / "in/bad.png", b"\x89PNG\r\n\x1a\n")
    key, found = put(tmp_path / "key", KEY), tmp_path / "found.json"
    assert "bad.png: damaged" in streetveil("detect", tmp_path / "in", "-o", found, status=1).stderr
    streetveil("blur", tmp_path / "in", "-o", tmp_path / "one", "--key-file", key, status=1)
    streetveil(
        "blur",
        tmp_path / "in",
        "-o",
        tmp_path / "two",
        "--key-file",
        key,
        "--detections",
        found,
        status=1,
    )
    assert files_in(tmp_path / "one") == files_in(tmp_path / "two")
    assert [image["file_name"] for image in json.loads(found.read_text())["images"]] == [
        "street.jpg"
    ]
    assert not (tmp_path / "one.work/key").exists()


def test_an_unlisted_or_resized_input_fails_and_its_older_output_stays(tmp_path):
    source, out, listed = folder_of(tmp_path, "a.jpg", "b.jpg", "c.jpg")
    assert blur_files(source, out, detections=listed, machines=ONE).published == 3
    before = files_in(out)
    coco(listed, {"a.jpg": (320, 240), "b.jpg": (240, 320)})
    causes = {
        one.name: one.cause
        for one in blur_files(source, out, detections=listed, machines=ONE).failures
    }
    assert "lists it at 240 x 320" in causes["b.jpg"]
    assert "does not list it" in causes["c.jpg"]
    assert all(files_in(out)[name] == before[name] for name in ("b.jpg", "c.jpg"))


def test_options_override_the_config_and_means_warns_on_every_run(tmp_path):
    source, out, listed = folder_of(tmp_path, "a.jpg")
    config = put(tmp_path / "c.toml", 'style = "Means"\n[thresholds]\nface = 0.95\n')
    arguments = ("blur", source, "-o", out, "--detections", listed, "--config", config)
    assert "Hid 0 regions taken for faces" in streetveil(*arguments).stdout
    done = streetveil(*arguments, "--threshold", "0.5")
    assert "Hid 1 region taken for faces" in done.stdout
    assert "warning: The style 'means'" in done.stderr


@pytest.mark.parametrize("threshold", [1, 1.5, -0.1, float("nan")])
def test_a_threshold_that_could_hide_nothing_is_refused(threshold):
    with pytest.raises(UsageError, match="threshold"):
        read_settings(threshold=threshold)


def test_a_config_that_names_a_model_is_told_of_the_option(tmp_path):
    with pytest.raises(UsageError, match="Give --model"):
        read_settings(put(tmp_path / "c.toml", 'model = "open"'))


def test_wrong_usage_exits_with_two_and_writes_nothing(tmp_path):
    source, out, _ = folder_of(tmp_path, "a.jpg")
    assert (
        "could hide nothing"
        in streetveil("blur", source, "-o", out, "--threshold", "1", status=2).stderr
    )
    assert (
        "treshold is not a known key"
        in streetveil(
            "blur",
            source,
            "-o",
            out,
            "--config",
            put(tmp_path / "c.toml", "treshold = 0.2"),
            status=2,
        ).stderr
    )
    assert (
        "cannot use a GPU"
        in streetveil("blur", source, "-o", out, "--device", "cuda", status=2).stderr
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.toml", "found.json", "in"]


@pytest.mark.parametrize(
    ("inputs", "out", "options", "cause"),
    [
        (["in"], "in", {}, "overwritten"),
        (["in/a.jpg"], "in", {}, "overwritten"),
        (["in"], "in/sub", {}, "overwritten"),
        (["in"], "alias", {}, "overwritten"),
        (["in"], "linked", {}, "overwritten"),
        (["in", "in/sub"], "out", {}, "both be written"),
        (["in/a.jpg", "in/sub/a.jpg"], "out", {}, "both be written"),
        (["gone"], "out", {}, "no such file"),
        (["in"], "out", {"work": "out/work"}, "private"),
        (["in"], "found.json", {}, "is a file"),
        (["in"], "out", {"key_file": "short"}, "32 bytes"),
        (["in"], "s3://bucket/out", {}, "Give --work"),
    ],
)
def test_a_layout_that_could_lose_or_leak_is_refused(
    tmp_path, monkeypatch, inputs, out, options, cause
):
    source, _, _ = folder_of(tmp_path, "a.jpg", "sub/a.jpg")
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "short", b"key")
    (tmp_path / "alias").symlink_to(source)
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/sub").symlink_to(source / "sub")
    before = files_in(source)
    with pytest.raises(UsageError, match=cause):
        blur_files(inputs, out, **options)
    assert files_in(source) == before


def test_swapped_folders_are_refused_and_strangers_in_the_output_are_named(tmp_path):
    source, out, listed = folder_of(tmp_path, "a.jpg")
    put(out / "old.jpg", encoded(texture()))
    assert "such as old.jpg" in blur_files(source, out, detections=listed, machines=ONE).warnings[0]
    with pytest.raises(UsageError, match="holds the originals"):
        blur_files(out, source)
    refused = streetveil("blur", source, "-o", out, "--json", out / "report.json", status=2)
    assert "published folder" in refused.stderr


def test_an_output_folder_inside_the_input_is_not_blurred_again(tmp_path):
    source, _, listed = folder_of(tmp_path, "a.jpg")
    for _ in range(2):
        summary = blur_files(source, source / "blurred", detections=listed, machines=ONE)
        assert (summary.published, summary.skipped, summary.failures) == (1, 0, ())


def test_a_full_disk_publishes_nothing_partial(tmp_path):
    source, out, listed = folder_of(tmp_path, "large.jpg", "small.jpg")
    blur_files(source, out, detections=listed, machines=ONE)
    before = files_in(out)
    put(source / "large.jpg", encoded(texture(), quality=100, subsampling=0))

    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))

    done = streetveil(
        "blur", source, "-o", out, "--detections", listed, status=1, preexec_fn=with_little_room
    )
    assert "large.jpg: File too large. Free some space" in done.stderr
    assert files_in(out) == before


def test_a_narrow_box_and_one_cut_by_the_edge_still_hide_their_plates(tmp_path):
    picture = texture()
    put(tmp_path / "in/a.png", encoded(picture, "PNG"))
    plates = [
        box("a.png", (107.8, 100, 88.4, 22), "plate"),
        box("a.png", (-30, 20, 60, 22), "plate"),
        box("a.png", (290, 230, 60, 22), "plate"),
    ]
    blur_files(
        tmp_path / "in",
        tmp_path / "out",
        detections=coco(tmp_path / "d.json", {"a.png": (320, 240)}, plates),
        machines=ONE,
    )
    after = pixels_of(tmp_path / "out/a.png")
    assert all(
        detail_left(picture, after, one) < 0.2
        for one in [(101, 100, 102, 22), (0, 20, 30, 22), (290, 230, 30, 10)]
    )
    assert np.array_equal(after[130:220], picture[130:220])


def test_edits_hide_and_keep_and_hiding_wins(tmp_path):
    source, out, listed = folder_of(tmp_path, "mural/a.jpg", "mural/b.jpg", "other/a.jpg")
    edits = [
        {"action": "keep", "run": "mural", "bbox": [80, 40, 120, 140]},
        {"action": "hide", "file": "mural/b.jpg", "bbox": [110, 70, 30, 30], "label": "tattoo"},
    ]
    path = put(tmp_path / "edits.json", json.dumps({"format_version": 1, "edits": edits}))
    summary = blur_files(source, out, detections=listed, edits=path, machines=ONE)
    assert np.array_equal(pixels_of(out / "mural/a.jpg"), pixels_of(source / "mural/a.jpg"))
    assert (
        detail_left(
            pixels_of(source / "mural/b.jpg"), pixels_of(out / "mural/b.jpg"), (110, 70, 30, 30)
        )
        < 0.2
    )
    assert (
        detail_left(pixels_of(source / "other/a.jpg"), pixels_of(out / "other/a.jpg"), FACE) < 0.1
    )
    assert summary.ok


def test_the_library_loads_no_extra_and_turns_telemetry_off():
    program = (
        "import os, sys, streetveil\n[getattr(streetveil, name) for name in"
        " streetveil.__all__]\nprint(os.environ['ORT_DISABLE_TELEMETRY'], {'torch', 'ray',"
        " 'fastapi', 'uvicorn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        "1",
        "set()",
    ]


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("format_", ["JPEG", "PNG", "WEBP"])
def test_stripping_metadata_may_leave_no_tag_at_all(tmp_path, format_, order):
    name, exif = f"a.{format_.lower()}", Image.Exif()
    exif.endian, exif[0x013B] = order, "The photographer"
    source, out, listed = folder_of(tmp_path, name)
    put(source / name, encoded(texture(), format_, exif=exif.tobytes()))
    settings = read_settings(strip_metadata=True)
    assert blur_files(source, out, detections=listed, settings=settings, machines=ONE).ok
    assert b"photographer" in (source / name).read_bytes()
    assert b"photographer" not in (out / name).read_bytes()
