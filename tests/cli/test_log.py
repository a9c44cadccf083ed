import os

import pytest
from support import coco, encoded, put, streetveil, texture

# Makes a function of the product fail, in the job and in its workers.
BUG = """
import streetveil.{module} as module
def explode(*_): raise ZeroDivisionError("planted")
module.{function} = explode
"""


def blur_with_bug(tmp_path, module, function):
    put(tmp_path / "in/a.jpg", encoded(texture()))
    found = coco(tmp_path / "found.json", {"a.jpg": (320, 240)})
    site = put(tmp_path / "site/sitecustomize.py", BUG.format(module=module, function=function))
    paths = os.pathsep.join([str(site.parent), os.environ.get("PYTHONPATH", "")])
    arguments = ("blur", tmp_path / "in", "-o", tmp_path / "out", "--detections", found)
    return streetveil(*arguments, env=os.environ | {"PYTHONPATH": paths}, status=1)


@pytest.mark.parametrize(
    "place",
    [("redact.paint", "plan_fills"), ("pipeline.summary", "Tally.add")],
    ids=["worker", "job"],
)
def test_a_bug_gives_a_plain_message_and_leaves_its_traceback_in_the_log(tmp_path, place):
    assert "unexpected ZeroDivisionError: planted" in blur_with_bug(tmp_path, *place).stderr
    log = (tmp_path / "out.work/streetveil.log").read_text()
    assert log.count("Traceback") == 1
    assert "in explode" in log


def test_verbose_prints_each_files_outcome(tmp_path):
    put(tmp_path / "in/a.jpg", encoded(texture()))
    found = coco(tmp_path / "found.json", {"a.jpg": (320, 240)})
    arguments = ("blur", tmp_path / "in", "-o", tmp_path / "out", "--detections", found)
    assert streetveil(*arguments).stderr == ""
    assert "'a.jpg' unchanged" in streetveil(*arguments, "--verbose").stderr
    assert "'a.jpg' published" in (tmp_path / "out.work/streetveil.log").read_text()
