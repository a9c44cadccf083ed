"""What many tests share: the installed command, made-up pictures, and COCO files."""

import io
import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import cv2
import forks
import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"
COMMAND = str(Path(sys.executable).with_name("streetveil"))
KEY = bytes(range(32))

needs_shared = pytest.mark.skipif(
    not DATA.is_dir(), reason="the real samples in ../shared are absent"
)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def start(*arguments, **options):
    """Start the installed command, with `cold` or the options of `subprocess.Popen`."""
    return forks.popen([COMMAND, *map(str, arguments)], **options)


def streetveil(*arguments, status=0, input=None, timeout=None, **options):  # noqa: A002
    """Run the installed command, and require an exit status and no traceback."""
    pipes = dict.fromkeys(["stdout", "stderr"] + ["stdin"] * (input is not None), subprocess.PIPE)
    with start(*arguments, text=True, **pipes, **options) as process:
        try:
            printed = process.communicate(input, timeout)
        finally:
            process.kill()
    done = subprocess.CompletedProcess(process.args, process.returncode, *printed)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def tool(*arguments, data=None):
    return subprocess.run(
        [*map(str, arguments)], input=data, capture_output=True, check=True
    ).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port, server):
    """Wait until a process that the test started is listening."""
    while True:
        assert server.poll() is None, "the server stopped"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)


def texture(width=320, height=240, seed=0):
    """Detail at several scales, so that any change, and anything left unchanged, shows."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(
            rng.normal(0, spread, (height // step + 2, width // step + 2, 3)).astype(np.float32),
            (width, height),
        )
        for step, spread in ((40, 30), (10, 20))
    ]
    fine = cv2.resize(
        rng.normal(0, 32, (height // 3 + 2, width // 3 + 2)).astype(np.float32), (width, height)
    )
    return (128 + sum(layers) + fine[..., None]).clip(0, 255).astype(np.uint8)


def encoded(pixels, format_="JPEG", **options):
    out = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(out, format_, **({"quality": 90} if format_ == "JPEG" else {}) | options)
    return out.getvalue()


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def pixels_of(source):
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
        return np.array(image.convert("RGB"))


def detail_left(before, after, xywh):
    """The correlation of fine detail inside a box: near 1 if it is sharp, near 0 if destroyed."""
    x, y, width, height = (round(value) for value in xywh)
    crops = (
        one[y : y + height].take(range(x, x + width), 1, mode="wrap") for one in (before, after)
    )
    old, new = (grey - cv2.blur(grey, (5, 5)) for grey in (crop.mean(2) for crop in crops))
    return float((old * new).sum() / (old * old).sum())


def box(file, bbox, label="face", **more):
    return {"file": file, "bbox": list(bbox), "label": label, **more}


def coco(path, sizes, boxes=(), image_attributes=None):
    """Write a COCO file. Its ids are not ours, since classes must be matched by name."""
    ids = {name: at + 10 for at, name in enumerate(sizes)}
    images = [
        {
            "id": ids[name],
            "file_name": name,
            "width": width,
            "height": height,
            "attributes": (image_attributes or {}).get(name, {}),
        }
        for name, (width, height) in sizes.items()
    ]
    annotations = [
        {
            "id": at + 1,
            "image_id": ids[one["file"]],
            "category_id": {"plate": 1, "face": 7}[one["label"]],
        }
        | {key: value for key, value in one.items() if key not in ("file", "label")}
        for at, one in enumerate(boxes)
    ]
    categories = [{"id": 1, "name": "plate"}, {"id": 7, "name": "face"}]
    return put(
        path, json.dumps({"images": images, "categories": categories, "annotations": annotations})
    )


def record_of(out, name):
    return json.loads(Path(f"{out}.work/records/{name}.json").read_text())


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }
