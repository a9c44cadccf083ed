"""Google's camera motion metadata. A sample is a row of entries, each of a fixed size."""

import struct
from collections.abc import Iterator

from streetveil.media.telemetry.track import TrackPoint

# By type: orientation, exposure, gyroscope, acceleration, position, two kinds of GPS, and compass.
_SIZES = (12, 8, 12, 12, 12, 24, 56, 12)
_PLAIN_GPS, _FULL_GPS = 5, 6
# From 1970 to the start of GPS time, less the leap seconds since then.
_GPS_EPOCH_S = 315_964_800 - 18
# Many cameras write Unix time instead. As GPS time, this would be the year 2030.
_MIN_UNIX_S = 1.6e9


def _split_entries(sample: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(sample):
        reserved, kind = struct.unpack_from("<HH", sample, at)
        if kind >= len(_SIZES) or at + 4 + _SIZES[kind] > len(sample) or (reserved and at):
            return
        yield kind, sample[at + 4 : (at := at + 4 + _SIZES[kind])]


def clean_sample(sample: bytes) -> bytes:
    """Keep a sample's leading entries of known types, which leave no room for a picture."""
    return b"".join(struct.pack("<HH", 0, kind) + body for kind, body in _split_entries(sample))


def read_points(sample: bytes, time_s: float, start_utc_s: float | None) -> Iterator[TrackPoint]:
    """Read a sample's fixes. The clip's start, if known, tells GPS time from Unix time."""
    for kind, body in _split_entries(sample):
        if kind == _PLAIN_GPS:
            latitude, longitude, altitude_m = struct.unpack("<3d", body)
            yield TrackPoint(time_s, longitude, latitude, altitude_m)
        elif kind == _FULL_GPS:
            clock_s, fix, latitude, longitude, altitude_m = struct.unpack_from("<diddf", body)
            is_unix = clock_s > (start_utc_s - _GPS_EPOCH_S / 2 if start_utc_s else _MIN_UNIX_S)
            utc_s = clock_s + _GPS_EPOCH_S * (not is_unix) if clock_s else None
            if fix > 0:
                yield TrackPoint(time_s, longitude, latitude, altitude_m, utc_s)
