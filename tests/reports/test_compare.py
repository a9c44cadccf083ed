import csv
import json

import pytest
from evaluate.labels import SIZE, grid
from support import box, coco, needs, put, streetveil

from streetveil import (
    Kind,
    Machines,
    compare_files,
    demo,
)


def test_a_comparison_from_verdicts_brackets_the_one_from_labels(tmp_path):
    name, objects = "=cmd|a.jpg", grid(1000, "=cmd|a.jpg")
    false = [box(name, (30 * at, 900, 20, 20)) for at in range(60)]
    labels, old, new = (
        coco(tmp_path / f"{file}.json", {name: SIZE}, boxes)
        for file, boxes in (("l", objects), ("old", objects[:850]), ("new", objects[30:] + false))
    )
    exact = compare_files(old, new, labels=labels).changes[0]
    assert exact.per_1000 == pytest.approx(-120)

    sample = tmp_path / "sample.csv"
    streetveil("compare", old, new, "--sample", sample, "--sample-size", "90")
    rows = list(csv.DictReader(sample.read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[0]["file"]) == (90, "'" + name)
    put(
        sample,
        "ID;X0;Y0;Verdict\n"
        + "".join(
            f"{row['id']};{row['x0']};{row['y0']};{'No' if row['y0'] == '900' else 'Real'}\n"
            for row in rows
        ),
    )
    done = streetveil(
        "compare",
        old,
        new,
        "--verdicts",
        sample,
        "--json",
        tmp_path / "r.json",
        "--html",
        tmp_path / "r.html",
    )
    estimate = json.loads((tmp_path / "r.json").read_text())["changes"][0]
    assert estimate["low"] < -120 < estimate["high"] < 0
    assert "The candidate misses fewer" in done.stdout


def test_a_model_agrees_with_itself(tmp_path):
    demo.write_demo(tmp_path)
    result = compare_files(
        "shipped", "shipped", images=tmp_path, only=Kind.FACE, machines=Machines(1)
    )
    assert (result.agreed, result.disagreements) == (1, [])


def test_both_sides_thresholds_area_and_cost_are_shown_and_unequal_areas_warned_of(tmp_path):
    objects = grid(100)
    labels = coco(tmp_path / "l.json", {"a.jpg": SIZE}, objects)
    found = coco(
        tmp_path / "d.json",
        {"a.jpg": SIZE},
        [one | {"score": 0.3 + 0.4 * (at < 60)} for at, one in enumerate(objects)],
    )
    options = ("--labels", labels, "--threshold", 0.2, "--candidate-threshold", 0.5)
    printed = streetveil("compare", found, found, *options, "--json", tmp_path / "r.json").stdout
    old, new = json.loads((tmp_path / "r.json").read_text())["sides"]
    assert (old["thresholds"], new["thresholds"]) == ({"face": 0.2}, {"face": 0.5})
    assert (old["recall"], new["recall"]) == pytest.approx((1, 0.6))
    assert new["blurred_share"] == pytest.approx(60 * 23**2 / 3e6, rel=0.01)
    assert new["cost_per_picture"] == pytest.approx(3.2 * 0.4 * 8.06, abs=0.01)
    assert "Face threshold" in printed
    assert printed.splitlines()[-1].startswith("Warning: The baseline blurs 1.7")


def write_uneven_sides(folder, name="a.jpg"):
    """They share 3 large boxes. One has 2 tiny ones too, and the other 9 small ones."""
    shared = [box(name, (100 * at, 500, 70, 70)) for at in range(3)]
    old = coco(folder / "old.json", {name: SIZE}, shared + grid(2, name, 5))
    return old, coco(folder / "new.json", {name: SIZE}, shared + grid(9, name))


def test_the_totals_add_up_and_no_interval_passes_1000_per_1000(tmp_path):
    rows = "".join(f"{at + 1},{30 * at},0,false\n" for at in range(2))
    verdicts = put(tmp_path / "v.csv", f"id,x0,y0,verdict\n{rows}")
    options = ("--verdicts", verdicts, "--json", tmp_path / "r.json")
    printed = " ".join(
        streetveil("compare", *write_uneven_sides(tmp_path), *options).stdout.split()
    )
    assert "16-32 px 0 9 Only this side: under 8 px wide, not judged 2 0" in printed
    assert "Both sides 3 3 In all 5 12" in printed
    total, *cells = json.loads((tmp_path / "r.json").read_text())["changes"]
    assert total["objects"] == sum(cell["objects"] for cell in cells) == 3
    assert all(-1000 <= one["low"] <= one["high"] <= 1000 for one in (total, *cells))


@needs("chromium")
def test_long_names_push_no_column_off_the_paper(tmp_path, browser):
    sides = write_uneven_sides(tmp_path, "survey_2024_" * 12 + ".jpg")
    streetveil("compare", *sides, "--html", tmp_path / "r.html")
    # An A4 page, less its margins.
    with browser.new_page(viewport={"width": 672, "height": 1000}) as page:
        page.emulate_media(media="print")
        page.goto((tmp_path / "r.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 672
