"""Trying settings on a sample of the inputs, in a folder of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from streetveil.errors import wrap_os_errors
from streetveil.files.storage import LocalPath, Location, parse_location
from streetveil.pipeline.engines.machines import Machines, Progress
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.job import JobFiles, run_job
from streetveil.pipeline.leftovers import prune_output
from streetveil.pipeline.summary import Summary
from streetveil.pipeline.tasks import Overrides
from streetveil.reports.delivery import build_delivery_report, verify_delivery
from streetveil.review.delivery import Delivery
from streetveil.settings import Settings
from streetveil.workspace.folder import WorkFolder

_FILES, _CLIP_S = 8, 1.0


@dataclass(frozen=True)
class Preview:
    """What a preview did, the folder of its redacted files, and its page."""

    summary: Summary
    folder: str
    page: str


@wrap_os_errors
def preview_files(
    inputs: Sequence[Location],
    out: Location,
    settings: Settings,
    machines: Machines,
    files: JobFiles,
    progress: Progress | None = None,
) -> Preview:
    """Redact a sample into `OUT.preview`, and write `OUT.preview.html`. `OUT` is not touched."""
    target = parse_location(out)
    beside = target if isinstance(target, LocalPath) else parse_location(files.work or "streetveil")
    folder = f"{beside}.preview"
    settings = settings.model_copy(
        update={"video": settings.video.model_copy(update={"first_s": _CLIP_S})}
    )
    # A preview is not for release, and must follow each change of settings or inputs.
    overrides = Overrides(overwrite=True, forget_hides=True, allow_unplaced=True)
    _remove_last_sample(folder)
    summary = run_job(
        inputs, folder, settings, machines, replace(files, work=None), None, progress, overrides,
        choose=_spread_sample,
    )  # fmt: skip
    delivery = Delivery.open(f"{folder}.work")
    verdict = verify_delivery(delivery, Machines(machines.workers), None)
    parse_location(f"{folder}.html").write(build_delivery_report(delivery, verdict, True).html())
    return Preview(summary, folder, f"{folder}.html")


def _remove_last_sample(folder: str) -> None:
    """Remove what an earlier preview wrote. Its candidates stay, so the search is not repeated."""
    out = parse_location(folder)
    work = WorkFolder.beside(out, None)
    for record in list(work.records()):
        # Only a preview cuts clips short, so this leaves alone a real job of that name.
        if record.status == "failed" or record.settings["video"].get("first_s"):
            prune_output(out, work, record)


def _spread_sample(sources: list[Source]) -> list[Source]:
    """Take the first picture or video from each of some equal parts of the inputs."""
    edges = sorted({len(sources) * at // _FILES for at in range(_FILES + 1)})
    parts = (sources[start:stop] for start, stop in pairwise(edges))
    return [source for part in parts for source in islice(filter(Source.may_be_media, part), 1)]
