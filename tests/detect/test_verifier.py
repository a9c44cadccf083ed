"""The verifier: how its verdicts count, and what the shipped one makes of real pictures."""

import hashlib
import shutil
from dataclasses import replace

import numpy as np
import pytest
from detect.red_finder import RED_DETECTOR, SCORE, hits_of
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_shared, pixels_of, put

from streetveil import InputError, Kind, demo, detect_array
from streetveil.detect import verifier
from streetveil.detect.close_ups import CloseUp, Pyramid, cut_crop, turn_close_up
from streetveil.detect.model import CARD, SHIPPED_NAMES, VERIFIER, load_model, model_path
from streetveil.detect.second_look import rescore_hits
from streetveil.detect.verification import verify_groups
from streetveil.detect.verifier import Encoder, Verifier, read_head
from streetveil.geometry import boxes


def rescore(size_px, score, verdict, kind=Kind.FACE, larger=None):
    """Rescore one red square, and return its score and how often the verifier saw it."""
    picture, shown = np.zeros((300, 300, 3), np.uint8), []
    picture[50 : 50 + size_px, 50 : 50 + size_px, 0] = 255

    def classify(close_ups, _):
        shown.extend(close_ups)
        return np.full(len(close_ups), verdict)

    hits = hits_of([(50, 50, 50 + size_px, 50 + size_px, score, kind)])
    rescored = rescore_hits(
        hits, Pyramid.of(picture, None), RED_DETECTOR, larger, (0.1, 0.1), verifier=classify
    )
    return rescored.found.score[0], len(shown)


def test_a_verdict_moves_a_doubtful_score_either_way_and_more_for_a_larger_box():
    low, small, high = (rescore(px, 0.5, logit)[0] for px, logit in ((40, -5), (17, -5), (40, 6)))
    assert low < small < rescore(40, 0.5, 0)[0] < SCORE < high


def test_a_verdict_counts_only_up_to_a_limit():
    assert rescore(40, 0.5, -50) == rescore(40, 0.5, -10)


@pytest.mark.parametrize(
    ("size_px", "score", "close_ups"),
    [(12, 0.5, 0), (40, 0.98, 0), (120, 0.98, 1), (40, 0.021, 0)],
    ids=["tiny face", "sure", "sure but large", "too weak"],
)
def test_the_verifier_sees_only_boxes_that_it_could_decide(size_px, score, close_ups):
    assert rescore(size_px, score, 0)[1] == close_ups


def test_small_plates_go_to_the_verifier_and_not_to_the_larger_network():
    def unused(*_):
        raise AssertionError

    assert rescore(40, 0.9, 0, Kind.PLATE, unused)[1] == 1


@given(st.integers(0, 3), st.integers(0, 60), st.integers(0, 60), st.integers(1, 60))
def test_a_turned_close_up_keeps_its_box_on_its_object(turns, x, y, width):
    pixels = np.zeros((128, 128, 3), np.uint8)
    pixels[y : y + 20, x : x + width] = 255
    turned = turn_close_up(CloseUp(pixels, np.array([x, y, x + width, y + 20]), 1), turns)
    rows, columns = np.nonzero(turned.pixels[..., 0])
    assert turned.xyxy.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("name", SHIPPED_NAMES)
def test_a_shipped_verifier_tells_a_face_and_a_plate_from_each_other_and_from_a_sign(name):
    pyramid = Pyramid.of(np.array(demo.draw_demo_picture()), None)
    places = (demo.FACE_XYXY, demo.PLATE_XYXY, demo.SIGN_XYXY)
    close_ups = [cut_crop(pyramid, np.array(xyxy)) for xyxy in places]
    classify = Verifier(Encoder(), read_head(load_model(name)))
    verdicts = [(classify(close_ups, np.full(3, kind)) > 0).tolist() for kind in range(2)]
    assert verdicts == [[True, False, False], [False, True, False]]


@needs_shared
def test_a_plate_on_the_edge_of_a_roof_is_hidden():
    found = detect_array(pixels_of(DATA / "cases/cameras/roof_plate.jpg"))
    hidden = found[found.score >= load_model().card.thresholds["plate"]]
    assert hidden.xyxy == pytest.approx(np.array([[284, 81, 355, 98]]), abs=8)


def test_the_verifier_is_part_of_a_models_checksum():
    model = load_model()
    other = model.card.model_copy(update={"sha256": model.card.sha256 | {VERIFIER: "0" * 64}})
    assert replace(model, card=other).checksum != model.checksum


def test_a_damaged_encoder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(verifier, "ENCODER", put(tmp_path / "encoder.onnx", b"cut short"))
    with pytest.raises(InputError, match=r"encoder\.onnx: the file is damaged"):
        Encoder().describe(CloseUp(np.zeros((128, 128, 3), np.uint8), np.zeros(4), 1))


@pytest.mark.parametrize("contents", [b"", b"<html>", b"PK\x03\x04"])
def test_a_foreign_file_in_place_of_the_head_is_refused(tmp_path, contents):
    card, folder = load_model("fast").card, shutil.copytree(model_path("fast"), tmp_path / "own")
    sha256 = card.sha256 | {VERIFIER: hashlib.sha256(contents).hexdigest()}
    put(folder / VERIFIER, contents)
    put(folder / CARD, card.model_copy(update={"sha256": sha256}).to_bytes())
    with pytest.raises(InputError, match=r"verifier\.npz: not a verifier"):
        detect_array(np.zeros((64, 64, 3), np.uint8), model=folder)


@pytest.mark.parametrize(("size_wh", "is_hidden"), [((20, 60), True), ((60, 20), False)])
def test_a_tall_plate_is_also_judged_on_its_side(size_wh, is_hidden):
    def knows_only_turned(close_ups, _):
        widths, heights = boxes.sizes(np.array([close_up.xyxy for close_up in close_ups])).T
        return np.where((widths > heights) == (size_wh[0] > size_wh[1]), -6.0, 6.0)

    hits = hits_of([(50, 50, 50 + size_wh[0], 50 + size_wh[1], 0.9, Kind.PLATE)])
    pyramid = Pyramid.of(np.zeros((200, 200, 3), np.uint8), None)
    found = rescore_hits(hits, pyramid, RED_DETECTOR, None, (0.1, 0.1), verifier=knows_only_turned)
    assert (found.found.score[0] > 0.5) == is_hidden


@pytest.mark.parametrize(
    ("best_wh", "turns", "score", "close_ups"),
    [((60, 20), 0, 0.05, 1), ((60, 20), 0, 0.2, 3), ((20, 60), 0, 0.05, 3), ((20, 60), 1, 0.05, 1)],
    ids=["upright picture", "likely plate", "sideways picture", "searched upright"],
)
def test_a_weak_tall_plate_is_turned_only_if_the_best_plate_is_tall(
    best_wh, turns, score, close_ups
):
    shown = []

    def classify(given, _):
        shown.extend(given)
        return np.zeros(len(given))

    best = (100, 100, 100 + best_wh[0], 100 + best_wh[1], 0.95, Kind.PLATE)
    hits = replace(hits_of([best, (10, 10, 30, 70, score, Kind.PLATE)]), turns=np.array([turns, 0]))
    pyramid = Pyramid.of(np.zeros((200, 200, 3), np.uint8), None)
    verify_groups(hits, pyramid, np.array([1]), np.arange(2), classify)
    assert len(shown) == close_ups
