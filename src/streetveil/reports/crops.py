"""Crops of boxes in their surroundings, for HTML reports."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from streetveil.files.storage import StoragePath
from streetveil.media.decoding import cut_crop, decode_upright


def cut_crops(
    folder: StoragePath, wanted: Iterable[tuple[str, int | None, Sequence[float], str]]
) -> list[tuple[str, bytes]]:
    """Cut a JPEG around each (file, frame, box, caption), and return it with its caption."""
    ranked = sorted(enumerate(wanted), key=lambda pair: (pair[1][0], pair[1][1] or 0))
    crops: dict[int, tuple[str, bytes]] = {}
    for (name, frame), group in groupby(ranked, lambda pair: pair[1][:2]):
        rgb = decode_upright(folder / name, frame or 0)
        crops |= {at: (caption, cut_crop(rgb, xyxy)) for at, (_, _, xyxy, caption) in group}
    return [crops[at] for at in sorted(crops)]
