"""Dates and times as people and cameras spell them."""

import re
from datetime import UTC, datetime

from dateutil import parser

TIME_REMEDY = (
    "which is no time, or has day and month either way round. "
    "Give seconds, or a date such as 2026-03-25 14:30:05.2"
)
_EPOCH = datetime(1970, 1, 1)


def parse_time_s(text: str) -> float:
    """A date, a time of day or both, in seconds. With no zone, it is UTC.

    Raises:
        ValueError: It is none of these, or could be two different days.
    """
    # EXIF puts colons in its dates.
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text.strip().upper())
    orders = [False] if re.match(r"\d{4}", text) else [False, True]
    try:
        (moment,) = {
            parser.parse(text, default=_EPOCH, dayfirst=one, tzinfos=_zone) for one in orders
        }
        return float(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except OverflowError as error:
        raise ValueError(text) from error


def _zone(name: str | None, offset_s: int | None) -> int | None:
    """A zone's name alone, such as CST, may stand for several offsets."""
    if name and offset_s is None:
        raise ValueError(name)
    return offset_s
