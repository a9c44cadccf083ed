"""A container's outer structure, which shows what FFmpeg passes over in silence.

FFmpeg takes the end of a cut file for the end of the clip, and does not list boxes that it does not
know, though dashcams keep GPS in them.
"""

from collections.abc import Iterator
from typing import BinaryIO, Literal

from streetveil.media.limits import MAX_PARTS, damaged

Muxer = Literal["mp4", "mov", "matroska", "webm", "avi"]

_PLAIN = {b"ftyp", b"mdat", b"moof", b"mfra", b"sidx", b"styp", b"wide", b"mvhd", b"trak", b"mvex"}
# FFmpeg reads these as tags, which are judged one by one.
_TAGS = {b"iods", b"meta", b"loci", b"cprt", b"titl", b"auth"}
_NESTED = {b"moov", b"udta"}
_PADDING = {b"free", b"skip"}
_EBML_SEGMENT = b"\x18\x53\x80\x67"


def inspect(file: BinaryIO) -> tuple[Muxer, list[str]]:
    """The muxer for a file like this one, and names for the parts that it will not carry over.

    Raises:
        InputError: The file is shorter than its own structure says.
    """
    size = file.seek(0, 2)
    file.seek(0)
    head = file.read(256)
    if head.startswith(b"RIFF"):
        return "avi", _beyond(_riff_end(file, size), size)
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return "webm" if b"webm" in head[:64] else "matroska", _beyond(
            _segment_end(head) or size, size
        )
    muxer: Muxer = "mp4" if head[4:8] == b"ftyp" and head[8:12] != b"qt  " else "mov"
    return muxer, list(dict.fromkeys(_foreign_boxes(file, 0, size, 0)))


def _beyond(end: int, size: int) -> list[str]:
    if end > size:
        raise damaged("it ends before its header says")
    return ["trailer"] if end + 1 < size else []


def _riff_end(file: BinaryIO, size: int) -> int:
    end = 0
    while end < size and file.seek(end) >= 0 and (header := file.read(8)).startswith(b"RIFF"):
        length = int.from_bytes(header[4:], "little")
        # A file that was written to a pipe gives no length.
        end = size if length == 0xFFFFFFFF else end + 8 + length
    return end


def _segment_end(head: bytes) -> int | None:
    """None if the length is left open, as a recorder that streams leaves it."""
    at = head.find(_EBML_SEGMENT) + 4
    if at < 4 or at + 8 > len(head):
        return None
    width = 9 - head[at].bit_length()
    mask = (1 << 7 * width) - 1
    length = int.from_bytes(head[at : at + width]) & mask
    return None if length == mask else at + width + length


def _foreign_boxes(file: BinaryIO, at: int, end: int, depth: int) -> Iterator[str]:
    for _ in range(MAX_PARTS):
        if at + 8 > end:
            return
        file.seek(at)
        header = file.read(24)
        size, kind = int.from_bytes(header[:4]), header[4:8]
        body = 16 if size == 1 else 8
        size = int.from_bytes(header[8:16]) if size == 1 else size or end - at
        if size < body or at + size > end:
            if kind in _PLAIN | _NESTED:
                raise damaged("a box is incomplete")
            yield "trailer"
            return
        if kind in _NESTED and depth < 2:
            yield from _foreign_boxes(file, at + body, at + size, depth + 1)
        elif kind in _PADDING and not header[body:size].strip(b"\0"):
            pass
        elif kind not in _PLAIN | _TAGS and not kind.startswith(b"\xa9"):
            yield f"box {kind.decode('latin-1')!r}"
        at += size
