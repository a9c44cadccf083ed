"""Mining tiles, pricing them, and labelling them elsewhere."""

import json
from collections import Counter

import numpy as np
import pytest
from support import box, coco, encoded, pixels_of, put, streetveil, texture
from web.listeners import PLAIN, hide, save

from streetveil import Machines, blur_files
from streetveil.labelling.cost import LabellingSpeed, price_round
from streetveil.labelling.sampling import mining_weights
from streetveil.labelling.tiling import Stratum, solve_probabilities
from streetveil.pipeline.delivery import Delivery
from streetveil.workspace.rounds import read_entries


def test_a_round_is_spent_half_on_disagreement_three_tenths_on_weak_cells_and_the_rest_at_random():
    weak, strong = frozenset([("plate", "16-32 px")]), frozenset([("face", "16-32 px")])
    census = {Stratum(strong, 1): 300, Stratum(weak, 0): 900, Stratum(strong, 0): 2000}
    census |= {Stratum(weak, 2): 100, Stratum(frozenset(), 0): 50_000}
    weights = mining_weights(census, [({"class": "plate", "size": "16-32 px"}, 3.0)])
    spent = Counter()
    for traits, chance in solve_probabilities(census, weights, 200).items():
        assert 0 < chance < 1
        for reason, weight in weights(traits).items():
            spent[reason] += census[traits] * chance * weight / sum(weights(traits).values())
    assert spent == pytest.approx({"disagreement": 100, "weak cell": 60, "random": 40})


def test_the_prices_of_a_box_a_tile_a_panorama_and_a_correction():
    def cost(way, tiles=0, boxes=0, proposed=0, panoramas=0):
        return price_round(tiles, boxes, proposed, panoramas, LabellingSpeed())[way].cost

    assert cost(1, boxes=1) == pytest.approx(0.06, abs=0.0005)
    assert cost(1, tiles=600) == cost(2, panoramas=15) == pytest.approx(22)
    assert cost(0, boxes=9, proposed=9) / cost(1, boxes=9) == pytest.approx(1.2 / 7 + 0.05)


def test_tiles_go_out_and_come_back_in_their_place_across_the_seam(tmp_path):
    rgb, face, size = texture(2048, 1024), (2030, 200, 40, 50), {"run/p.png": (2048, 1024)}
    put(tmp_path / "in/run/p.png", encoded(rgb, "PNG", compress_level=1))
    found, out = coco(tmp_path / "d.json", size, [box("run/p.png", face)]), tmp_path / "out"
    blur_files(tmp_path / "in", out, detections=found, machines=Machines(workers=1))
    assert "has 3 tiles of 3" in streetveil("dataset", "mine", out, "--seed", 0).stdout
    assert "3 tiles" in streetveil("dataset", "cost", out).stdout
    streetveil("dataset", "tiles", out, "-o", tmp_path / "tiles")
    proposals = json.loads((tmp_path / "tiles/proposals.json").read_text())
    (blind,) = [one["id"] for one in proposals["images"] if "blind" in one["file_name"]]
    assert blind not in [one["image_id"] for one in proposals["annotations"]]
    assert {one["attributes"]["source"] for one in proposals["annotations"]} == {"model-labelled"}

    # Label Studio puts its own folder and prefix before each name.
    for image in proposals["images"]:
        image["file_name"] = f"images/3/8c1e2f90-{image['file_name']}"
    corrected = put(tmp_path / "corrected.json", json.dumps(proposals))
    streetveil("dataset", "import", out, corrected, "--source", "assisted")
    streetveil("dataset", "export", out, "-o", tmp_path / "set")
    labels = json.loads((tmp_path / "set/labels.json").read_text())
    images = {one["id"]: one for one in labels["images"]}
    assert {one["attributes"]["sampling_probability"] for one in images.values()} == {1}
    assert [one["attributes"]["source"] for one in labels["annotations"]] == ["assisted"] * 2
    for one in labels["annotations"]:
        x, y, width, height = map(round, one["bbox"])
        tile = pixels_of(tmp_path / "set/images" / images[one["image_id"]]["file_name"])
        assert np.array_equal(
            tile[y : y + height, x : x + width], np.roll(rgb, 18, 1)[200:250, :40]
        )

    proposals["annotations"].pop()
    changed = put(tmp_path / "changed.json", json.dumps(proposals))
    refused = streetveil("dataset", "import", out, changed, "--source", "drawn", status=1)
    assert "other labels already" in refused.stderr
    assert "no tile is left" in streetveil("dataset", "mine", out, status=1).stderr


def test_a_correction_ends_no_hide_that_another_label_or_a_reviewer_needs(job, review):
    name, large, drawn = "run/b.png", (110, 150, 190, 60), (20, 160, 48, 40)

    def label(number, *places, reviewer="first", correct=True):
        entries = read_entries(Delivery.open(job.out).store, number)
        (tile,) = (entry.id for entry in entries if entry.tile.name == name)
        labels = [{"label": "face", "bbox": place} for place in places]
        body = {"blind": False, "labels": labels, "correct": correct}
        return review.put(f"/api/tiles/{tile}", json=body, headers={"X-Reviewer": reviewer})

    for _ in range(2):
        review.post("/api/rounds", json={"purpose": "audit", "tiles": 200})
    save(review, name, hide(drawn))
    label(1, large, drawn, correct=False)
    assert label(1, reviewer="other").status_code == 409
    assert job.is_hidden(name, large)
    label(1, PLAIN)
    places = (PLAIN, drawn, (240, 160, 48, 40))
    assert [job.is_hidden(name, place) for place in places] == [True, True, False]
    label(2, PLAIN, reviewer="other", correct=False)
    assert "other labels need them: 1" in label(1).json()["warnings"][0]
    assert job.is_hidden(name, PLAIN)
