"""Dates and times as people and cameras spell them."""

import re
from datetime import UTC, datetime

TIME_REMEDY = (
    "which is no time, or has day and month either way round. "
    "Give seconds, or a date such as 2026-03-25 14:30:05.2"
)


def seconds_of(text: str) -> float:
    """A time of day, or a date that starts with the year, in seconds. With no zone, it is UTC.

    Raises:
        ValueError: It is neither.
    """
    date = re.match(r"(\d{4})[-:/.](\d\d?)[-:/.](\d\d?)", text := text.strip().upper())
    spelled = "{}-{:0>2}-{:0>2}".format(*date.groups()) + text[date.end() :] if date else text
    spelled = re.sub(r"^(?=\d\d?:)", "1970-01-01 ", spelled.removesuffix(" UTC"))
    moment = datetime.fromisoformat(re.sub(r" (?=\d:)", " 0", spelled))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
