"""The ledger with a real S3 server on loopback, and with Ray."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pipeline.mapper import BONNET, HOUSE, SOLID, Mapper
from s3 import published, s3_server
from support import put
from web.listeners import PLAIN, hide

from streetveil import Settings

OUT, WORK = "s3://fleet/out", "s3://fleet/work"


@pytest.fixture(scope="module")
def server():
    with s3_server() as (_, bucket):
        yield bucket


@pytest.fixture
def bucket(server):
    server.objects.delete()
    return server


def is_hidden(mapper, bucket, name, xywh):
    put(mapper.root / "fetched" / name, published(bucket)[name])
    return mapper.is_hidden(f"in/{name}", f"fetched/{name}", xywh)


def test_a_remote_work_folder_keeps_settings_and_hides_for_another_machine(
    tmp_path, bucket, monkeypatch
):
    mapper = Mapper.delivered(tmp_path, "a.jpg", "clip.mp4")
    mapper.hide()
    edits = mapper.edits(hide(PLAIN, file="clip.mp4"))
    mapper.job(out=OUT, work=WORK, settings=Settings(mask=mapper.mask()), edits=edits)
    monkeypatch.setenv("STREETVEIL_HOME", str(tmp_path / "another home"))
    mapper.job(out=OUT, work=WORK, settings=SOLID)
    assert sorted(published(bucket)) == ["a.jpg", "clip.mp4"]
    for name in ("a.jpg", "clip.mp4"):
        assert is_hidden(mapper, bucket, name, PLAIN)
        assert is_hidden(mapper, bucket, name, BONNET)


@pytest.mark.slow
def test_a_remote_output_outlasts_a_failure_a_second_card_and_another_work_folder(tmp_path, bucket):
    mapper = Mapper(tmp_path)
    mapper.shoot("in/a.jpg", "in/b.jpg")
    mapper.job(out=OUT, work=WORK)
    before, both, listed = published(bucket), ["a.jpg", "b.jpg"], mapper.listed("in")
    mapper.job(out=OUT, work=tmp_path / "other.work", settings=SOLID, failing=both)
    put(tmp_path / "in/a.jpg", mapper.read("in/a.jpg")[:2000])
    mapper.shoot("in/b.jpg")
    mapper.job(out=OUT, work=WORK, detections=listed, failing=both)
    assert published(bucket) == before


@pytest.mark.slow
def test_a_hide_follows_a_recompressed_original_to_a_remote_output(tmp_path, bucket):
    mapper = Mapper(tmp_path)
    mapper.shoot("in/a.jpg")
    mapper.job(out=OUT, work=tmp_path / "out.work")
    mapper.appeal()
    assert is_hidden(mapper, bucket, "a.jpg", PLAIN)
    mapper.change("in/a.jpg", lambda pixels: pixels, quality=60)
    mapper.job(out=OUT, work=tmp_path / "out.work")
    assert is_hidden(mapper, bucket, "a.jpg", PLAIN)


@contextmanager
def slow_link(key, was_read, may_go_on):
    """The address of a proxy to the test's S3 server. It holds back the first reading of a key."""
    upstream = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with closing(HTTPConnection(upstream)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                reply = connection.getresponse()
                data = reply.read()
            if self.command == "GET" and self.path.endswith(key):
                was_read.set()
                may_go_on.wait()
            self.send_response_only(reply.status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            may_go_on.set()
            proxy.shutdown()


@pytest.mark.parametrize(
    "key", ["work/lock", pytest.param("out/.streetveil-lock.part", marks=pytest.mark.slow)]
)
def test_of_two_jobs_that_find_one_expired_lock_the_slower_is_refused(tmp_path, bucket, key):
    mapper, was_read, may_go_on = Mapper(tmp_path), threading.Event(), threading.Event()
    mapper.shoot("in/a.jpg")
    bucket.put_object(Key=key, Body=json.dumps(["a host that crashed", 1, 0]))
    # They share only the folder that is locked.
    out, work = ("elsewhere", WORK) if key == "work/lock" else (OUT, "other.work")
    with ThreadPoolExecutor() as threads, slow_link(key, was_read, may_go_on) as address:
        options = {"out": out, "status": 2, "env": os.environ | {"AWS_ENDPOINT_URL": address}}
        slower = threads.submit(mapper.blur, "in", "--work", work, "--overwrite", **options)
        slower.add_done_callback(lambda _: was_read.set())
        was_read.wait()
        mapper.job(out=OUT, work=WORK, progress=lambda *_: (may_go_on.set(), slower.exception()))
    assert "another job is" in slower.result().stderr
    assert list(published(bucket)) == ["a.jpg"]


@pytest.mark.slow
def test_ray_applies_the_ledger_as_local_workers_do(tmp_path, bucket):
    mapper = Mapper(tmp_path)
    mapper.drive("in")
    mapper.job()
    mapper.hide()
    mapper.rule(mapper.ask_to_hide(), "confirmed")
    mapper.job(out=OUT, work=WORK, settings=Settings(mask=mapper.mask()))
    first = published(bucket)["b.jpg"]
    mapper.move("in/a.jpg", "in/c.jpg")
    mapper.shoot("in/b.jpg")
    done = mapper.blur("in", "--work", WORK, "--engine", "ray", out=OUT, status=1)
    assert "--overwrite" in done.stderr
    assert published(bucket)["b.jpg"] == first
    assert all(is_hidden(mapper, bucket, "c.jpg", place) for place in (PLAIN, BONNET, HOUSE))
