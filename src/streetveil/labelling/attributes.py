"""Reading a picture's capture run, city and time from a label file."""

import math
import re
from collections import defaultdict
from contextlib import suppress

from streetveil.errors import InputError
from streetveil.evaluate.pairing import get_attribute
from streetveil.files.coco import Coco, CocoImage, normalise_value
from streetveil.files.times import TIME_REMEDY, parse_time_s

# No capture is from after the year 5000, so a larger number counts milliseconds.
_MAX_S = 1e11


def _get_text(image: CocoImage, name: str) -> str:
    value = get_attribute(image.attributes, name)
    return "" if value is None else normalise_text(value)


def normalise_text(value: object) -> str:
    """Normalise a name or number, so that different spellings of it compare equal."""
    return " ".join(normalise_value(value).split())


def normalise_name(text: str) -> str:
    """Normalise a run's or city's name, treating hyphens and underscores as spaces."""
    return normalise_text(re.sub("[-_]", " ", normalise_text(text)))


def get_name(image: CocoImage, name: str) -> str | None:
    """An attribute that names a run or a city."""
    return normalise_name(_get_text(image, name)) or None


def assign_runs(coco: Coco) -> list[str | None]:
    """Give each picture a run: its attribute `run`, else its folder's only run, else its folder."""
    folders = [image.name.rpartition("/")[0].casefold() for image in coco.images]
    named = [get_name(image, "run") for image in coco.images]
    in_folder = defaultdict[str, set[str]](set)
    for folder, run in zip(folders, named, strict=True):
        in_folder[folder] |= {run} if run and folder else set()
    return [
        run or (min(in_folder[folder]) if len(in_folder[folder]) == 1 else folder) or None
        for folder, run in zip(folders, named, strict=True)
    ]


def get_time_s(coco: Coco, at: int) -> float | None:
    """A picture's attribute `time`, in seconds since 1970."""
    image = coco.images[at]
    if not (text := _get_text(image, "time")):
        return None
    with suppress(ValueError):
        is_date = len(text) == 8 and text.startswith(("19", "20"))
        if not is_date and math.isfinite(seconds := float(text)):
            return seconds / 1000 if seconds > _MAX_S else seconds
    try:
        return parse_time_s(text)
    except ValueError as error:
        cause = f"{image.name} has the time {text[:40]!r}, {TIME_REMEDY}"
        raise InputError(f"{coco.source}: {cause}") from error
