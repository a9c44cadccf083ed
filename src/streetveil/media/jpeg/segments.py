"""A JPEG file as a list of marker segments."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from streetveil.errors import InputError
from streetveil.media.limits import MAX_JPEG_SEGMENT_BYTES, damaged_error

SOF0, SOF1, SOF2, DHT, SOF9, SOF10, DAC = 0xC0, 0xC1, 0xC2, 0xC4, 0xC9, 0xCA, 0xCC
SOI, EOI, SOS, DQT, DRI = 0xD8, 0xD9, 0xDA, 0xDB, 0xDD
APP0, APP1, APP2, APP13, APP14, APP15, COM = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF, 0xFE

_MAX_SEGMENTS = 20_000
# Not a stuffed byte, a restart marker or padding.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


@dataclass(frozen=True)
class Segment:
    """A marker and its body. A scan's header is followed by its compressed data."""

    marker: int
    body: bytes
    compressed: bytes | memoryview = b""

    @property
    def is_metadata(self) -> bool:
        """Whether it is an application segment or a comment."""
        return APP0 <= self.marker <= APP15 or self.marker == COM


def split(data: bytes, removed: list[str]) -> tuple[list[Segment], bool]:
    """Return the first picture's segments, and whether its end marker was there."""
    segments: list[Segment] = []
    size = _measure_samsung_trailer(data)
    if size and not data.endswith(b"\xff\xd9", 0, -size):
        # Samsung's panoramas have no end marker before it.
        data = data[:-size]
        removed.append("trailer")
    at = 2
    while found := _MARKER.search(data, at):
        if data[at : found.start()].strip(b"\xff\0"):
            removed.append("stray bytes between segments")
        marker, at = data[found.start() + 1], found.end()
        if marker == EOI:
            if trailer := data[at:].strip(b"\xff\0"):
                removed.append(_trailer_name(trailer))
            return segments, True
        size = int.from_bytes(data[at : at + 2])
        if marker == SOI or size < 2 or at + size > len(data):
            raise damaged_error("a segment is incomplete")
        if len(segments) == _MAX_SEGMENTS:
            raise InputError(f"over {_MAX_SEGMENTS} segments. Save it again as a plain JPEG.")
        body, start = data[at + 2 : at + size], at + size
        at = start
        if marker == SOS:
            following = _MARKER.search(data, start)
            # An interrupted copy may end in zeros, which would decode as flat blocks.
            at = following.start() if following else min(len(data.rstrip(b"\0")) + 2, len(data))
        segments.append(Segment(marker, body, memoryview(data)[start:at]))
    return segments, False


def _measure_samsung_trailer(data: bytes) -> int:
    """The size of Samsung's trailer, if any. Its directory counts back to each part."""
    directory_bytes = int.from_bytes(data[-8:-4], "little") + 8
    directory = data[-directory_bytes:-8] if data.endswith(b"SEFT") else b""
    if not directory.startswith(b"SEFH"):
        return 0
    entries = range(16, len(directory) - 7, 12)
    offsets = (int.from_bytes(directory[at : at + 4], "little") for at in entries)
    size = directory_bytes + max(offsets, default=0)
    return size if size < len(data) else 0


def header_segments(head: bytes) -> list[Segment]:
    """Return the metadata segments that are complete within a file's first bytes."""
    segments, at = [], 2
    while head[at : at + 1] == b"\xff":
        end = at + 2 + int.from_bytes(head[at + 2 : at + 4])
        if end >= len(head) or head[at + 1] == SOS:
            break
        segment, at = Segment(head[at + 1], head[at + 4 : end]), end
        segments += [segment] * segment.is_metadata
    return segments


def join(segments: Iterable[Segment]) -> bytes:
    """Join segments into a whole file."""
    parts: list[bytes | memoryview] = [bytes([0xFF, SOI])]
    for segment in segments:
        if len(segment.body) > MAX_JPEG_SEGMENT_BYTES:
            raise InputError("its tags overflow a JPEG segment. Use --strip-metadata.")
        length = (len(segment.body) + 2).to_bytes(2)
        parts += [bytes([0xFF, segment.marker]), length, segment.body, segment.compressed]
    return b"".join([*parts, bytes([0xFF, EOI])])


def _trailer_name(trailer: bytes) -> str:
    if b"ftyp" in trailer:
        return "embedded video"
    return "further pictures after the first" if b"\xd8\xff" in trailer else "trailer"
