"""Boxes that FFmpeg drops or rewrites: reading the harmless ones, and putting them back."""

import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from streetveil.errors import InputError
from streetveil.media.tags.embedded import is_harmless
from streetveil.media.telemetry import dashcams
from streetveil.media.video.boxes import Box, list_boxes, read_box

#: FFmpeg can write only GoPro's kind of data track. One with this name is then made into CAMM.
CAMM_HANDLER = "CameraMetadataMotionHandler"
_PLACE = b"\xa9xyz"
_USER_DATA = (_PLACE, b"@mak", b"@mod", b"\xa9mak", b"\xa9mod", b"manu", b"modl")
# The clean aperture and the stereo layout, with the size that each must have.
_DISPLAY_BYTES = {b"clap": 32, b"st3d": 5}
_MAX_MOVIE_BYTES, _MAX_LOG_BYTES, _MAX_BLOCKS = 512 << 20, 64 << 20, 200_000
_SAMPLE_ENTRIES = (b"mdia", b"minf", b"stbl", b"stsd")


@dataclass
class Extras:
    """What is carried over, apart from FFmpeg's streams and tags. Streams go by their index.

    Attributes:
        user_data: The place, make and model.
        display: Each picture stream's crop and stereo layout.
        blackvue: A BlackVue's box, with only its GPS log and its model.
        novatek: A Novatek chip's GPS blocks.
        camm: The streams that are CAMM.
        is_spliced: An edit list joins several parts of a stream.
        whole: The kinds of box that are carried over with nothing left out.
        packet_ids: The streams that a transport stream's first packets belong to.
    """

    user_data: list[Box] = field(default_factory=list)
    display: dict[int, list[Box]] = field(default_factory=dict)
    blackvue: Box | None = None
    novatek: list[bytes] = field(default_factory=list)
    camm: set[int] = field(default_factory=set)
    is_spliced: bool = False
    whole: set[bytes] = field(default_factory=set)
    packet_ids: set[int] = field(default_factory=set)

    @property
    def private(self) -> list[bytes]:
        """All that `--strip-metadata` removes."""
        boxes = [*self.user_data, *filter(None, [self.blackvue])]
        return sorted([*(box.to_bytes() for box in boxes), *self.novatek])


def read_extras(file: BinaryIO) -> Extras:
    """Read the extras of an MP4 or MOV file."""
    extras, filled = Extras(), []
    for kind, _, start, end in list_boxes(file, 0, file.seek(0, 2)):
        if kind == b"moov":
            if end - start > _MAX_MOVIE_BYTES:
                raise InputError(f"its index is over {_MAX_MOVIE_BYTES >> 20} MB. Split the clip.")
            _read_movie(file, read_box(file, kind, start, end), extras)
        elif kind == b"free" and file.seek(start) and file.read(min(16, end - start)).strip(b"\0"):
            filled.append((start, end))
    for start, end in filled:
        if extras.blackvue is None and end - start <= _MAX_LOG_BYTES:
            content = read_box(file, b"free", start, end)
            extras.blackvue = _clean_blackvue(content.body)
            is_whole = extras.blackvue and extras.blackvue.to_bytes() == content.to_bytes()
            extras.whole |= {b"free"} if is_whole and len(filled) == 1 else set()
    return extras


def _read_movie(file: BinaryIO, movie: Box, extras: Extras) -> None:
    listed = [box for box in movie.list_children(b"udta") if box.kind in _USER_DATA]
    extras.user_data = list({box.kind: box for box in listed if is_harmless(box.body)}.values())
    extras.whole |= set(_USER_DATA) if len(listed) == len(extras.user_data) else set()
    for index, track in enumerate(movie.find(b"trak")):
        entries = [entry for table in track.find(*_SAMPLE_ENTRIES) for entry in table.children[:1]]
        inner = (box for entry in entries for box in entry.children)
        display = [box for box in inner if _DISPLAY_BYTES.get(box.kind) == len(box.body)]
        extras.display[index] = display
        extras.camm |= {index for entry in entries if entry.kind == b"camm"}
        extras.is_spliced |= any(_count_parts(box.body) > 1 for box in track.find(b"edts", b"elst"))
    for table in list(movie.find(b"gps "))[:1]:
        size = file.seek(0, 2)
        for at in range(8, min(len(table.body) - 7, 8 * _MAX_BLOCKS), 8):
            file.seek(min(int.from_bytes(table.body[at : at + 4]), size))
            block = dashcams.clean_novatek(file.read(dashcams.NOVATEK_BYTES))
            extras.novatek.append(block or bytes(dashcams.NOVATEK_BYTES))
        extras.novatek *= any(dashcams.read_novatek(extras.novatek))
        extras.whole |= {b"gps "} if extras.novatek else set()


def _count_parts(edit_list: bytes) -> int:
    """Count the entries that show media. One with a time of -1 is only a pause."""
    layout = struct.Struct(">8xq4x" if edit_list[:1] == b"\1" else ">4xi4x")
    starts = range(8, len(edit_list) - layout.size + 1, layout.size)
    return sum(layout.unpack_from(edit_list, at)[0] >= 0 for at in starts)


def _clean_blackvue(content: bytes) -> Box | None:
    """Keep the log and the model. Beside them lies a thumbnail."""
    boxes = list_boxes(io.BytesIO(content), 0, len(content))
    parts = {kind: content[start:end] for kind, _, start, end in boxes}
    log, model = dashcams.clean_blackvue(parts.get(b"gps ", b"")), parts.get(b"cprt", b"")
    named = [Box(b"cprt", model)] if model and model.isascii() and is_harmless(model) else []
    return Box(b"free", children=[Box(b"gps ", log), *named]) if log else None


def restore_extras(path: Path, extras: Extras, pictures: Sequence[int], with_tags: bool) -> None:
    """Add the extras to a file that FFmpeg has just written, and which ends with its index.

    `pictures` has the original's index of each of the file's first streams.
    """
    with path.open("r+b") as file:
        *earlier, (kind, first, start, end) = list_boxes(file, 0, file.seek(0, 2))
        # Readers look for a BlackVue's log only in the first `free` box, so rename FFmpeg's own.
        for at in (box[1] for box in earlier if box[0] == b"free" and extras.blackvue):
            file.seek(at + 4)
            file.write(b"wide")
        movie, appended = read_box(file, kind, start, end), list[Box]()
        for number, track in enumerate(movie.find(b"trak")):
            display = extras.display.get(pictures[number], []) if number < len(pictures) else []
            for entry in track.list_children(*_SAMPLE_ENTRIES):
                _replace_children(entry, display)
            if any(CAMM_HANDLER.encode() in box.body for box in track.find(b"mdia", b"hdlr")):
                _turn_into_camm(track)
        if with_tags:
            _restore_user_data(movie, extras.user_data)
            appended = _restore_gps(movie, extras, first)
        file.truncate(first)
        file.seek(first)
        file.writelines(box.to_bytes() for box in (*appended, movie))


def _replace_children(parent: Box, boxes: Sequence[Box]) -> None:
    """A box keeps its place: FFmpeg refuses a stereo layout that follows its own second one."""
    new = {box.kind: box for box in boxes}
    parent.children = [new.pop(child.kind, child) for child in parent.children]
    parent.children += new.values()


def _restore_user_data(movie: Box, boxes: Sequence[Box]) -> None:
    if boxes and not any(movie.find(b"udta")):
        movie.children.append(Box(b"udta"))
    for data in movie.find(b"udta"):
        _replace_children(data, boxes)
        if any(box.kind == _PLACE for box in boxes):
            # FFmpeg's own version of it, in a form that fewer tools read.
            data.children = [child for child in data.children if child.kind != b"loci"]


def _restore_gps(movie: Box, extras: Extras, at: int) -> list[Box]:
    """Return the boxes to write from `at` on, and enter Novatek's blocks in the index."""
    boxes, size = [], dashcams.NOVATEK_BYTES
    if extras.novatek:
        boxes.append(Box(b"mdat", b"".join(extras.novatek)))
        if at + len(boxes[0].body) >= 2**32 - 8:
            raise InputError(
                "its GPS cannot be kept in a file of over 4 GB. Give a higher --quality number."
            )
        count = len(extras.novatek)
        rows = (struct.pack(">II", at + 8 + number * size, size) for number in range(count))
        # ExifTool overlooks this box if it follows the tags.
        movie.children.insert(1, Box(b"gps ", struct.pack(">II", 0x101, count) + b"".join(rows)))
    return [*boxes, *filter(None, [extras.blackvue])]


def _turn_into_camm(track: Box) -> None:
    for handler in track.find(b"mdia", b"hdlr"):
        handler.body = handler.body[:8] + b"camm" + handler.body[12:]
    for media in track.find(b"mdia", b"minf"):
        media.children = [
            Box(b"nmhd", bytes(4)) if box.kind == b"gmhd" else box for box in media.children
        ]
    for table in track.find(*_SAMPLE_ENTRIES):
        table.children = [Box(b"camm", bytes(7) + b"\1")]
