"""The parts of doing a file that stills and videos share: hashing it, and accounting for it."""

import hashlib
import io
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from streetveil.decide.threshold import Canvas
from streetveil.detect.detector import Detector
from streetveil.errors import InputError
from streetveil.files.storage import StoragePath, parse_location
from streetveil.pipeline.tasks import Context, SuppliedCandidates, Task
from streetveil.regions import Region
from streetveil.workspace.records import FileInfo, ModelName

_ADDED = ("promoted", "reprojected", "tracked", "manual")


def hash_file(
    file: StoragePath, known: FileInfo | None = None, read: Callable[[], bytes] | None = None
) -> FileInfo:
    """Checksum a file, unless its stamp shows it to be the `known` one.

    A caller that needs the bytes anyway passes its own `read`, so that the file is read once.
    """
    stamp = file.stamp() or ""
    if known and stamp and (known.location, known.stamp) == (str(file), stamp):
        return known
    with io.BytesIO(read()) if read else file.open() as reader:
        sha256 = hashlib.file_digest(reader, "sha256").hexdigest()  # type: ignore[call-overload]
        return FileInfo(location=str(file), sha256=sha256, bytes=reader.seek(0, 2), stamp=stamp)


def require_unchanged(original: FileInfo | None) -> None:
    """Refuse an input that has changed since it was hashed: its regions would be wrong."""
    if not original or parse_location(original.location).stamp() != original.stamp:
        raise InputError("it changed while it was being redacted. Run the command again.")


def paint_inputs(regions: Iterable[Region], seeds: Mapping[str, str]) -> list[object]:
    """All that some regions' paint depends on, apart from the picture."""
    marks = ((one.rect, seeds[one.identity], one.colour or (), *one.strips) for one in regions)
    return [*sorted(marks)]


def hash_values(*facts: object) -> str:
    """A short name for some plain values."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def choose_detector(context: Context, run: str) -> Detector:
    """The model of a capture run. A run stays with the candidate as its share grows."""
    draw = int(hash_values("rollout", run)[:8], 16) / 2**32
    return (
        context.candidate
        if context.candidate and draw < context.candidate_share
        else context.detector
    )


def require_listed(given: SuppliedCandidates, size_wh: tuple[int, int]) -> None:
    """Boxes that were made for another picture would hide the wrong places."""
    if given.size_wh is None:
        raise InputError(f"{given.listed_in} does not list it. Run `streetveil detect` on it too.")
    if given.size_wh != size_wh:
        raise InputError(
            "{} lists it at {} x {}, but upright it is {} x {}. Detect on this very file.".format(
                given.listed_in, *given.size_wh, *size_wh
            )
        )


def describe_task(context: Context, task: Task, run: str) -> dict[str, Any]:
    """The fields of a record that say how its file was asked to be done."""
    detector = choose_detector(context, run)
    model = ModelName(name=detector.model.card.name, sha256=detector.model.checksum)
    return {
        "name": task.source.name,
        "run": run,
        "model": None if task.given else model,
        "settings": context.settings.model_dump(mode="json", exclude={"costs"}),
        "thresholds": detector.thresholds,
        "edits": task.edits,
    }


def count_regions(regions: Iterable[Region]) -> Counter[str]:
    """The number of regions with each reason, and of automatic ones with each label."""
    counts: Counter[str] = Counter()
    for region in regions:
        counts.update(
            [region.reason] if region.reason == "manual" else [region.reason, region.label]
        )
    return counts


def measure_shares(canvas: Canvas, regions: Sequence[Region]) -> tuple[float, dict[str, float]]:
    """The blurred share, and how much of it each reason adds to those before it."""
    so_far = [region for region in regions if region.reason == "detected"]
    share, added = canvas.share(so_far), {}
    for reason in _ADDED:
        if more := [region for region in regions if region.reason == reason]:
            so_far += more
            before, share = share, canvas.share(so_far)
            added[reason] = share - before
    return share, added
