"""Exporting a delivery's final regions: as COCO, as CSV, or as masks for photogrammetry."""

import codecs
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import cv2
import numpy as np

from streetveil.errors import InputError
from streetveil.files.coco import list_categories, make_annotation
from streetveil.files.storage import StoragePath
from streetveil.files.tables import encode_csv
from streetveil.geometry.boxes import grow, split_at_seam
from streetveil.kinds import Kind, parse_kind
from streetveil.media.formats import open_still, read_still
from streetveil.media.orientation import stored_from_upright
from streetveil.pipeline.delivery import Delivery
from streetveil.redact.soft import feather_px
from streetveil.regions import Region
from streetveil.workspace.records import Record

_CSV_HEADINGS = ["file", "frame", "label", "reason", "score", "x", "y", "width", "height"]
_OTHER_ID = 100


def export_regions(delivery: Delivery, folder: StoragePath, format_: str) -> str:
    """Write the regions of every published file, and say what was written."""
    if next(delivery.records(), None) is None:
        raise InputError(f"{delivery.work}: it has no redacted file. Run `streetveil blur` first.")
    return REGION_FORMATS[format_](delivery, folder)


def _list_regions(delivery: Delivery, record: Record) -> Iterator[tuple[int | None, Region]]:
    """Yield each region with its frame, which is None on a still."""
    frames, areas = enumerate(delivery.work.records.regions(record)), delivery.work.areas_of(record)
    for stream in record.all_streams:
        fixed = areas.regions(stream.size_wh, stream.sphere)
        for number, frame in islice(frames, stream.frames):
            for region in (*frame.regions, *fixed):
                yield number if record.frames else None, region


def _write_coco(delivery: Delivery, folder: StoragePath) -> str:
    images, kinds, count = list[dict[str, Any]](), set[Kind](), 0
    with (folder / "regions.json").stage() as path, path.open("w") as file:
        file.write('{"annotations": [')
        for record in delivery.records():
            (width, height), tracks = record.size_wh, dict[str, int]()
            image_id = len(images) + 1
            size = {"width": width, "height": height}
            images.append({"id": image_id, "file_name": record.name, **size})
            kinds.update(record.kinds)
            for frame, region in _list_regions(delivery, record):
                kind, count = parse_kind(region.label), count + 1
                kinds.update([] if kind is None else [kind])
                category = _OTHER_ID - 1 if kind is None else kind
                pieces = region.pieces(record.size_wh, record.wraps)
                annotation = make_annotation(image_id, category, region.rect) | {
                    "id": count,
                    "segmentation": [[x0, y0, x1, y0, x1, y1, x0, y1] for x0, y0, x1, y1 in pieces],
                    "attributes": {
                        "label": region.label,
                        "reason": region.reason,
                        "detector_score": region.score,
                    },
                }
                if frame is not None:
                    track = tracks.setdefault(region.identity, len(tracks))
                    annotation |= {"frame": frame, "track_id": track}
                file.write(f"{',' * (count > 1)}\n{json.dumps(annotation)}")
        other = {"id": _OTHER_ID, "name": "other"}
        categories = json.dumps([*list_categories(sorted(kinds)), other])
        file.write(f'\n], "categories": {categories}, "images": {json.dumps(images)}}}\n')
    return f"{count:,} regions to {folder / 'regions.json'}"


def _write_csv(delivery: Delivery, folder: StoragePath) -> str:
    count = 0
    with (folder / "regions.csv").stage() as path, path.open("wb") as file:
        file.write(encode_csv([_CSV_HEADINGS]))
        for record in delivery.records():
            rows = []
            for frame, region in _list_regions(delivery, record):
                x0, y0, x1, y1 = region.rect
                xywh = x0, y0, x1 - x0, y1 - y0
                rows.append([record.name, frame, region.label, region.reason, region.score, *xywh])
            file.write(encode_csv(rows).removeprefix(codecs.BOM_UTF8))
            count += len(rows)
    return f"{count:,} regions to {folder / 'regions.csv'}"


def _write_masks(delivery: Delivery, folder: StoragePath) -> str:
    """Write a mask for each still: black where it was changed, and turned as it is stored."""
    stills, clips, by_odm_name = 0, 0, dict[str, str]()
    clash = ""
    for record in delivery.records():
        if record.frames:
            clips += 1
            continue
        mask = np.full(record.size_wh[::-1], 255, np.uint8)
        for _, region in _list_regions(delivery, record):
            margin_px = feather_px(region) if record.style == "soft" and not region.colour else 0
            for rect in (grow(rect, margin_px) for rect in region.rects):
                for x0, y0, x1, y1 in split_at_seam(rect, record.size_wh, record.wraps):
                    mask[y0:y1, x0:x1] = 0
        orientation = open_still(read_still(delivery.output(record))).tags.orientation
        png = cv2.imencode(".png", stored_from_upright(mask, orientation).copy())[1].tobytes()
        (folder / f"masks/{record.name}.png").write(png)
        odm_name = f"{PurePosixPath(record.name).with_suffix('')}_mask.png"
        if (first := by_odm_name.setdefault(odm_name, record.name)) == record.name:
            (folder / f"masks-odm/{odm_name}").write(png)
        else:
            clash = f". ODM's names clash, as for {first} and {record.name}: only the first has one"
        stills += 1
    written = (
        f"{stills:,} mask{'s' * (stills != 1)} to {folder / 'masks'}, and {len(by_odm_name):,}"
        f" named for ODM to {folder / 'masks-odm'}"
    )
    return written + clash + f". Videos get none, and there are {clips:,}" * bool(clips)


REGION_FORMATS = {"coco": _write_coco, "csv": _write_csv, "masks": _write_masks}
