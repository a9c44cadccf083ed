import json
from itertools import product

import numpy as np
from evaluate.labels import SIZE
from support import box, coco, put, streetveil

from streetveil import (
    Settings,
    calibrate_files,
    evaluate_files,
    read_settings,
)


def street_candidates(folder):
    rng, sizes = np.random.default_rng(0), {f"{at}.jpg": SIZE for at in range(20)}
    labels = [
        box(name, (100 * at, 500, 30, 30), ("face", "plate")[at % 2])
        for name in sizes
        for at in range(6)
    ]
    false = [
        box(
            name,
            (*rng.uniform(0, 900, 2) + (1000, 0), 30, 30),
            ("face", "plate")[at % 2],
            score=0.02 * 2 ** rng.uniform(0, 4),
        )
        for name in sizes
        for at in range(40)
    ]
    return coco(folder / "l.json", sizes, labels), coco(
        folder / "d.json", sizes, [one | {"score": rng.uniform(0.03, 1)} for one in labels] + false
    )


def test_calibration_spends_its_budget_and_writes_a_config_that_keeps_it(tmp_path):
    labels, found = street_candidates(tmp_path)
    config = put(tmp_path / "mine.toml", 'style = "solid"\n[costs]\ncomplaint_cost = 2000\n')
    done = streetveil(
        "calibrate",
        labels,
        found,
        "--config",
        config,
        "-o",
        tmp_path / "c.toml",
        "--html",
        tmp_path / "r.html",
    )
    assert "A miss costs $16.12" in done.stdout
    assert "The area budget binds" in done.stdout
    settings = read_settings(tmp_path / "c.toml")
    result = evaluate_files(labels, found, settings=settings)
    assert settings.style == "solid"
    assert 0.0048 < result.blurred_share <= 0.005
    for face, plate in product(np.geomspace(0.1, 0.4, 5), repeat=2):
        other = evaluate_files(
            labels, found, settings=Settings(thresholds={"face": face, "plate": plate})
        )
        assert other.blurred_share > 0.005 or other.exposed.events >= result.exposed.events


def test_calibration_without_labels_and_with_room_to_spare(tmp_path):
    labels, found = street_candidates(tmp_path)
    blind = calibrate_files(None, found)
    assert (blind.chosen.recall, blind.least_cost) == (None, None)
    assert 0.0049 < blind.chosen.blurred_share <= 0.005
    assert "recall is unknown" in blind.notes[0]
    assert (
        calibrate_files(labels, found, settings=Settings(area_budget=0.5)).binding
        == "candidate floor"
    )


def test_calibrate_and_evaluate_give_one_effective_recall(tmp_path):
    """The second face is covered only by two boxes together, and the third by a plate's box."""
    sizes = {"a.jpg": SIZE}
    labels = coco(
        tmp_path / "l.json", sizes, [box("a.jpg", (x, 50, 40, 40)) for x in (0, 100, 200, 300)]
    )
    boxes = [
        ((0, 50, 40, 40), "face"),
        ((100, 50, 20, 40), "face"),
        ((120, 50, 20, 40), "face"),
        ((200, 50, 40, 40), "plate"),
    ]
    found = coco(tmp_path / "d.json", sizes, [box("a.jpg", *one, score=0.8) for one in boxes])
    chosen = calibrate_files(labels, found).chosen
    evaluated = evaluate_files(
        labels, found, settings=Settings().with_thresholds(chosen.thresholds)
    )
    assert chosen.recall == evaluated.classes[0].effective_recall == 0.75


def test_no_row_costs_less_than_that_of_the_least_expected_cost(tmp_path):
    """Each face is covered only by two weak boxes together, which the search does not see."""
    sizes = {f"{at}.jpg": SIZE for at in range(20)}
    labels = coco(tmp_path / "l.json", sizes, [box(name, (100, 50, 40, 40)) for name in sizes])
    halves = [box(name, (x, 50, 20, 40), score=0.2) for name in sizes for x in (100, 120)]
    found = coco(tmp_path / "d.json", sizes, halves)
    streetveil("calibrate", labels, found, "--budget", 0.09, "--json", tmp_path / "r.json")
    result = json.loads((tmp_path / "r.json").read_text())
    others = [result["by_cost_ratio"], result["chosen"], *result["frontier"]]
    others += [point for _, point in result["larger"]]
    assert result["least_cost"]["recall"] == 1
    assert result["least_cost"]["cost_per_picture"] <= min(p["cost_per_picture"] for p in others)
