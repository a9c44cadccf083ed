"""Decoding one picture stream: every frame that a player shows, or an error."""

import math
from collections import deque
from typing import Any

import av

from streetveil.media.limits import damaged_error
from streetveil.media.video.container import Muxer

# Up to this many packets after a cut may refer to frames from before it.
_LEADING_PACKETS = 32


class FrameDecoder:
    """Damage is an error, except for the references that a cut at an open GOP leaves dangling."""

    def __init__(self, stream: av.VideoStream, muxer: Muxer) -> None:
        self._stream, self._muxer = stream, muxer
        # AVI stores no times, only the order of packets, which differs from the order of frames.
        self._ticks: deque[int] = deque()
        self._packets, self._since_cut, self._key_tick = 0, 0, -math.inf
        # The frames just after a cut that have yet to come out, and whether a packet failed.
        self._awaited: set[int | None] = set()
        self._has_failed = False

    def decode(self, packet: "av.Packet[Any]") -> list[av.VideoFrame]:
        """Decode a packet. An empty one ends the stream."""
        if not self._packets and packet.size:
            if not packet.is_keyframe and self._muxer in ("mpegts", "m2ts"):
                return []  # A transport stream may start anywhere.
            self._key_tick = -math.inf if packet.pts is None or self._muxer == "avi" else packet.pts
        self._packets += bool(packet.size) or (self._muxer == "avi" and packet.dts is not None)
        self._since_cut = 0 if packet.is_discard else self._since_cut + 1
        if self._muxer == "avi" and packet.dts is not None:
            self._ticks.append(packet.dts)
        decoded = self._try_decode(packet)
        frames = [one for one in decoded if not (one.is_corrupt and self._is_leading(one.pts))]
        for frame in frames:
            if frame.is_corrupt:
                raise damaged_error("a frame is corrupt")
            self._awaited.discard(frame.pts)
            frame.pts = self._ticks.popleft() if self._ticks else frame.pts
        return frames

    def finish(self) -> None:
        """Raise `InputError` if a frame is missing."""
        if self._has_failed and self._awaited:
            raise damaged_error("a frame cannot be decoded")
        if self._muxer == "avi" and self._packets < len(self._stream.index_entries):
            raise damaged_error("its index lists frames that are not there")

    def _is_leading(self, tick: int | None) -> bool:
        return tick is not None and tick < self._key_tick

    def _try_decode(self, packet: "av.Packet[Any]") -> list[av.VideoFrame]:
        is_near_cut = self._since_cut <= _LEADING_PACKETS
        is_shown = not (packet.is_discard or self._is_leading(packet.pts))
        if is_near_cut and is_shown and packet.size:
            self._awaited.add(packet.pts)
        try:
            return self._stream.decode(packet)
        except av.InvalidDataError:
            # Only the decoder of H.264 marks a frame that it has had to patch up.
            if not is_near_cut or (is_shown and self._stream.codec_context.name != "h264"):
                raise
            self._has_failed = True
            return []
