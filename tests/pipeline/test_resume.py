import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import numpy as np
import psutil
import pytest
from support import COMMAND, KEY, box, coco, encoded, files_in, put, record_of, streetveil, texture

from streetveil import Machines, Rollout, Settings, UsageError, blur_files, demo
from streetveil.detect.model import model_path
from streetveil.files.storage import parse_location
from streetveil.pipeline.engines.pool import Pool
from streetveil.workspace.folder import WorkFolder

ONE = Machines(workers=1)


def test_a_rerun_does_only_what_changed(tmp_path):
    source, out = demo.write_demo(tmp_path / "in").parent, tmp_path / "out"
    put(source / "empty.jpg", encoded(np.full((64, 64, 3), 99, np.uint8)))

    def work_done(**options):
        summary = blur_files(source, out, machines=ONE, **options)
        return summary.published - summary.unchanged, summary.report["gate"]["views"] > 0

    assert work_done() == (2, True)
    first = files_in(out)
    (source / "street.jpg").touch()
    assert work_done() == (0, False)
    assert work_done(settings=Settings(threshold=0.5, dilation=0.3)) == (1, False)
    put(out / "empty.jpg", b"tampered")
    assert work_done(reset=True) == (2, False)
    assert files_in(out) == first
    times = (source / "empty.jpg").stat()
    put(source / "empty.jpg", encoded(np.full((64, 64, 3), 98, np.uint8)))
    os.utime(source / "empty.jpg", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert work_done() == (1, True)


def test_a_job_stopped_at_any_moment_resumes_to_the_same_bytes(tmp_path):
    names, out = [f"run{at % 3}/{at}.jpg" for at in range(150)], tmp_path / "out"
    pictures = [encoded(texture(640, 480, at)) for at in range(5)]
    for at, name in enumerate(names):
        put(tmp_path / "in" / name, pictures[at % 5])
    listed = coco(
        tmp_path / "d.json",
        dict.fromkeys(names, (640, 480)),
        [box(name, (90, 90, 200, 200)) for name in names],
    )
    arguments = [
        "blur",
        tmp_path / "in",
        "--detections",
        listed,
        "--key-file",
        put(tmp_path / "key", KEY),
        "--workers",
        "2",
    ]
    streetveil(*arguments, "-o", tmp_path / "unbroken")
    wanted, rng = files_in(tmp_path / "unbroken"), np.random.default_rng(0)

    for stop, goal in zip(
        (signal.SIGKILL, signal.SIGINT, signal.SIGKILL),
        np.cumsum(rng.integers(10, 35, 3)),
        strict=True,
    ):
        job = psutil.Popen(
            [COMMAND, *map(str, arguments), "-o", out], stderr=subprocess.PIPE, text=True
        )
        while len(list(out.rglob("*.jpg"))) < goal and job.poll() is None:
            time.sleep(0.002)
        workers = job.children()
        job.send_signal(stop)
        assert "Traceback" not in job.communicate()[1]
        assert all(
            not one.is_running() or one.status() == psutil.STATUS_ZOMBIE
            for one in psutil.wait_procs(workers, 1)[1]
        )
        assert all(
            wanted[name] == data
            for name, data in files_in(out).items()
            if not name.endswith(".part")
        )

    whole = {path: path.stat().st_ino for path in out.rglob("*.jpg")}
    put(out / "run0/.streetveil-0123456789abcdef.part", b"half")
    streetveil(*arguments, "-o", out)
    assert files_in(out) == wanted
    assert sum(path.stat().st_ino != inode for path, inode in whole.items()) <= 2


def test_two_jobs_cannot_share_a_work_folder(tmp_path):
    demo.write_demo(tmp_path / "in")
    with (
        WorkFolder(parse_location(tmp_path / "out.work")).lock_for_job(),
        pytest.raises(UsageError, match="another job"),
    ):
        blur_files(tmp_path / "in", tmp_path / "out")


def test_a_job_spares_the_file_that_a_reviewer_is_saving(tmp_path):
    out, work = parse_location(tmp_path / "out"), WorkFolder(parse_location(tmp_path / "out.work"))
    put(tmp_path / "out/.streetveil-0123456789abcdef.part", b"left by a killed job")
    with ThreadPoolExecutor() as job, work.lock("a.jpg"), (out / "a.jpg").stage() as path:
        path.write_bytes(b"edited")
        sweeping = job.submit(work.remove_partials, out)
        assert not wait([sweeping], 0.3).done
    sweeping.result()
    assert files_in(tmp_path / "out") == {"a.jpg": b"edited"}


def test_a_task_that_kills_its_worker_fails_alone():
    def double(_, number):
        return os.kill(os.getpid(), signal.SIGKILL) if number == 2 else 2 * number

    with closing(Pool(None, 2)) as pool:
        assert list(pool.map(double, [0, 1, 2, None, 4], lambda *_: "crashed")) == [
            0,
            2,
            "crashed",
            None,
            8,
        ]


def test_a_rollout_takes_whole_runs_and_keeps_them_as_its_share_grows(tmp_path):
    candidate = tmp_path / "candidate"
    for path in model_path(None).iterdir():
        put(
            candidate / path.name,
            path.read_bytes().replace(b'"name": "streetveil-standard"', b'"name": "new"'),
        )
    for at in range(80):
        put(tmp_path / f"in/run{at // 2}/{at % 2}.jpg", encoded(texture(32, 32)))

    def taken(share):
        blur_files(
            tmp_path / "in", tmp_path / "out", rollout=Rollout(candidate, share), machines=ONE
        )
        models = [
            {record_of(tmp_path / "out", f"run{run}/{at}.jpg")["model"]["name"] for at in (0, 1)}
            for run in range(40)
        ]
        assert all(len(one) == 1 for one in models)
        return {run for run, one in enumerate(models) if one == {"new"}}

    few, more = taken(0.2), taken(0.6)
    assert few < more
    assert (len(few), len(more)) == pytest.approx((8, 24), abs=6)
