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
    """Parse a date, a time of day or both, into seconds. With no zone, it is UTC.

    Raises:
        ValueError: It is none of these, or could be two different days.
    """
    # EXIF puts colons in its dates.
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text.strip().upper())
    day_first_options = [False] if re.match(r"\d{4}", text) else [False, True]
    try:
        (parsed,) = {
            parser.parse(text, default=_EPOCH, dayfirst=day_first, tzinfos=_resolve_zone)
            for day_first in day_first_options
        }
        return float(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp())
    except OverflowError as error:
        raise ValueError(text) from error


def _resolve_zone(name: str | None, offset_s: int | None) -> int | None:
    """Return a zone's offset. Refuse a name without one, since names such as CST are ambiguous."""
    if name and offset_s is None:
        raise ValueError(name)
    return offset_s
