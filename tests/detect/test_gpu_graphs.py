"""What is prepared for a GPU. The graphs are run on the CPU, since the tests have no GPU."""

import numpy as np
import onnx
import pytest

from streetveil import UsageError, demo
from streetveil.detect import runtime
from streetveil.detect.close_ups import Pyramid, cut_crop
from streetveil.detect.grid import TRAINED_KINDS
from streetveil.detect.model import DETECTOR, load_model
from streetveil.detect.odds import expit
from streetveil.detect.runtime import Graph
from streetveil.detect.verifier import Encoder, Verifier, read_head


class Recorder:
    """Stands in for a GPU's session, and notes what it is given."""

    def __init__(self, monkeypatch):
        self.shapes, real = set(), runtime.open_session

        def open_on_cpu(graph, _, threads):
            self.graph, self._session = onnx.load_from_string(graph), real(graph, "cpu", threads)
            return self

        monkeypatch.setattr(runtime, "open_session", open_on_cpu)

    def run(self, names, inputs):
        self.shapes.add(inputs["rgb"].shape)
        return self._session.run(names, inputs)


def test_an_int8_model_runs_in_floating_point_and_finds_the_same(monkeypatch):
    graph = load_model("large").graphs[DETECTOR]
    view = np.array(demo.draw_demo_picture())[None, 100:292, 170:362]
    expected, gpu = Graph(graph)(view), Recorder(monkeypatch)
    grids = Graph(graph, "cuda")(view)
    operations = [node.op_type for node in gpu.graph.graph.node]
    # The picture's bytes are the only whole numbers that are left.
    assert (operations.count("QuantizeLinear"), operations.count("DequantizeLinear")) == (0, 1)
    assert [grid.shape for grid in grids] == [grid.shape for grid in expected]
    old, new = (
        np.concatenate([expit(grid[..., : len(TRAINED_KINDS)]).ravel() for grid in one])
        for one in (expected, grids)
    )
    assert old.max() > 0.5
    assert np.abs(new - old).max() < 0.15


def test_the_verifier_runs_in_floating_point_and_judges_alike(monkeypatch):
    pyramid, head = Pyramid.of(np.array(demo.draw_demo_picture()), None), read_head(load_model())
    close_ups = [cut_crop(pyramid, np.array(xyxy)) for xyxy in (demo.FACE_XYXY, demo.PLATE_XYXY)]
    expected, gpu = Verifier(Encoder(), head)(close_ups, np.arange(2)), Recorder(monkeypatch)
    logits = Verifier(Encoder("cuda"), head)(close_ups, np.arange(2))
    assert "DynamicQuantizeMatMul" not in [node.op_type for node in gpu.graph.graph.node]
    assert logits == pytest.approx(expected, abs=1)


def test_views_of_many_sizes_reach_the_gpu_in_few(monkeypatch):
    gpu = Recorder(monkeypatch)
    network = Graph(load_model().graphs["detector-float.onnx"], "cuda")
    for count, height, width in ((3, 192, 320), (4, 192, 384), (3, 256, 448), (4, 256, 512)):
        coarsest = network(np.zeros((count, height, width, 3), np.uint8))[-1]
        assert coarsest.shape[:3] == (count, height // 64, width // 64)
    assert gpu.shapes == {(4, 256, 512, 3)}


def test_a_gpu_runtime_that_an_upgrade_has_overwritten_is_named(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime_gpu-1.30.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", list)
    with pytest.raises(UsageError, match="installed over onnxruntime-gpu"):
        runtime.require_device("cuda")
