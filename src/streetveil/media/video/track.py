"""A clip's own GPS track, from whichever of its parts has one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import av

from streetveil.files.storage import StoragePath
from streetveil.media.telemetry import camm, dashcams, gpmf
from streetveil.media.telemetry.track import TrackPoint, encode_gpx
from streetveil.media.video.reader import Clip, open_clip
from streetveil.media.video.streams import read_subtitle_text
from streetveil.watchdog import note_progress


@dataclass(frozen=True)
class ClipTrack:
    """The valid fixes, in order of time, and when the clip starts by its tags."""

    points: list[TrackPoint]
    start_utc_s: float | None

    def to_gpx(self) -> bytes:
        """Write it as GPX. With no date anywhere, times count from 1970."""
        return encode_gpx(self.points, self.start_utc_s or 0)


def read_track(path: StoragePath) -> ClipTrack:
    """Read the longest of a clip's tracks, which may have no points."""
    with open_clip(path) as clip:
        tracks: dict[int, list[TrackPoint]] = defaultdict(list)
        for packet in clip.demux(*clip.telemetry) if clip.telemetry else ():
            note_progress()
            tracks[packet.stream.index] += _read_packet(clip, packet)
        logs = clip.extras.blackvue.find(b"gps ") if clip.extras.blackvue else ()
        blackvue = [dashcams.read_blackvue(log.body) for log in logs]
        found = [*tracks.values(), *blackvue, dashcams.read_novatek(clip.extras.novatek)]
        return ClipTrack(max(map(_keep_valid, found), key=len), clip.start_utc_s)


def _keep_valid(points: Iterable[TrackPoint]) -> list[TrackPoint]:
    return sorted((point for point in points if point.is_valid), key=lambda point: point.time_s)


def _read_packet(clip: Clip, packet: "av.Packet[Any]") -> Iterator[TrackPoint]:
    tick_s, kind = float(packet.time_base or 0), clip.telemetry_kinds[packet.stream.index]
    time_s = (packet.pts or 0) * tick_s
    if kind == "camm":
        yield from camm.read_points(bytes(packet), time_s, clip.start_utc_s)
    elif kind == "gpmf":
        yield from gpmf.read_points(bytes(packet), time_s, (packet.duration or 0) * tick_s)
    else:
        yield from dashcams.read_subtitle(read_subtitle_text(packet), time_s)
