"""Who touches which folder, as Python's audit events tell it in every process of real commands."""

import json
import os

from media.clips import write_clip
from support import box, coco, encoded, put, streetveil, texture
from web.listeners import FACE, PLAIN, hide, listener, save

from streetveil.files.locks import OUTPUT_LEASE

# Each event goes into a file with the product's functions that were on the stack.
SPY = """
import json, os, sys
events = open(os.environ["SPY_EVENTS"], "a", buffering=1)
WATCHED = ("open", "os.rename", "os.remove", "os.mkdir", "os.chmod", "sqlite3.connect")

def spy(event, arguments):
    path = str(arguments[event == "os.rename"]) if event in WATCHED else ""
    if os.environ["SPY_FOLDER"] in path:
        frame, stack = sys._getframe(1), []
        while frame:
            stack.append(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}")
            frame = frame.f_back
        writes = event != "open" or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        events.write(json.dumps([event, path, writes, stack]) + "\\n")

sys.addaudithook(spy)
"""


def test_only_publish_writes_outputs_and_only_workspace_touches_the_work_folder(tmp_path):
    originals, out, log = tmp_path / "in", tmp_path / "out", tmp_path / "events"
    put(originals / "a.jpg", encoded(texture()))
    put(originals / "cut.jpg", encoded(texture())[:900])
    write_clip(originals / "b.mp4", [texture()] * 3)
    sizes = dict.fromkeys(("a.jpg", "cut.jpg", "b.mp4"), (320, 240))
    found = coco(tmp_path / "found.json", sizes, [box(name, FACE, frame=0) for name in sizes])
    spy = put(tmp_path / "spy/sitecustomize.py", SPY).parent
    paths = os.pathsep.join([str(spy), os.environ.get("PYTHONPATH", "")])
    env = os.environ | {"PYTHONPATH": paths, "SPY_EVENTS": str(log), "SPY_FOLDER": str(out)}

    streetveil("blur", originals, "-o", out, "--detections", found, env=env, status=1)
    streetveil("audit", "draw", out, "--tiles", 2, env=env)
    with listener("appeals", out, env=env) as (_, http):
        for name in ("a.jpg", "b.mp4"):
            assert http.post("/api/appeals", json={"picture": name, "bbox": PLAIN}).is_success
    with listener("review", out, env=env) as (_, http):
        assert http.get("/api/queue").json()["files"] == 2
        for name in ("a.jpg", "b.mp4"):
            assert save(http, name, hide((200, 20, 40, 40))).is_success
    streetveil("verify", originals, out, env=env)
    streetveil("export", out, "-o", tmp_path / "exported", env=env)

    events = [json.loads(line) for line in log.read_text().splitlines()]
    in_work = [stack for _, path, _, stack in events if f"{out}.work" in path]
    assert len(in_work) > 100
    # Python's logging opens the log, through the handler that the workspace gave it.
    allowed = ("streetveil.workspace.", "logging.")
    assert [stack for stack in in_work if not any(f.startswith(allowed) for f in stack)] == []
    changes = [
        (event, stack)
        for event, path, writes, stack in events
        if writes and f"{out}/" in path and not path.endswith(OUTPUT_LEASE)
    ]
    assert sum(event == "os.rename" for event, _ in changes) >= 6
    for event, stack in changes:
        writers = ("publish", "withdraw") if event == "os.remove" else ("publish",)
        assert {f"streetveil.pipeline.publish.{name}" for name in writers} & set(stack), stack
