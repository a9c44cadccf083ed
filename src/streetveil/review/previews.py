"""Small pictures for lists: thumbnails of published files, and crops of originals."""

import threading
from functools import lru_cache

from streetveil.errors import NotFoundError
from streetveil.media.decoding import cut_crop, decode_upright, encode_jpeg, shrink
from streetveil.pipeline.delivery import Delivery
from streetveil.review.crops import Crop, list_crops

_THUMBNAIL_PX = 192
_CROP_SOURCE_PX = 96


class Previews:
    """A cache in memory, never on disk. One picture is decoded at a time, which bounds memory."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery, self._lock = delivery, threading.Lock()
        self._thumbnail = lru_cache(4096)(self._make_thumbnail)
        self._list_crops = lru_cache(64)(
            lambda name, _version: list_crops(delivery, delivery.record(name))
        )
        self._crops = lru_cache(256)(self._cut_crops)

    def thumbnail(self, name: str) -> bytes:
        """Encode a published file, or a video's first frame, as a small JPEG."""
        output = self._delivery.record(name).output
        with self._lock:
            return self._thumbnail(name, output and output.sha256)

    def crop(self, name: str, track: str) -> bytes:
        """Encode the part of an original that a region hides, with its surroundings."""
        output = self._delivery.record(name).output
        crops = self._list_crops(name, output and output.sha256)
        for wanted in crops:
            if wanted.track == track:
                with self._lock:
                    return self._crops(*(c for c in crops if c.frame == wanted.frame))[track]
        raise NotFoundError(f"{name} has no such hidden region.")

    def _make_thumbnail(self, name: str, _version: str | None) -> bytes:
        record = self._delivery.record(name)
        path = self._delivery.output(record)
        rgb = decode_upright(path, scale=_THUMBNAIL_PX / max(record.size_wh))
        return encode_jpeg(shrink(rgb, _THUMBNAIL_PX))

    def _cut_crops(self, *crops: Crop) -> dict[str, bytes]:
        """Cut all crops of one frame, since decoding it is what takes the time."""
        record, number = self._delivery.record(crops[0].name), crops[0].frame
        smallest_px = min(crop.rect[2] - crop.rect[0] for crop in crops)
        original = self._delivery.original(record)
        rgb = self._delivery.decode(record, original, number, _CROP_SOURCE_PX / smallest_px)
        scale = rgb.shape[1] / record.size_wh[0]
        return {
            crop.track: cut_crop(rgb, [edge * scale for edge in crop.rect], record.wraps)
            for crop in crops
        }
