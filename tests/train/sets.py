"""Training sets of one picture, and the command that trains on them."""

from support import box, coco
from typer.testing import CliRunner

from streetveil import demo
from streetveil.cli.main import build_app


def demo_set(folder):
    demo.write_demo(folder / "images")
    marked = [
        box("street.jpg", (x0, y0, x1 - x0, y1 - y0), label)
        for label, (x0, y0, x1, y1) in (("face", demo.FACE_XYXY), ("plate", demo.PLATE_XYXY))
    ]
    return coco(folder / "labels.json", {"street.jpg": demo.SIZE_WH}, marked)


def demo_background(folder, ignored=()):
    """The same picture, with labels that overlook its face and its plate."""
    demo.write_demo(folder / "images")
    return coco(folder / "labels.json", {"street.jpg": demo.SIZE_WH}, ignored)


def run_train(*arguments):
    """Run the command in this process, which has already imported PyTorch and its exporter."""
    words = ["train", *map(str, arguments), "--workers", "1"]
    done = CliRunner().invoke(build_app("train"), words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done
