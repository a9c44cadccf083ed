"""Small copies of published pictures, with their regions outlined. No original is opened."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from urllib.parse import quote

import cv2
import numpy as np

from streetveil.errors import InputError, NotFoundError
from streetveil.files.checksums import hash_file
from streetveil.geometry.boxes import split_at_seam
from streetveil.media.decoding import encode_jpeg, shrink
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.publish import lacks_regions, list_covered
from streetveil.reports.document import Thumbnail
from streetveil.workspace.decisions import decide_file
from streetveil.workspace.records import Record

PICTURES, _SIDE_PX = 12, 720
_AUTOMATIC_RGB, _MANUAL_RGB = (255, 214, 0), (255, 80, 200)


def make_contact_sheet(
    delivery: Delivery, names: Iterable[str], folder: str | None
) -> list[Thumbnail]:
    """Draw and caption the first `PICTURES` of some files that are safe to show.

    If the files lie in a `folder` beside the page, each picture links to its file.
    """
    return list(islice(_draw_each(delivery, names, folder), PICTURES))


def _draw_each(delivery: Delivery, names: Iterable[str], folder: str | None) -> Iterator[Thumbnail]:
    for name in names:
        with suppress(InputError, NotFoundError, OSError):
            if _is_safe_to_show(delivery, record := delivery.record(name)):
                link = folder and quote(os.fsencode(f"{folder}/{name}"))
                yield Thumbnail(*_draw(delivery, record), link)


def _is_safe_to_show(delivery: Delivery, record: Record) -> bool:
    """Whether a file is the one that was checked, and lacks no place that a person hid since."""
    edits = decide_file(record, *delivery.ledger.read_for([record])).edits
    is_own = record.output and hash_file(delivery.output(record)).sha256 == record.output.sha256
    return bool(is_own) and not lacks_regions(delivery.work, record, edits)


def _draw(delivery: Delivery, record: Record) -> tuple[str, bytes]:
    frames = enumerate(delivery.work.records.regions(record))
    number, frame = max(frames, key=lambda pair: len(pair[1].regions))
    path = delivery.output(record)
    rgb = shrink(delivery.decode(record, path, number, _SIDE_PX / max(record.size_wh)), _SIDE_PX)
    scale = rgb.shape[1] / record.size_wh[0]
    for region in frame.regions:
        for rect in split_at_seam(region.rect, record.size_wh, record.wraps):
            x0, y0, x1, y1 = np.multiply(rect, scale).round().astype(int).tolist()
            colour = _MANUAL_RGB if region.reason == "manual" else _AUTOMATIC_RGB
            cv2.rectangle(rgb, (x0 - 2, y0 - 2), (x1 + 1, y1 + 1), colour, 2)
    when, count = f", frame {number}" * bool(record.frames), len(frame.regions)
    covered = next(islice(list_covered(record, delivery.work.areas_of(record)), number, None))
    share = record.canvas.share(frame.regions, covered)
    hidden = f"{count:,} region{'s' * (count != 1)}, {share:.2%}"
    return f"{record.name}{when}: {hidden}", encode_jpeg(rgb, 80)
