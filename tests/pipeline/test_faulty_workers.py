"""Workers that hang, or that write a clip without its regions."""

import os

from media.clips import write_clip
from support import box, coco, encoded, files_in, put, streetveil, texture

HANG = """
import ctypes, streetveil.pipeline.picture as module
redact = module.Picture.redact
def hang(self, regions, *more):
    # A call into C that holds the interpreter's lock, as a stuck decoder may.
    return ctypes.PyDLL(None).sleep(600) if regions else redact(self, regions, *more)
module.Picture.redact = hang
"""
NO_FILL = """
import streetveil.media.video.planes as module
module.Planes.fill = lambda *_: None
"""


def blur_with(fault, tmp_path, listed, **variables):
    site = put(tmp_path / "site/sitecustomize.py", fault).parent
    paths = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
    arguments = (tmp_path / "in", "-o", tmp_path / "out", "--detections", listed, "--workers", 2)
    env = os.environ | {"PYTHONPATH": paths} | variables
    return streetveil("blur", *arguments, env=env, status=1).stderr


def test_a_file_that_hangs_its_worker_fails_alone(tmp_path):
    sizes = dict.fromkeys(("hangs.png", "fine.png"), (320, 240))
    for name in sizes:
        put(tmp_path / "in" / name, encoded(texture(), "PNG"))
    listed = coco(tmp_path / "d.json", sizes, [box("hangs.png", (9, 9, 50, 50))])
    assert "made it hang" in blur_with(HANG, tmp_path, listed, STREETVEIL_STALL_S="8")
    assert list(files_in(tmp_path / "out")) == ["fine.png"]


def test_a_clip_whose_region_is_still_sharp_is_not_published(tmp_path):
    write_clip(tmp_path / "in/a.mp4", [texture()] * 9)
    listed = coco(
        tmp_path / "d.json", {"a.mp4": (320, 240)}, [box("a.mp4", (9, 9, 50, 50), frame=6)]
    )
    assert "frame 4 is not destroyed" in blur_with(NO_FILL, tmp_path, listed)
    assert files_in(tmp_path / "out") == {}
