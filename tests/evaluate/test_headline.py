import json

import pytest
from support import box, coco, streetveil

from streetveil import InputError, Kind, Settings, calibrate_files, evaluate_files

SIZES = {"a.jpg": (1000, 1000), "b.jpg": (1000, 1000)}
FACE = box("a.jpg", (100, 100, 40, 40))
# Without dilation a box grows by 2 px a side, so `hit` takes that off first.
EXACT = Settings(dilation=0, threshold=0.5)


def hit(name, xywh, label="face", score=0.9, **more):
    x, y, width, height = xywh
    return box(name, (x + 2, y + 2, width - 4, height - 4), label, score=score, **more)


def write(folder, labels, found, signs=(), sizes=SIZES, attributes=None):
    path = coco(folder / "l.json", sizes, [*labels, *signs], attributes)
    document = json.loads(path.read_text())
    document["categories"].append({"id": 99, "name": "Shop name"})
    for annotation in document["annotations"][len(labels) :]:
        annotation["category_id"] = 99
    path.write_text(json.dumps(document))
    return path, coco(folder / "d.json", sizes, found)


def measure(*arguments, only=None, **options):
    return evaluate_files(*write(*arguments, **options), settings=EXACT, only=only).headline


def test_a_label_says_whether_it_is_identifiable_and_otherwise_its_width_does(tmp_path):
    labels = [
        box("a.jpg", (0, 0, 10, 10), attributes={"Identifiable": "Yes"}),
        box("a.jpg", (100, 0, 50, 50), attributes={"identifiable": False}),
        box("a.jpg", (200, 0, 20, 20)),
        box("a.jpg", (300, 0, 19, 20)),
        box("a.jpg", (400, 0, 32, 10), "plate"),
        box("a.jpg", (500, 0, 31, 10), "plate"),
        box("a.jpg", (600, 0, 90, 90), iscrowd=1),
    ]
    result = measure(tmp_path, labels, [hit("a.jpg", (200, 0, 20, 20))])
    assert (result.identifiable_exposed.events, result.identifiable_exposed.objects) == (2, 3)
    assert result.judged_by_width == 4
    assert (result.false_share, result.worst_picture) == (0, None)
    assert result.signs_spoilt.rate is None


def test_an_unclear_value_of_identifiable_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"l\.json: .* identifiable is 'maybe'\. Give true or"):
        measure(tmp_path, [FACE | {"attributes": {"identifiable": "maybe"}}], [])


@pytest.mark.parametrize(
    ("found", "false_px"),
    [
        ([hit("a.jpg", (80, 80, 80, 80))], 0),
        ([hit("a.jpg", (80, 80, 80, 80), "plate")], 0),
        ([hit("a.jpg", (20, 20, 200, 200))], 200 * 200 - 80 * 80),
        ([hit("a.jpg", (300, 0, 100, 100)), hit("a.jpg", (350, 0, 100, 100))], 150 * 100),
        ([hit("a.jpg", (950, 0, 100, 100))], 50 * 100),
        ([hit("a.jpg", (300, 0, 100, 100), score=0.4)], 0),
        ([hit("a.jpg", (500, 500, 226, 200))], 10 * 200),
    ],
    ids=["loose", "other class", "huge", "overlap", "edge", "weak", "beside a crowd"],
)
def test_false_area_is_what_is_hidden_away_from_every_label(tmp_path, found, false_px):
    result = measure(tmp_path, [FACE, box("a.jpg", (500, 500, 200, 200), iscrowd=1)], found)
    assert result.worst_false_share == pytest.approx(false_px / 1e6)
    assert result.false_share == pytest.approx(false_px / 2e6)


def test_false_area_follows_the_class_and_the_sampling(tmp_path):
    found = [hit("b.jpg", (0, 0, 100, 100)), hit("a.jpg", (500, 0, 200, 200), "plate")]
    rare = {"b.jpg": {"sampling_probability": 1 / 3}}
    result = measure(tmp_path, [FACE], found, attributes=rare, only=Kind.FACE)
    assert (result.false_share, result.worst_picture) == (pytest.approx(0.0075), "b.jpg")


def test_a_sign_is_spoilt_by_over_a_tenth_of_false_area(tmp_path):
    signs = [box("b.jpg", (200 * at, 0, 100, 100)) for at in range(3)]
    poster = box("a.jpg", (90, 90, 60, 60))
    found = [
        hit("b.jpg", (0, 0, 10, 100)),
        hit("b.jpg", (200, 0, 6, 100)),
        hit("b.jpg", (294, 0, 50, 100), "plate"),
        hit("a.jpg", (95, 95, 50, 50)),
    ]
    result = measure(tmp_path, [FACE], found, [*signs, poster, signs[1] | {"iscrowd": 1}])
    assert (result.signs_spoilt.events, result.signs_spoilt.objects) == (1, 4)


def test_a_sign_is_spoilt_across_the_seam_of_a_panorama(tmp_path):
    sign, found = box("a.jpg", (0, 900, 100, 50)), hit("a.jpg", (3980, 900, 70, 50))
    result = measure(tmp_path, [FACE], [found], [sign], sizes={"a.jpg": (4000, 2000)})
    assert result.signs_spoilt.events == 1
    assert result.false_share == pytest.approx(70 * 50 / 8e6)


def test_a_video_is_judged_frame_by_frame(tmp_path):
    signs = [box("a.jpg", (500, 0, 100, 100), frame=frame) for frame in (0, 1, 9)]
    found = [hit("a.jpg", (500, 0, 100, 100), frame=1)]
    result = measure(tmp_path, [FACE | {"frame": 0}], found, signs)
    assert (result.signs_spoilt.events, result.signs_spoilt.objects) == (1, 2)
    assert result.worst_picture == "a.jpg, frame 1"


def test_calibrate_gives_the_headline_of_evaluate_before_and_after(tmp_path):
    found = [hit("a.jpg", (96, 96, 48, 48), score=0.3), hit("b.jpg", (0, 0, 50, 50), score=0.4)]
    files = write(tmp_path, [FACE], found, [box("b.jpg", (0, 0, 50, 50))])
    result = calibrate_files(*files, settings=EXACT)
    calibrated = EXACT.with_thresholds(result.chosen.thresholds)
    assert result.headline == evaluate_files(*files, settings=calibrated).headline
    assert result.headline_before == evaluate_files(*files, settings=EXACT).headline
    assert (result.headline.identifiable_exposed.events, result.headline.signs_spoilt.events) == (
        0,
        1,
    )
    assert calibrate_files(None, files[1]).headline is None
    assert "Calibrated" in streetveil("calibrate", *files).stdout


def test_evaluate_prints_and_writes_the_headline(tmp_path):
    files = write(tmp_path, [FACE], [hit("b.jpg", (0, 0, 50, 50))], [box("b.jpg", (0, 0, 50, 50))])
    done = streetveil("evaluate", *files, "--json", tmp_path / "r.json", status=1)
    assert "1 of 1 (100.0%)" in done.stdout
    assert "not judged" not in done.stdout + done.stderr
    assert json.loads((tmp_path / "r.json").read_text())["headline"]["worst_picture"] == "b.jpg"
