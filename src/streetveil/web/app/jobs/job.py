"""A job of the app, and the list of them in the user's data folder."""

import secrets
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from streetveil.detect.model import DEFAULT_MODEL, OPEN_MODEL
from streetveil.errors import InputError, NotFoundError, UsageError
from streetveil.files.storage import LocalPath
from streetveil.web.app.jobs.choices import Choices
from streetveil.web.app.jobs.folders import name_source, suggest_output
from streetveil.web.app.jobs.survey import Survey, survey_folder
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.home import data_folder
from streetveil.workspace.records import Document


def app_folder() -> Path:
    """Make the app's part of the data folder, which only its owner can read."""
    data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder := data_folder() / "app").mkdir(mode=0o700, exist_ok=True)
    return folder


class Job(Document):
    """A folder of originals, where their copies go, and how far the user has come.

    Attributes:
        is_remembered: Its choices began as those of an earlier job with the same camera.
        touched: The choices that were ever changed. Only these override what a command has set.
        tried: The choices with which the samples were last redacted.
        applied: The choices of the last run, if that reached its end.
        done: How many files the last run had done, of `total`. None until one has started.
        error: Why the last run ended early.
    """

    id: str
    created_s: float
    source: str
    out: str
    survey: Survey
    choices: Choices = Choices()
    is_remembered: bool = False
    touched: tuple[str, ...] = ()
    tried: Choices | None = None
    applied: Choices | None = None
    done: int | None = None
    total: int = 0
    error: str | None = None

    @property
    def name(self) -> str:
        """What the pages call it."""
        return name_source(Path(self.source))

    @property
    def model(self) -> str | None:
        """The model that the user chose. With None, the delivery keeps the one that it has."""
        if self.choices.commercial:
            return OPEN_MODEL
        return DEFAULT_MODEL if "commercial" in self.touched else None

    @property
    def folder(self) -> Path:
        """Where the app keeps its own files about it."""
        return data_folder() / "app" / "jobs" / self.id

    @property
    def work(self) -> WorkFolder:
        """Its delivery's work folder, which the first run makes."""
        return WorkFolder.for_output(LocalPath(Path(self.out)))

    @property
    def camera(self) -> str | None:
        """What its choices are remembered by. One camera may take pictures of several shapes."""
        width, height = self.survey.samples[0].size_wh
        return f"{self.survey.cameras[0]}, {width / height:.2f}" if self.survey.cameras else None

    def require_source(self) -> None:
        """Refuse to go on without the originals."""
        if not Path(self.source).is_dir():
            raise UsageError(
                f"{self.source} is not there. Plug its card or disk in, and try again."
            )


class _Cameras(Document):
    choices: dict[str, Choices] = {}  # noqa: RUF012 (pydantic copies it)


class JobList:
    """The stored jobs, and the latest choices for each camera."""

    def __init__(self) -> None:
        self._root, self._lock = LocalPath(app_folder()), threading.Lock()

    def list(self) -> list[Job]:
        """Read all jobs, latest first."""
        jobs = []
        for file in self._root.path.glob("jobs/*/job.json"):
            with suppress(InputError):
                jobs.append(Job.load(LocalPath(file)))
        return sorted(filter(None, jobs), key=lambda job: -job.created_s)

    def get(self, job_id: str) -> Job:
        """Read one job."""
        if job_id.isalnum() and (job := Job.load(self._root / f"jobs/{job_id}/job.json")):
            return job
        raise NotFoundError("This job is no longer on the list. Choose its folder again.")

    def create(self, source: Path) -> Job:
        """Look through a folder, and store a job for it."""
        survey = survey_folder(source)
        out = suggest_output(source, {job.out for job in self.list()})
        job = Job(
            id=secrets.token_hex(6), created_s=time.time(), source=str(source), out=str(out),
            survey=survey,
        )  # fmt: skip
        if choices := self._read_cameras().choices.get(job.camera or ""):
            choices = choices.fit_to(survey)
            job = job.model_copy(
                update={"choices": choices, "is_remembered": bool(choices.changed)}
            )
        self._save(job)
        return job

    def update(self, job_id: str, **changes: Any) -> Job:
        """Change some fields of a job."""
        with self._lock:
            self._save(job := self.get(job_id).model_copy(update=changes))
            if "choices" in changes and job.camera:
                cameras = _Cameras(choices=self._read_cameras().choices | {job.camera: job.choices})
                (self._root / "cameras.json").write(cameras.to_bytes())
        return job

    def remove(self, job_id: str) -> None:
        """Take a job off the list. Its originals and its delivery stay as they are."""
        with self._lock:
            shutil.rmtree(self.get(job_id).folder)

    def _save(self, job: Job) -> None:
        LocalPath(job.folder / "job.json").write(job.to_bytes())

    def _read_cameras(self) -> _Cameras:
        return _Cameras.load(self._root / "cameras.json") or _Cameras()
