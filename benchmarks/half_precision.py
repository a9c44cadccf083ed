"""Simulate on the CPU what half precision, as a GPU computes it, does to recall.

python -m benchmarks.half_precision

The CPU runs the GPU's graph in single precision. Here each layer's output is also rounded to half.
"""

import hashlib
import shutil
import tempfile
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from benchmarks.common import DATA, print_table
from benchmarks.judging import are_found, targets
from streetveil import Kind, detect_files
from streetveil.detect.model import CARD, DETECTOR, FLOAT_DETECTOR, load_model
from streetveil.files.coco import read_coco

SETS = {"faces": Kind.FACE, "plates": Kind.PLATE}


def round_layers(graph):
    """Rewrite a half-precision graph to compute in single precision and round after each layer."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph))
    halves = {
        value.name
        for value in model.graph.value_info
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16
    } | {one.name for one in model.graph.initializer if one.data_type == TensorProto.FLOAT16}
    nodes = []
    for at, node in enumerate(model.graph.node):
        if node.op_type in ("Cast", "Constant") or node.output[0] not in halves:
            nodes.append(node)
            continue
        for slot, name in enumerate(node.input):
            if name in halves:
                node.input[slot] = f"single_{at}_{slot}"
                nodes.append(cast(name, node.input[slot], TensorProto.FLOAT))
        name, node.output[0] = node.output[0], f"unrounded_{at}"
        nodes += [node, cast(node.output[0], name, TensorProto.FLOAT16)]
    graph = model.graph
    rounded = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    model.graph.CopyFrom(rounded)
    return model.SerializeToString()


def cast(source, target, to):
    return helper.make_node("Cast", [source], [target], to=to)


def write_model(model, graph, folder):
    """Copy a model, with another graph as its detector."""
    shutil.copytree(model.folder, folder)
    (folder / DETECTOR).write_bytes(graph)
    sha256 = model.card.sha256 | {DETECTOR: hashlib.sha256(graph).hexdigest()}
    (folder / CARD).write_bytes(model.card.model_copy(update={"sha256": sha256}).to_bytes())
    return folder


def measure_recall(folder, name):
    labels, path = read_coco(DATA / name / "labels.json"), folder / f"{name}.json"
    detect_files(DATA / name / "images", path, model=folder)
    found = read_coco(path)
    return are_found(labels, found, SETS[name])[targets(labels, found, SETS[name])].mean()


def main(scratch):
    rows = []
    for name in ("standard", "open"):
        model = load_model(name)
        half = model.graphs[FLOAT_DETECTOR]
        graphs = {"INT8": model.graphs[DETECTOR], "single": half, "half": round_layers(half)}
        folders = [write_model(model, one, scratch / name / key) for key, one in graphs.items()]
        rows += [
            [f"`{name}`, {label}", *(f"{measure_recall(one, label):.3f}" for one in folders)]
            for label in SETS
        ]
    print_table(["Recall at one false box a megapixel", "INT8", "Single", "Half, simulated"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
