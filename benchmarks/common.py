"""What the benchmarks share: where the samples are, and measuring a command from outside."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import psutil

from streetveil.files.coco import read_coco

DATA = Path(os.environ.get("STREETVEIL_SAMPLES", Path(__file__).parents[2] / "shared/data"))
COMMAND = str(Path(sys.executable).with_name("streetveil"))
RELEASE = "3d56bb2"
RUNS = int(os.environ.get("STREETVEIL_RUNS", "2"))


@dataclass(frozen=True)
class Usage:
    """A command's use, over all its processes. `peak_mb` adds up each one's own peak."""

    wall_s: float
    cpu_s: float
    peak_mb: float
    largest_mb: float


def peak_kb_of(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


def measured(*command, cores=None, statuses=(0,), env=None):
    """Run a command, on the given cores, and watch its processes."""
    started, cpu_s, peak_kb = time.monotonic(), {}, {}
    pinned = cores and (lambda: os.sched_setaffinity(0, cores))
    top = psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL, preexec_fn=pinned, env=env)
    processes, listed = [top], started
    while top.poll() is None:
        # Listing them is costly, and a job that uses every core would pay for it.
        if time.monotonic() > listed + 0.3:
            with suppress(psutil.Error):
                processes, listed = [top, *top.children(recursive=True)], time.monotonic()
        for process in processes:
            with suppress(psutil.Error, OSError, IndexError):
                cpu_s[process.pid] = sum(process.cpu_times()[:2])
                peak_kb[process.pid] = peak_kb_of(process)
        time.sleep(0.03)
    if top.returncode not in statuses:
        sys.exit(f"{command} exited with {top.returncode}")
    peaks_mb = [kb / 1024 for kb in peak_kb.values()]
    return Usage(time.monotonic() - started, sum(cpu_s.values()), sum(peaks_mb), max(peaks_mb))


def time_blur(inputs, out, *options, workers=1, release=None):
    """Run a job afresh, on as many cores as workers. Return the use of the quickest run.

    With the environment from `check_out_release`, it is the release that runs.
    """
    uses = []
    if release:
        # The release refuses to run beside a work folder of a later format.
        out = Path(out).parent / RELEASE / Path(out).name
        out.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(RUNS):
        for folder in (out, f"{out}.work"):
            shutil.rmtree(folder, ignore_errors=True)
        command = (COMMAND, "blur", *inputs, "-o", out, "--workers", workers, *options)
        uses.append(measured(*command, cores=range(workers), env=release))
    return min(uses, key=lambda use: use.wall_s)


def check_out_release(folder):
    """Return an environment in which the command runs the release's code."""
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1]
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    env = os.environ | {"PYTHONPATH": str(folder / "src"), "PYTHONDONTWRITEBYTECODE": ""}
    # Each version's first job compiles its JPEG code.
    for release in (env, None):
        time_blur([DATA / "street"], folder / "first", release=release)
    return env


def read_rgb(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def labelled_photos(name):
    """Each photo of a sample set: its name, its pixels, and the corners of its targets."""
    coco = read_coco(DATA / name / "labels.json")
    for image, rows in zip(coco.images, coco.rows_by_image, strict=True):
        xyxy = coco.xyxy[rows[~coco.ignored[rows]]]
        yield (
            image.name,
            read_rgb(DATA / name / "images" / image.name),
            xyxy[xyxy[:, 2] - xyxy[:, 0] >= 8],
        )


def print_table(headings, rows):
    """Print Markdown, as the docs hold it."""
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def print_columns(title, columns):
    """Print a table from each column's cells by their row's heading."""
    rows = dict.fromkeys(row for cells in columns.values() for row in cells)
    table = [[row, *(cells.get(row, "") for cells in columns.values())] for row in rows]
    print_table([title, *columns], table)
