import hashlib
import json
import shutil
import zlib
from functools import cache

import cv2
import numpy as np
import onnx
import pytest
from support import DATA, KEY, encoded, needs_shared, pixels_of, put, record_of, streetveil, texture

from streetveil import InputError, Settings, blur_array, demo, detect_array
from streetveil.detect.architecture import ARCHITECTURES
from streetveil.detect.detector import Detector
from streetveil.detect.ensemble import load_ensemble
from streetveil.detect.looks import ViewCounts
from streetveil.detect.model import (
    NON_COMMERCIAL_TERMS,
    SHIPPED,
    SHIPPED_NAMES,
    load_model,
    model_path,
)
from streetveil.detect.odds import logit
from streetveil.geometry.poses import Pose
from streetveil.geometry.sphere import Sphere

FACE = np.array([179, 65, 273, 173])  # In the portrait.


def hidden_share(picture, face_mask, **settings):
    changed = np.zeros(picture.shape[:2], bool)
    for region in blur_array(picture, key=KEY, settings=Settings(**settings)).regions:
        for x0, y0, x1, y1 in region.pieces(picture.shape[1::-1], wraps=True):
            changed[y0:y1, x0:x1] = True
    return changed[face_mask].mean()


def portrait_and_mask():
    mask = np.zeros((512, 512), np.uint8)
    mask[FACE[1] : FACE[3], FACE[0] : FACE[2]] = 1
    return demo.portrait(), mask


@cache
def world_rays(width):
    xy = np.stack(np.meshgrid(np.arange(0.5, width), np.arange(0.5, width // 2)), -1)
    rays = Sphere((width, width // 2)).rays_from_pixels(xy)
    return Pose((0, 0, 0), 0).directions(rays).astype(np.float32)


def on_panorama(bearing_deg, elevation_deg, span_deg, width=2048):
    """The portrait as a poster that faces the camera, and the pixels of its face."""
    axes = Pose((0, 0, 0), bearing_deg, elevation_deg).rays_to(np.eye(3))
    rays = cv2.transform(world_rays(width), axes.T)
    focal_px = (FACE[2] - FACE[0]) / np.radians(span_deg)
    points = rays[..., :2] / rays[..., 2:].clip(1e-3) * np.float32(focal_px)
    points += np.float32(FACE[:2] + FACE[2:]) / 2
    points[rays[..., 2] < 0.1] = -9
    portrait, mask = portrait_and_mask()
    picture = cv2.remap(portrait, points, None, cv2.INTER_LINEAR, borderValue=(120,) * 3)
    return picture, cv2.remap(mask, points, None, cv2.INTER_NEAREST) > 0


@pytest.mark.parametrize("projection", ["auto", "panorama"])
@pytest.mark.parametrize(
    ("bearing", "elevation"), [(180, 0), (20, -65), (180, -65), (-100, 72), (75, -44)]
)
def test_a_face_on_the_seam_or_far_from_the_horizon_is_covered(bearing, elevation, projection):
    assert hidden_share(*on_panorama(bearing, elevation, 7), projection=projection) > 0.95


@pytest.mark.parametrize("elevation", [0, -40, -70])
def test_whoever_holds_the_camera_at_arms_length_is_covered(elevation):
    assert hidden_share(*on_panorama(30, elevation, 23), projection="panorama") > 0.95


def test_a_face_under_the_camera_is_hidden_by_its_outline_and_verified(tmp_path):
    picture, face = on_panorama(30, -80, 17.6, width=3072)
    put(tmp_path / "in/a.png", encoded(picture, "PNG"))
    streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", "--projection", "panorama")
    changed = (pixels_of(tmp_path / "out/a.png") != picture).any(2)
    ((x0, y0, x1, y1),) = (one["rect"] for one in record_of(tmp_path / "out", "a.png")["regions"])
    assert changed[face].mean() > 0.95
    assert changed.sum() < 0.75 * (x1 - x0) * (y1 - y0)
    streetveil("verify", tmp_path / "in", tmp_path / "out")


@needs_shared
def test_a_trail_panorama_keeps_its_sky_rocks_and_helmet():
    pictures = [pixels_of(path) for path in (DATA / "trails").iterdir()]
    assert len(pictures) == 2
    assert max(hidden_share(rgb, ..., projection="panorama") for rgb in pictures) < 0.005


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_picture_on_its_side_or_head_has_its_face_and_plate_covered(turns):
    picture = np.ascontiguousarray(np.rot90(np.array(demo.draw_demo_picture()), turns))
    for x0, y0, x1, y1 in (demo.FACE_XYXY, demo.PLATE_XYXY):
        mask = np.zeros(demo.SIZE_WH[::-1], bool)
        mask[y0:y1, x0:x1] = True
        assert hidden_share(picture, np.rot90(mask, turns)) > 0.95


def test_only_a_turned_picture_is_searched_twice():
    searcher, upright, turned = (
        Detector(load_model(), Settings()).searcher,
        ViewCounts(),
        ViewCounts(),
    )
    picture = np.asarray(demo.draw_demo_picture())
    searcher.search(picture, None, upright)
    searcher.search(np.ascontiguousarray(np.rot90(picture)), None, turned)
    assert (upright.views, turned.views) == (3, 6)


def test_a_face_of_1500_pixels_is_covered():
    picture, mask = (
        cv2.resize(one[:260, 100:360], None, fx=16, fy=16) for one in portrait_and_mask()
    )
    assert hidden_share(picture, mask > 0) > 0.95


def test_a_flat_picture_of_two_to_one_loses_nothing_at_its_top_and_bottom():
    portrait, mask = (
        cv2.resize(one[20:220, 126:326], None, fx=0.5, fy=0.5) for one in portrait_and_mask()
    )
    picture, faces = np.full((1000, 2000, 3), 120, np.uint8), np.zeros((1000, 2000), bool)
    for place in (np.s_[:100, 300:400], np.s_[900:, 1900:]):
        picture[place], faces[place] = portrait, mask
    assert hidden_share(picture, faces) > 0.95


def test_a_large_doubtful_face_scores_the_same_in_a_flat_picture_of_two_to_one():
    portrait = cv2.resize(demo.portrait()[:256, 60:400], None, fx=2, fy=2)
    portrait[130:250] = 120
    picture = np.pad(portrait, ((0, 0), (172, 172), (0, 0)), "symmetric")
    exactly, nearly = (detect_array(rgb).score[0] for rgb in (picture, picture[:, :-8]))
    assert logit(exactly) == pytest.approx(logit(nearly), abs=1)


def test_a_face_in_deep_shadow_is_covered():
    portrait, mask = portrait_and_mask()
    assert hidden_share(portrait // 12, mask > 0) > 0.95


@pytest.mark.parametrize(
    ("xyxy", "least", "most"),
    [(demo.FACE_XYXY, 0.95, 1), (demo.PLATE_XYXY, 0.95, 1), (demo.SIGN_XYXY, 0, 0)],
)
def test_the_demo_hides_its_face_and_plate_and_spares_its_sign(xyxy, least, most):
    picture, mask = np.array(demo.draw_demo_picture()), np.zeros(demo.SIZE_WH[::-1], bool)
    mask[xyxy[1] : xyxy[3], xyxy[0] : xyxy[2]] = True
    assert least <= hidden_share(picture, mask) <= most


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 2000, 3), (2, 4, 3), (130, 260)])
def test_any_shape_can_be_searched(shape):
    assert (detect_array(np.full(shape, 90, np.uint8)).score < 0.3).all()


@pytest.mark.parametrize("name", SHIPPED_NAMES)
def test_a_card_is_of_its_shipped_files(name):
    card, files = load_model(name).card, set(model_path(name).iterdir())
    files.remove(model_path(name) / "card.json")
    assert {one.name: hashlib.sha256(one.read_bytes()).hexdigest() for one in files} == card.sha256
    assert card.architecture == ARCHITECTURES.get(name, ARCHITECTURES["standard"])


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_model_that_learned_from_restricted_data_says_so(name):
    card = load_model(name).card
    assert "non-commercial" in card.terms
    assert not card.commercial


def test_nothing_restricted_takes_part_in_the_open_model():
    model = load_model("open")
    assert model.card.commercial
    assert model.second_look is None
    assert model.card.precision == "int8"
    assert not [one.name for one in model.card.data if "wider" in one.name or "NC" in one.licence]


def test_the_report_and_the_version_say_which_terms_apply(tmp_path):
    demo.write_demo(tmp_path / "in")
    streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", "--model", "open")
    streetveil("report", tmp_path / "out", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "stated to allow commercial use" in page
    assert "Apache-2.0" in page
    assert "non-commercial" not in page
    assert "(--model open) are under Apache-2.0" in streetveil("--version").stdout


def test_models_under_different_terms_are_each_named_with_their_own():
    first, second = load_ensemble(["open", "fast"], Settings()).terms.split(" For ")
    assert first.startswith("For streetveil-open: Apache-2.0.")
    assert second.startswith(f"streetveil-fast: {NON_COMMERCIAL_TERMS}")
    assert load_ensemble(["fast", "large"], Settings()).terms == load_model("fast").terms


def test_the_models_leave_the_wheel_under_70_mb():
    """A wheel deflates its files. The code and the pages add about 0.7 MB."""
    files = (path for path in SHIPPED.rglob("*") if path.is_file())
    assert sum(len(zlib.compress(path.read_bytes())) for path in files) < 69e6


@pytest.mark.parametrize("name", ["fast", "Standard", "LARGE", "open"])
def test_each_shipped_model_is_taken_by_name_and_finds_both_classes(name):
    card = load_model(name).card
    found = detect_array(np.array(demo.draw_demo_picture()), model=name)
    assert card.name == f"streetveil-{name.lower()}"
    assert set(found.kind[found.score >= np.array(card.thresholds_by_kind)[found.kind]]) == {0, 1}


def test_the_command_takes_a_shipped_model_by_name(tmp_path):
    demo.write_demo(tmp_path / "in")
    streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", "--model", "Fast")
    record = record_of(tmp_path / "out", "street.jpg")
    assert record["model"]["name"] == "streetveil-fast"
    assert {one["label"] for one in record["regions"]} == {"face", "plate"}


def test_a_users_own_model_of_a_shipped_name_is_still_the_one_taken(tmp_path, monkeypatch):
    shutil.copytree(model_path("fast"), tmp_path / "large")
    (tmp_path / "standard").mkdir()
    monkeypatch.chdir(tmp_path)
    assert load_model("large").card.name == "streetveil-fast"
    assert load_model("standard").card.name == "streetveil-standard"


def test_a_mistyped_name_lists_the_shipped_ones():
    with pytest.raises(InputError, match=r"no such model\. Give fast, standard, large"):
        load_model("larg")


def test_a_page_saved_as_the_model_gets_a_clear_error(tmp_path):
    put(tmp_path / "in/a.jpg", encoded(texture()))
    page = put(tmp_path / "model.onnx", "<html>Not found</html>")
    done = streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", "--model", page, status=1)
    assert f"{page}: not a detector that Streetveil can run" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("card_change", "cause"),
    [
        ({}, "damaged"),
        ({"format_version": 99}, "later release"),
        ({"sha256": {"detector.onnx": hashlib.sha256(b"other").hexdigest()}}, "not a graph"),
    ],
)
def test_a_damaged_newer_or_foreign_model_is_refused(tmp_path, card_change, cause):
    folder = shutil.copytree(model_path("fast"), tmp_path / "model")
    put(folder / "detector.onnx", b"other")
    put(
        folder / "card.json",
        json.dumps(json.loads((folder / "card.json").read_text()) | card_change),
    )
    with pytest.raises(InputError, match=cause):
        detect_array(texture(), model=folder)


def test_scores_that_are_not_numbers_fail_the_file_and_nothing_is_published(tmp_path):
    model, folder = load_model("fast"), shutil.copytree(model_path("fast"), tmp_path / "model")
    broken = onnx.load_from_string(model.graphs["detector.onnx"])
    finest = broken.graph.output[0]
    # Adding sqrt(-sum of pixels) gives NaN, except for the black picture that is tried on loading.
    broken.graph.node.extend(
        [
            onnx.helper.make_node("Cast", ["rgb"], ["as_float"], to=onnx.TensorProto.FLOAT),
            onnx.helper.make_node("ReduceSum", ["as_float"], ["total"]),
            onnx.helper.make_node("Neg", ["total"], ["negative"]),
            onnx.helper.make_node("Sqrt", ["negative"], ["root"]),
            onnx.helper.make_node("Add", [finest.name, "root"], ["spoilt"]),
        ]
    )
    finest.name = "spoilt"
    onnx.save(broken, folder / "detector.onnx")
    checksum = hashlib.sha256((folder / "detector.onnx").read_bytes()).hexdigest()
    card = model.card.model_copy(update={"sha256": model.card.sha256 | {"detector.onnx": checksum}})
    put(folder / "card.json", card.to_bytes())
    put(tmp_path / "in/a.jpg", encoded(texture()))
    done = streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", "--model", folder, status=1)
    assert "a.jpg: the model gave scores that are not numbers" in done.stderr
    assert not (tmp_path / "out/a.jpg").exists()


@pytest.mark.parametrize(
    ("name", "least_logit"), [("standard", -8.5), ("open", -9.5), ("large", -10)]
)
def test_turning_the_gate_off_never_searches_less_of_a_clip(name, least_logit):
    searchers = [Detector(load_model(name), Settings(gate=on)).searcher for on in (True, False)]
    logits = [logit(searcher.frame_gate.min_score) for searcher in searchers]
    assert logits == pytest.approx([least_logit] * 2)


def test_the_key_of_stored_candidates_changes_only_on_purpose():
    """A new value makes every user search all their pictures again."""
    assert Detector(load_model(), Settings()).fingerprint == "a6ef3471749875f4"
