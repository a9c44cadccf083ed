"""The worked figures, and agreement with two independent scorers."""

import json
import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import DATA, SHARED, box, coco, needs_shared

from streetveil import Settings, calibrate_files, evaluate_files
from streetveil.evaluate import calibration, coverage, rates
from streetveil.evaluate.scenes import Predictions, Scenes, Truth
from streetveil.geometry import boxes
from streetveil.settings import Costs


def test_costs_and_their_ratio():
    assert calibration.miss_cost(Costs()) == pytest.approx(8.06)
    assert calibration.false_cost(Costs()) == pytest.approx(0.00088)
    assert calibration.cost_ratio(Costs()) == pytest.approx(1.09e-4, abs=5e-7)


def test_the_power_law_of_unusable_pictures():
    scale, power = calibration.fit_unusable_curve(Costs())
    assert (round(scale, 3), round(power, 2)) == (0.017, 1.40)
    assert (Costs().unusable_cost, Costs().objects_per_picture) == (0.15, 3.2)


def test_dilation_takes_a_blur_over_budget(tmp_path):
    found = coco(
        tmp_path / "d.json", {"a": (10000, 4000)}, [box("a", (100, 100, 400, 400), score=0.9)]
    )
    result = calibrate_files(None, found)
    assert result.by_cost_ratio.blurred_share == pytest.approx(0.0053, abs=2e-5)
    assert not result.ok
    assert calibrate_files(None, found, settings=Settings(area_budget=0.0054)).ok


def test_risk_per_picture():
    assert rates.picture_risk(0.0045, 3.2) == pytest.approx(0.0143, abs=5e-5)
    assert rates.picture_risk(0.0045, 40) == pytest.approx(0.165, abs=5e-4)
    assert rates.miss_rate_for(0.01, 40) == pytest.approx(2.51e-4, abs=5e-7)


def test_precision_and_independent_views():
    assert rates.compute_precision(4.98, 14) == pytest.approx(0.26, abs=0.005)
    assert rates.independent_views(0.0045, 6.1e-5) == pytest.approx(1.80, abs=0.005)


def test_a_narrow_box_is_found_but_not_covered(tmp_path):
    labels = coco(tmp_path / "l.json", {"a": (640, 480)}, [box("a", (100, 100, 100, 100))])
    found = coco(tmp_path / "d.json", {"a": (640, 480)}, [box("a", (120, 100, 60, 100), score=0.9)])
    (face,) = evaluate_files(labels, found).classes
    assert (face.recall, face.effective_recall, face.found_not_covered) == (1, 0, 1)
    assert face.width_error_quantiles[50] == pytest.approx(-0.4)
    assert face.dilation_needed_quantiles[50] == pytest.approx(0.45, abs=0.002)


def test_the_bounds_are_clopper_and_pearsons():
    rate = rates.estimate_rate(np.arange(100) < 5)
    assert (rate.low, rate.high) == pytest.approx((0.01643, 0.11283), abs=1e-5)
    assert rates.labels_needed(rates.estimate_rate(np.zeros(50, bool)), 0.015) == 199 - 50


def random_files(folder, seed):
    rng, sizes = np.random.default_rng(seed), {f"{at}.jpg": (300, 200) for at in range(12)}
    labels, found = [], []
    for name in sizes:
        for _ in range(rng.integers(9)):
            bbox = np.concatenate([rng.uniform(0, 130, 2), rng.uniform(10, 60, 2)])
            labels.append(box(name, bbox, iscrowd=int(rng.random() < 0.15), area=bbox[2] * bbox[3]))
            found += [
                box(name, np.abs(bbox + rng.normal(0, 7, 4)), score=rng.random())
                for _ in range(rng.integers(4))
            ]
    return coco(folder / "l.json", sizes, labels), coco(folder / "d.json", sizes, found)


@pytest.mark.parametrize("seed", range(8))
def test_average_precision_agrees_with_pycocotools(tmp_path, seed):
    labels, found = random_files(tmp_path, seed)
    truth = COCO(str(labels))
    theirs = COCOeval(truth, truth.loadRes(json.loads(found.read_text())["annotations"]), "bbox")
    theirs.params.iouThrs, theirs.params.catIds = np.array([0.35, 0.5]), [7]
    theirs.evaluate()
    theirs.accumulate()
    (face,) = evaluate_files(labels, found).classes
    assert [face.ap_at_iou_35, face.ap_at_iou_50] == pytest.approx(
        theirs.eval["precision"][:, :, 0, 0, -1].mean(1)
    )


@needs_shared
@pytest.mark.parametrize("name", ["faces", "plates"])
def test_recall_agrees_with_the_yardstick(name):
    yardstick, labels = runpy.run_path(str(SHARED / "tools/score.py")), DATA / name / "labels.json"
    for peer in sorted((DATA / name / "peers").glob("*.json")):
        theirs = yardstick["match"](
            json.loads(labels.read_text()), json.loads(peer.read_text()), name[:-1]
        )
        (ours,) = evaluate_files(labels, peer, settings=Settings(threshold=0.5)).classes
        assert ours.recall_at_1_false_per_megapixel["all"] == pytest.approx(theirs.recall(1))
        assert ours.recall == pytest.approx((theirs.found_at >= 0.5).mean())


@given(st.integers(0, 10**6), st.booleans())
def test_area_and_cover_agree_with_counting_pixels(seed, wraps):
    rng = np.random.default_rng(seed)
    scenes = Scenes(
        np.arange(2), np.zeros(2, int), np.array([[80, 40]] * 2), np.full(2, wraps), np.zeros(2)
    )
    low, scene = rng.integers(0, 75 if wraps else 50, (24, 2)) % (80, 20), rng.integers(2, size=24)
    xyxy = np.hstack([low, low + rng.integers(4, 20, (24, 2))]).astype(float)
    every = np.ones(18, bool)
    kept = Predictions(
        scene[6:], every * 0, xyxy[6:], rng.random(18), every, boxes.dilate(xyxy[6:])
    )
    masks = np.zeros((2, 40, 80), bool)
    for at, rect in zip(kept.scene, kept.rect.astype(int).tolist(), strict=True):
        for x0, y0, x1, y1 in boxes.split_at_seam(rect, (80, 40), wraps):
            masks[at, y0:y1, x0:x1] = True
    assert coverage.added_shares(scenes, kept).sum() == pytest.approx(masks.mean((1, 2)).sum())
    parts = [
        masks[at, y0:y1].take(range(x0, x1), 1, mode="wrap")
        for at, (x0, y0, x1, y1) in zip(scene[:6], xyxy[:6].astype(int), strict=True)
    ]
    wanted = [all((part.mean(axis) >= 0.87).mean() >= 0.87 for axis in (0, 1)) for part in parts]
    truth = Truth(scene[:6], np.zeros(6, int), xyxy[:6], ~every[:6], every[:6])
    assert coverage.find_covered(scenes, truth, kept).tolist() == wanted
