"""What a label file says of where and when each picture was taken."""

import math
from contextlib import suppress

from streetveil.errors import InputError
from streetveil.evaluate.pairing import attribute
from streetveil.files.coco import Coco, CocoImage
from streetveil.files.times import TIME_REMEDY, seconds_of

# No capture is from after the year 5000, so a larger number counts milliseconds.
_MAX_S = 1e11


def word_of(image: CocoImage, name: str) -> str | None:
    """An attribute in one spelling, whatever its letter case and spacing."""
    value = attribute(image.attributes, name)
    return None if value is None else " ".join(str(value).casefold().split()) or None


def run_of(coco: Coco, at: int) -> str | None:
    """A picture's capture run: its attribute `run`, or else its folder."""
    image = coco.images[at]
    return word_of(image, "run") or image.name.rpartition("/")[0].casefold() or None


def time_of(coco: Coco, at: int) -> float | None:
    """A picture's attribute `time`, in seconds since 1970."""
    image = coco.images[at]
    if (text := word_of(image, "time")) is None:
        return None
    with suppress(ValueError):
        is_date = len(text) == 8 and text.startswith(("19", "20"))
        if not is_date and math.isfinite(seconds := float(text)):
            return seconds / 1000 if seconds > _MAX_S else seconds
    try:
        return seconds_of(text)
    except ValueError as error:
        raise InputError(
            f"{coco.source}: {image.name} has the time {text[:40]!r}, {TIME_REMEDY}"
        ) from error
