"""GPS that dashcams and drones keep in subtitles, or in boxes of their own."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from streetveil.media.tags.embedded import is_harmless
from streetveil.media.telemetry import nmea
from streetveil.media.telemetry.track import TrackPoint, degrees_from_minutes

_NUMBER = r"([-+]?\d{1,3}\.\d{1,12})"
# DJI misspells the word in some models. In a pair, it puts the longitude first, unless a height in
# metres follows, marked M.
_NAMED = re.compile(
    rf"(?is)lat(?:itude)? ?[:=] ?{_NUMBER}.{{0,20}}?lon(?:gt?itude)? ?[:=] ?{_NUMBER}"
)
_PAIR = re.compile(rf"GPS ?\({_NUMBER}, ?{_NUMBER}(, ?[-\d.]{{1,12}}M\))?")
_SIDES = re.compile(rf"([NS]):? ?{_NUMBER}[ ,]{{1,3}}([EW]):? ?{_NUMBER}")
_NOT_TEXT = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]")
_ENCODED = re.compile(rb"[A-Za-z0-9+/=]{48}")
_BLACKVUE_LINE = re.compile(rb"(?m)^ *\[\d{1,16}\] *\$[A-Z]{5},[-+\w.,*]{0,120}")
_NOVATEK_FIX = re.compile(rb"[AV][NS0\0][EW0\0]")
# Before its fix are six numbers of date and time, and after it four of place and motion.
_NOVATEK_BEFORE, _NOVATEK_AFTER, NOVATEK_BYTES = 24, 20, 128


def is_gps_subtitle(text: bytes) -> bool:
    """Whether a subtitle is short, plain text with a position, or with a receiver's lack of one."""
    is_text = not _NOT_TEXT.search(text.decode(errors="replace"))
    if not is_text or not is_harmless(text) or _ENCODED.search(text):
        return False
    forms = (nmea.SENTENCE, _NAMED, _PAIR, _SIDES)
    return any(form.search(text.decode("latin-1")) for form in forms)


def read_subtitle(data: bytes, time_s: float) -> Iterator[TrackPoint]:
    """Read the position that a subtitle shows at some time."""
    text = data.decode("latin-1")
    if points := nmea.read_points(text):
        yield replace(points[0], time_s=time_s)
    elif match := _NAMED.search(text):
        yield TrackPoint(time_s, float(match[2]), float(match[1]))
    elif match := _PAIR.search(text):
        pair = float(match[1]), float(match[2])
        longitude, latitude = pair[::-1] if match[3] or abs(pair[1]) > 90 else pair
        yield TrackPoint(time_s, longitude, latitude)
    elif match := _SIDES.search(text):
        west, south = match[3] == "W", match[1] == "S"
        yield TrackPoint(time_s, (-1) ** west * float(match[4]), (-1) ** south * float(match[2]))


def clean_blackvue(log: bytes) -> bytes:
    """Keep the lines of a BlackVue's log that are a time stamp and an NMEA sentence."""
    return b"".join(line + b"\n" for line in _BLACKVUE_LINE.findall(log))


def read_blackvue(log: bytes) -> list[TrackPoint]:
    """Read a cleaned log, which starts with its clip, also if there is no fix yet."""
    points = nmea.read_points(log.decode())
    stamps = re.findall(rb"\[(\d+)\] *\$..(RMC,[\d.]*,A|GGA,[\d.]*,\d)?", log)
    fixed_ms = next((int(stamp) for stamp, fix in stamps if fix), None)
    wait_s = 0 if fixed_ms is None else max(fixed_ms - int(stamps[0][0]), 0) / 1000
    return [replace(point, time_s=point.time_s - points[0].time_s + wait_s) for point in points]


def clean_novatek(block: bytes) -> bytes | None:
    """Keep only the time and fix of a Novatek chip's block for one second; None if it is none."""
    match = _NOVATEK_FIX.search(block[: NOVATEK_BYTES - _NOVATEK_AFTER], 12 + _NOVATEK_BEFORE)
    if block[4:12] != b"freeGPS " or not match:
        return None
    start, stop = match.start() - _NOVATEK_BEFORE, match.start() + _NOVATEK_AFTER
    head = (NOVATEK_BYTES.to_bytes(4) + block[4:16]).ljust(start, b"\0")[:start]
    return (head + block[start:stop]).ljust(NOVATEK_BYTES, b"\0")


def read_novatek(blocks: Iterable[bytes]) -> Iterator[TrackPoint]:
    """Read cleaned blocks, which are a second apart."""
    for time_s, block in enumerate(blocks):
        match = _NOVATEK_FIX.search(block, 12 + _NOVATEK_BEFORE)
        with suppress(ValueError, OverflowError, struct.error):
            if match and re.fullmatch(b"A[NS][EW]", match[0]):
                fields = struct.unpack_from("<6I4x2f", block, match.start() - _NOVATEK_BEFORE)
                hour, minute, second, year, month, day, latitude, longitude = fields
                utc = datetime(2000 + year % 2000, month, day, hour, minute, second, tzinfo=UTC)
                _, north, east = map(chr, match[0])
                place = degrees_from_minutes(longitude, east), degrees_from_minutes(latitude, north)
                yield TrackPoint(time_s, *place, None, utc.timestamp())
