"""A small delivery, and the installed command's listeners on free ports of loopback."""

import base64
import os
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import httpx
import numpy as np
from support import box, coco, detail_left, encoded, pixels_of, put, start, texture

from streetveil import Machines, blur_files, read_settings

TOKEN = "a-token-that-only-the-tests-use"
FACE, WEAK, PLAIN = (40, 40, 48, 56), (200, 60, 40, 48), (120, 160, 48, 40)
MARKUP = "<img src=x onerror=alert(1)>"
SIZES = {
    "run/a.jpg": (320, 240),
    "run/b.png": (320, 240),
    f"={MARKUP}.jpg": (320, 240),
    "pano.jpg": (2048, 1024),
}


@dataclass(frozen=True)
class Job:
    root: Path

    @classmethod
    def made(cls, root):
        """Each picture has a face, and the first a near miss too."""
        for seed, (name, size) in enumerate(SIZES.items()):
            format_ = "PNG" if name.endswith("png") else "JPEG"
            put(root / "in" / name, encoded(texture(*size, seed), format_))
        found = [box(name, FACE, score=0.9) for name in SIZES] + [box("run/a.jpg", WEAK, score=0.4)]
        coco(root / "found.json", SIZES, found)
        (root / "config.toml").write_text("threshold = 0.5\narea_budget = 0.5")
        job = cls(root)
        job.blur()
        return job

    @property
    def out(self):
        return self.root / "out"

    @property
    def work(self):
        return self.root / "out.work"

    def blur(self, **more):
        summary = blur_files(
            self.root / "in",
            self.out,
            settings=read_settings(self.root / "config.toml"),
            detections=self.root / "found.json",
            machines=Machines(workers=1),
            **more,
        )
        assert summary.ok, summary.failures
        return summary

    def detect(self, *boxes, sizes=None):
        """Blur again, with these boxes in place of the usual ones."""
        coco(self.root / "found.json", SIZES | (sizes or {}), boxes)
        return self.blur()

    def enlarge(self, name):
        """Replace an original by a copy of twice the size, and blur again without any box."""
        path = self.root / "in" / name
        put(path, encoded(cv2.resize(pixels_of(path), None, fx=2, fy=2)))
        return self.detect(sizes={name: (640, 480)})

    def is_hidden(self, name, xywh):
        """True if a box is destroyed, False if it is sharp; anything between fails."""
        left = detail_left(pixels_of(self.root / "in" / name), pixels_of(self.out / name), xywh)
        assert np.abs(left - 0.5) > 0.35, left
        return left < 0.5


@contextmanager
def listener(*arguments, **options):
    """The process, and a client for it. It must end without having printed a traceback."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = os.environ | {"STREETVEIL_TOKEN": TOKEN} | options.pop("env", {})
    with start(*arguments, "--port", 0, env=environment, **pipes, **options) as server:
        try:
            line = server.stdout.readline()
            url = re.search(r"http://127\.0\.0\.1:\d+", line)
            assert url, line + server.stdout.read()
            token = {"Authorization": f"Bearer {TOKEN}"} if arguments[0] == "review" else {}
            with httpx.Client(base_url=url[0], headers=token, timeout=120, trust_env=False) as http:
                yield server, http
        finally:
            server.terminate()
        assert "Traceback" not in (printed := server.stdout.read()), printed


def key_of(name):
    return base64.urlsafe_b64encode(name.encode()).decode().rstrip("=")


def save(http, name, *edits, scope="file", revision=None, reviewer="first"):
    """Replace the edits for a file or for its run."""
    route = f"/api/files/{key_of(name)}"
    if revision is None:
        revision = http.get(route).json()["sets"][scope]["revision"]
    body = {"sets": {scope: {"revision": revision, "edits": edits}}}
    return http.put(route, json=body, headers={"X-Reviewer": reviewer})


def hide(bbox, **more):
    return {"action": "hide", "bbox": bbox, **more}


def wait_until_fresh(http):
    while http.get("/api/queue").json()["stale"]:
        time.sleep(0.05)


def appeal(http, name, bbox, **more):
    return http.post("/api/appeals", json={"picture": name, "bbox": bbox, **more})


def rule(http, reply, status, was="open", **more):
    return http.put(
        f"/api/appeals/{reply.json()['ticket']}", json={"was": was, "status": status, **more}
    )


def read_log(http):
    """Oldest first."""
    return http.get("/api/log").json()["rows"][::-1]
