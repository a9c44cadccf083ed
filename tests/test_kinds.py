"""A copy of the package gets one more class, by one row, and a stub model finds it."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from playwright.sync_api import expect
from support import detail_left, encoded, needs, pixels_of, put, record_of, streetveil, texture
from web.browsing import drag, sign_in
from web.listeners import key_of, listener

import streetveil as package

ROW = '    FLAG = 4, ClassInfo("A red flag.", size_m=0.5)\n\n'
FLAG = (128, 96, 48, 48)


def write_stub_model(folder):
    """One grid of stride 16, in which each red cell reports a box of 48 px."""
    weight = np.zeros((5, 3, 16, 16), np.float32)
    weight[0, 0], weight[0, 1] = 0.1 / 256, -0.1 / 256
    bias = np.array([-12, 0, 0, np.log(0.75), np.log(0.75)], np.float32)
    nodes = [
        helper.make_node("Cast", ["rgb"], ["levels"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["levels"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "weight", "bias"], ["cells"], strides=[16, 16]),
        helper.make_node("Transpose", ["cells"], ["grid"], perm=[0, 2, 3, 1]),
    ]
    graph = helper.make_graph(
        nodes,
        "stub",
        [helper.make_tensor_value_info("rgb", TensorProto.UINT8, ["b", "h", "w", 3])],
        [helper.make_tensor_value_info("grid", TensorProto.FLOAT, ["b", "y", "x", 5])],
        [numpy_helper.from_array(weight, "weight"), numpy_helper.from_array(bias, "bias")],
    )
    onnx = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    data = put(folder / "detector.onnx", onnx.SerializeToString()).read_bytes()
    card = {
        "format_version": 1, "name": "stub", "classes": ["flag"], "strides_px": [16],
        "sha256": {"detector.onnx": hashlib.sha256(data).hexdigest()}, "thresholds": {"flag": 0.5},
        "floor": 0.1, "precision": "float32", "crops": 0, "data": [], "terms": "",
    }  # fmt: skip
    return put(folder / "card.json", json.dumps(card))


@pytest.fixture(scope="module")
def flagged(tmp_path_factory):
    """A folder with a redacted picture, and the environment in which the class exists."""
    root, source = tmp_path_factory.mktemp("flagged"), Path(package.__file__).parent
    copy = shutil.copytree(source, root / "lib/streetveil", ignore=shutil.ignore_patterns("*.pt"))
    table = (copy / "kinds.py").read_text()
    (copy / "kinds.py").write_text(table.replace("    @property\n", ROW + "    @property\n", 1))
    picture, env = texture(), os.environ | {"PYTHONPATH": str(root / "lib")}
    picture[96:144, 128:176, 0] = picture[96:144, 128:176, 0] // 3 + 170
    picture[96:144, 128:176, 1:] = 0
    put(root / "in/a.png", encoded(picture, "PNG"))
    model = write_stub_model(root / "stub")
    done = streetveil("blur", root / "in", "-o", root / "out", "--model", model, env=env)
    assert "taken for flags" in done.stdout
    return root, env


def test_a_new_class_is_redacted_recorded_and_verified(flagged):
    root, env = flagged
    assert detail_left(pixels_of(root / "in/a.png"), pixels_of(root / "out/a.png"), FLAG) < 0.3
    record = record_of(root / "out", "a.png")
    assert {region["label"] for region in record["regions"]} == {"flag"}
    assert record["thresholds"][4] == 0.5
    assert (
        "1 redacted file checked" in streetveil("verify", root / "in", root / "out", env=env).stdout
    )


def test_a_new_class_is_evaluated_and_calibrated(flagged):
    root, env = flagged
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": 320, "height": 240}],
        "categories": [{"id": 1, "name": "Flags"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "bbox": bbox} for bbox in (FLAG, (10, 10, 30, 30))
        ],
    }
    files = (put(root / "labels.json", json.dumps(document)), root / "out.work")
    streetveil("evaluate", *files, "--class", "flag", "--json", root / "e.json", env=env, status=1)
    exposed = json.loads((root / "e.json").read_text())["exposed"]
    assert (exposed["objects"], exposed["events"]) == (2, 1)
    streetveil("calibrate", *files, "--budget", 0.5, "-o", root / "config.toml", env=env)
    assert "flag = " in (root / "config.toml").read_text()


@needs("chromium")
def test_a_new_class_is_offered_in_the_editor(flagged, page):
    root, env = flagged
    with listener("review", root / "out", env=env) as (_, http):
        sign_in(page, http, f"edit/{key_of('a.png')}")
        drag(page, (20, 20), (60, 60))
        expect(page.locator("option[value=flag]")).to_have_count(1)
