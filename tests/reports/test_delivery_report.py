"""What goes with a delivery: the report, the regions, and the preview."""

import base64
import csv
import re
import shutil

import numpy as np
from media.clips import frames_of, write_clip
from PIL import Image
from pycocotools.coco import COCO
from support import (
    ROOT,
    box,
    coco,
    detail_left,
    encoded,
    files_in,
    needs,
    pixels_of,
    put,
    record_of,
    streetveil,
    texture,
    tool,
)
from web.listeners import FACE, MARKUP, PLAIN, appeal, hide, listener, save

from streetveil import demo

A = "run/a.jpg"


def pictures_in(page):
    """Each picture of a report, by the name in its caption."""
    found = re.findall(r'base64,([^"]+)">(?:</a>)?<figcaption>([^:,]+)', page)
    return {name: pixels_of(base64.b64decode(data)) for data, name in found}


def test_the_report_says_what_was_done_and_shows_no_original_pixel(job):
    def report(status):
        streetveil(
            "report", job.work, "-o", job.root / "report.html", "--workers", 1, status=status
        )
        return (job.root / "report.html").read_text()

    with listener("review", job.out) as (_, review), listener("appeals", job.out) as (_, public):
        save(review, A, hide(PLAIN))
        appeal(public, A, FACE, kind="blur", message="private words", contact="private address")
    page = report(0)
    (command,) = re.findall(r"```bash\n(.*)\n", (ROOT / "docs/verify.md").read_text())
    digest = tool("sh", "-c", f"cd '{job.out}' && {command}").split()[0].decode()
    for text in (
        "destroyed. Files: 4.",
        "There is no audit",
        "await a decision: 1",
        "Signature",
        digest,
    ):
        assert text in page
    assert not any(text in page for text in ("private", MARKUP, "://"))
    original, shown = pixels_of(job.root / "in" / A), pictures_in(page)
    assert len(shown) == 4
    assert max(detail_left(original, shown[A], place) for place in (FACE, PLAIN)) < 0.15

    shutil.copy(job.root / "in" / A, job.out / A)
    put(job.root / "in/late.jpg", encoded(texture()))
    page = report(1)
    assert all(text in page for text in ("Do not release", "exposed", "unaccounted"))
    assert A not in pictures_in(page)


def test_regions_are_exported_for_other_tools(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    put(tmp_path / "in/run/turned.jpg", encoded(texture(), exif=exif))
    put(tmp_path / "in/pano.png", encoded(texture(640, 320), "PNG"))
    boxes = [box("run/turned.jpg", (20, 200, 40, 60)), box("pano.png", (620, 100, 40, 40), "plate")]
    found = coco(tmp_path / "d.json", {"run/turned.jpg": (240, 320), "pano.png": (640, 320)}, boxes)
    streetveil(
        "blur",
        "in",
        "-o",
        "out",
        "--detections",
        found,
        "--nadir",
        18,
        "--workers",
        1,
        cwd=tmp_path,
    )
    streetveil(
        "export", "out.work", "-o", "e", "--regions", "coco", "--regions", "CSV,masks", cwd=tmp_path
    )
    exported = COCO(tmp_path / "e/regions.json")
    listed = [
        (exported.cats[one["category_id"]]["name"], one["bbox"]) for one in exported.anns.values()
    ]
    assert listed == [
        ("plate", [617, 97, 46, 46]),
        ("other", [0, 288, 640, 32]),
        ("face", [17, 195, 46, 70]),
    ]
    assert exported.annToMask(exported.anns[1])[120, [0, 320, 639]].tolist() == [1, 0, 1]
    rows = list(csv.DictReader((tmp_path / "e/regions.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["file"], row["label"], row["x"]) for row in rows] == [
        ("pano.png", "plate", "617"),
        ("pano.png", "nadir", "0"),
        ("run/turned.jpg", "face", "17"),
    ]
    for name, least in (("pano.png", 0), ("run/turned.jpg", 30)):
        mask = pixels_of(tmp_path / f"e/masks/{name}.png")[..., 0]
        change = np.abs(
            pixels_of(tmp_path / "in" / name).astype(int) - pixels_of(tmp_path / "out" / name)
        ).max(2)
        assert (change[mask == 255].max() <= least, (change[mask == 0] > 0).mean() > 0.7) == (
            True,
            True,
        )
    assert (tmp_path / "e/masks-odm/run/turned_mask.png").exists()


@needs("ffmpeg")
def test_a_preview_does_a_sample_and_leaves_the_output_alone(tmp_path):
    for at in range(30):
        put(tmp_path / f"in/{at:02}.jpg", encoded(texture(96, 64, at)))
    write_clip(tmp_path / "in/0.mp4", [texture(96, 64)] * 90)
    done = streetveil("blur", "in", "-o", "out", "--preview", "--workers", 1, cwd=tmp_path)
    assert "out.preview.html" in done.stdout
    sample = files_in(tmp_path / "out.preview")
    assert (
        len(sample),
        max(sample) > "24",
        list(tmp_path.glob("out")),
        list(tmp_path.glob("out.work")),
    ) == (8, True, [], [])
    assert len(list(frames_of(tmp_path / "out.preview/0.mp4"))) <= 30
    page = (tmp_path / "out.preview.html").read_text()
    assert (set(pictures_in(page)), "It passed." in page) == (set(sample), True)
    done = streetveil("report", "out.preview", "-o", "r.html", "--workers", 1, cwd=tmp_path)
    assert "only the start was written: 1" in done.stdout

    again = ("in/29.jpg", "in/0.mp4", "--hide", "plates")
    streetveil("blur", *again, "-o", "out", "--preview", "--workers", 1, cwd=tmp_path)
    page = (tmp_path / "out.preview.html").read_text()
    assert set(pictures_in(page)) == set(files_in(tmp_path / "out.preview")) == {"29.jpg", "0.mp4"}
    assert "Faces were not looked for." in page


def test_no_result_replaces_a_picture_and_no_work_folder_lands_in_a_delivery(tmp_path):
    original = put(tmp_path / "in/a.jpg", encoded(texture())).read_bytes()
    put(tmp_path / "in/a.png", encoded(texture(), "PNG"))
    streetveil("blur", "in", "-o", "out", "--workers", 1, cwd=tmp_path)
    for command in ("report out -o", "detect in -o", "verify in out --json", "plot out.work -o"):
        done = streetveil(*command.split(), "in/a.jpg", cwd=tmp_path, status=2)
        assert "named like a picture" in done.stderr
    assert (tmp_path / "in/a.jpg").read_bytes() == original
    done = streetveil("blur", "in/a.jpg", "-o", "out/more", cwd=tmp_path, status=2)
    assert "another --work" in done.stderr
    assert len(list((tmp_path / "out").iterdir())) == 2
    done = streetveil("export", "out", "-o", "e", "--regions", "masks", cwd=tmp_path)
    assert "names clash" in done.stdout


def test_one_photo_is_written_to_one_file_which_can_be_checked_and_edited(tmp_path):
    photo = demo.write_demo(tmp_path)
    put(tmp_path / "other.jpg", b"not ours")
    streetveil("blur", photo.name, "-o", "out.JPEG", "--workers", 1, cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "other.jpg",
        "out.JPEG",
        photo.name,
    ]
    with listener("review", tmp_path / "out.JPEG") as (_, review):
        assert save(review, "out.JPEG", hide((100, 400, 80, 80))).json()["warning"] is None
    for place in ((100, 400, 80, 80), (225, 150, 80, 90)):
        assert detail_left(pixels_of(photo), pixels_of(tmp_path / "out.JPEG"), place) < 0.15
    streetveil("verify", photo.name, "out.JPEG", "--workers", 1, cwd=tmp_path)
    streetveil("report", "out.JPEG.work", "-o", "r.html", "--workers", 1, cwd=tmp_path)
    for out, status, cause in (
        ("out.png", 2, "keeps its format"),
        (photo.name, 2, "overwritten"),
        ("other.jpg", 1, "--overwrite"),
    ):
        assert (
            cause
            in streetveil(
                "blur", photo.name, "-o", out, "--workers", 1, cwd=tmp_path, status=status
            ).stderr
        )


def test_an_empty_delivery_is_called_empty_and_has_nothing_to_sign(tmp_path):
    put(tmp_path / "in/a.jpg", encoded(texture())[:300])
    streetveil("blur", "in", "-o", "out", "--workers", 1, cwd=tmp_path, status=1)
    done = streetveil("report", "out.work", "-o", "r.html", "--workers", 1, cwd=tmp_path, status=1)
    assert "This delivery is empty: it holds no redacted file. Mend the files" in done.stdout
    page = (tmp_path / "r.html").read_text()
    assert "a.jpg" in page
    assert not any(text in page for text in ("findings", "It passed", "Signature"))


@needs("chromium")
def test_a_previews_pictures_open_at_full_size(tmp_path, browser):
    name = "run 1/#ä%20?.jpg"
    put(tmp_path / "in" / name, encoded(texture(1200, 300)))
    found = coco(tmp_path / "d.json", {name: (1200, 300)}, [box(name, FACE)])
    options = ("--preview", "--detections", found, "--workers", 1)
    streetveil("blur", "in", "-o", "for:you", *options, cwd=tmp_path)
    with browser.new_page() as page:
        page.goto((tmp_path / "for:you.preview.html").as_uri())
        assert page.locator("figure img").bounding_box()["width"] == 720
        page.get_by_role("link", name="Open at full size").click()
        page.wait_for_url("**/*.preview/**")
        assert page.locator("img").evaluate("picture => picture.naturalWidth") == 1200


@needs("ffmpeg")
def test_what_a_nadir_cap_or_a_mask_covers_anyway_is_not_too_much_blur(tmp_path):
    sizes = dict.fromkeys(("under.png", "half.png", "above.png", "clip.mp4"), (640, 320))
    for seed, name in enumerate(list(sizes)[:3]):
        put(tmp_path / "in" / name, encoded(texture(640, 320, seed), "PNG"))
    write_clip(tmp_path / "in/clip.mp4", [texture(640, 320)] * 2)
    mask = np.zeros((320, 640), np.uint8)
    mask[:80, :160] = 255
    put(tmp_path / "mask.png", encoded(mask, "PNG"))
    # The cap starts at row 275.
    rows = {"under.png": 285, "half.png": 260, "above.png": 150}
    boxes = [box(name, (200, y, 200, 30)) for name, y in rows.items()]
    boxes += [box("clip.mp4", (40, 20, 60, 40), frame=frame) for frame in (0, 1)]
    options = ("--nadir", 25, "--mask", "mask.png", "--workers", 1)
    found = coco(tmp_path / "d.json", sizes, boxes)
    done = streetveil("blur", "in", "-o", "out", "--detections", found, *options, cwd=tmp_path)
    under, half, above, clip = (record_of(tmp_path / "out", name) for name in sizes)
    assert (under["blurred_share"], clip["blurred_share"]) == (0, 0)
    assert 2 * half["blurred_share"] == above["blurred_share"]
    assert "in 2 files, most of all in above.png" in done.stdout
