"""A training set of one picture."""

from support import box, coco

from streetveil import demo


def demo_set(folder):
    demo.write_demo(folder / "images")
    marked = [
        box("street.jpg", (x0, y0, x1 - x0, y1 - y0), label)
        for label, (x0, y0, x1, y1) in (("face", demo.FACE_XYXY), ("plate", demo.PLATE_XYXY))
    ]
    return coco(folder / "labels.json", {"street.jpg": demo.SIZE_WH}, marked)
