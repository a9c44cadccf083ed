"""Trying a job's choices on its samples, and showing those before and after."""

import shutil
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from streetveil.decide.edits import Xywh, xywh_from_xyxy
from streetveil.errors import NotFoundError
from streetveil.files.storage import LocalPath
from streetveil.media.decoding import decode_upright
from streetveil.pipeline.engines.machines import Machines, Progress
from streetveil.pipeline.preparation import Request
from streetveil.reports.preview import redact_sample
from streetveil.review.pyramids import Levels, PyramidCache
from streetveil.web.app.jobs.choices import Choices
from streetveil.web.app.jobs.job import Job
from streetveil.web.app.jobs.survey import Sample
from streetveil.workspace.folder import WorkFolder

Side = Literal["original", "published"]
# Only a clip's first frame is shown, and the few after it help to find its objects.
_CLIP_S = 0.15


@dataclass(frozen=True)
class Tried:
    """What became of a sample. It has a `version` if it was redacted, or a `cause` if not."""

    version: str | None = None
    cause: str | None = None
    hidden: list[Xywh] = field(default_factory=list)


def _locate(job: Job) -> Path:
    return job.folder / "trial" / "sample"


def run_trial(job: Job, progress: Progress) -> None:
    """Redact the samples. Nothing is written to the job's output."""
    names = {sample.name for sample in job.survey.samples}
    # A sample is shown under its own name, so a clip stays a clip here.
    choices = job.choices.model_copy(update={"stills_every_m": 0.0})
    settings = choices.to_settings(Choices.model_fields, job.survey, job.folder / "mask.png")
    request = Request(job.source, job.out, settings, Machines(), model=job.model)
    redact_sample(
        request, str(_locate(job)), lambda found: [one for one in found if one.name in names],
        _CLIP_S, progress,
    )  # fmt: skip


def remove_trial(job: Job) -> None:
    """Delete the redacted samples."""
    shutil.rmtree(_locate(job).parent, ignore_errors=True)


def read_tried(job: Job, sample: Sample) -> Tried:
    """Read what the last trial did with a sample."""
    records = WorkFolder.for_output(LocalPath(_locate(job))).records
    if not (record := records.get(sample.name)):
        return Tried(cause="it is no longer in the folder.")
    if record.status != "published" or not record.output:
        return Tried(cause=record.cause)
    hidden = [xywh_from_xyxy(region.rect) for region in next(records.regions(record)).regions]
    return Tried(record.output.sha256[:12], None, sorted(hidden, key=lambda box: -box[2] * box[3]))


def get_sample(job: Job, number: int) -> Sample:
    """Look up a sample by its place in the list."""
    if number >= len(job.survey.samples):
        raise NotFoundError("The job has no such sample.")
    return job.survey.samples[number]


def load_sample(cache: PyramidCache, job: Job, sample: Sample, side: Side) -> Levels:
    """Decode a sample, or a clip's first frame, as it is or as the last trial left it."""
    job.require_source()
    path = LocalPath(Path(job.source) if side == "original" else _locate(job)) / sample.name
    return cache.load(path, 0, sample.size_wh, partial(decode_upright, path))
