"""Made-up labels that the tests of evaluation share."""

from itertools import product

from support import box, coco

SIZE = (3000, 1000)
MARKUP = "<script>alert(1)</script>$x_{$"


def grid(count, name="a.jpg", width=20, **more):
    return [
        box(name, (30 * (at % 100), 30 * (at // 100), width, 20), **more) for at in range(count)
    ]


def crossed(folder, missed):
    """Four cells: one of 300 faces, in which some are missed, and three of 3,000."""
    cells = {
        f"{light} {tone}.jpg": {"lighting": light, "skin_tone": tone}
        for light, tone in product(("dim", "day"), (MARKUP, "light"))
    }
    labels = [one for at, name in enumerate(cells) for one in grid(3000 if at else 300, name)]
    sizes = dict.fromkeys(cells, SIZE)
    return coco(folder / "l.json", sizes, labels, cells), coco(
        folder / "d.json", sizes, [one | {"score": 0.9} for one in labels[missed:]]
    )
