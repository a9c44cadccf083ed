"""What stills and videos share: hashing and checking a file, and filling in its record."""

import hashlib
import io
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from streetveil.decide.threshold import Canvas
from streetveil.detect.ensemble import Ensemble
from streetveil.detect.supplied import SuppliedCandidates
from streetveil.errors import InputError
from streetveil.files.storage import StoragePath, parse_location, size_from_stamp
from streetveil.pipeline.tasks import Context, Task
from streetveil.regions import Region
from streetveil.watchdog import note_progress
from streetveil.workspace.records import FileInfo, ModelName, Record

_ADDED_REASONS = ("promoted", "reprojected", "tracked", "manual")


def hash_file(
    file: StoragePath, known: FileInfo | None = None, read: Callable[[], bytes] | None = None
) -> FileInfo:
    """Checksum a file, unless its stamp shows it to be the `known` one.

    A caller that needs the bytes anyway passes its own `read`, so that the file is read once.
    """
    stamp = file.stamp() or ""
    if known and stamp and (known.location, known.stamp) == (str(file), stamp):
        return known
    note_progress(size_from_stamp(stamp))
    with io.BytesIO(read()) if read else file.open() as reader:
        sha256 = hashlib.file_digest(reader, "sha256").hexdigest()  # type: ignore[call-overload]
        return FileInfo(location=str(file), sha256=sha256, bytes=reader.seek(0, 2), stamp=stamp)


def require_unchanged(original: FileInfo | None) -> None:
    """Refuse an input that has changed since it was hashed: its regions would be wrong."""
    if not original or parse_location(original.location).stamp() != original.stamp:
        raise InputError("it changed while it was being redacted. Run the command again.")


def list_paint_inputs(regions: Iterable[Region], seeds: Mapping[str, str]) -> Sequence[object]:
    """List all that the painting of some regions depends on, apart from the picture."""
    return sorted(
        (region.rect, seeds[region.identity], region.colour or (), *region.strips)
        for region in regions
    )


def hash_values(*values: object) -> str:
    """Hash some plain values to 32 hexadecimal digits."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def choose_detector(context: Context, run: str) -> Ensemble:
    """Choose a capture run's model. Raising the candidate's share only adds runs to it."""
    draw = int(hash_values("rollout", run)[:8], 16) / 2**32
    candidate = context.candidate
    return candidate if candidate and draw < context.candidate_share else context.detector


def require_listed(given: SuppliedCandidates, size_wh: tuple[int, int]) -> None:
    """Refuse a picture that is not listed at its size: the boxes would hide the wrong places."""
    if given.size_wh is None:
        raise InputError(f"{given.listed_in} does not list it. Run `streetveil detect` on it too.")
    if given.size_wh != size_wh:
        message = "{} lists it at {} x {}, but upright it is {} x {}. Detect on this very file."
        raise InputError(message.format(given.listed_in, *given.size_wh, *size_wh))


def describe_task(context: Context, task: Task, run: str) -> dict[str, Any]:
    """Return the fields of a record that come from the request: the model and the settings."""
    detector = choose_detector(context, run)
    model = ModelName(name=detector.name, sha256=detector.checksum, terms=detector.terms)
    return {
        "name": task.source.name,
        "run": run,
        "model": None if task.given else model,
        "settings": context.settings.model_dump(mode="json", exclude={"costs"}),
        "thresholds": detector.thresholds,
        "run_id": task.run_id,
        "areas": context.areas.digest,
    }


def count_regions(regions: Iterable[Region]) -> Counter[str]:
    """Count the regions by reason, and the automatic ones also by label."""
    counts: Counter[str] = Counter()
    for region in regions:
        counts[region.reason] += 1
        if region.reason != "manual":
            counts[region.label] += 1
    return counts


def measure_shares(canvas: Canvas, regions: Sequence[Region]) -> tuple[float, dict[str, float]]:
    """Measure the blurred share, and how much of it each reason adds to those before it."""
    so_far = [region for region in regions if region.reason == "detected"]
    share, added = canvas.share(so_far), {}
    for reason in _ADDED_REASONS:
        if more := [region for region in regions if region.reason == reason]:
            so_far += more
            before, share = share, canvas.share(so_far)
            added[reason] = share - before
    return share, added


def list_area_inputs(record: Record) -> Sequence[object]:
    """List all that the painting of a file's fixed areas depends on."""
    return [record.areas, record.sphere] if record.areas else []
