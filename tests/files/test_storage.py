import threading

import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer
from support import put

from streetveil.errors import UsageError
from streetveil.files.storage import parse_location


def test_a_url_reaches_the_host_that_it_names(tmp_path):
    put(tmp_path / "in/a.txt", "here")

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()

    Handler.authorizer.add_user("mapper", "word", str(tmp_path))
    with FTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folder = parse_location(f"ftp://mapper:word@127.0.0.1:{server.address[1]}/in")
        assert (folder / "a.txt").read() == b"here"


def test_a_file_url_on_another_host_is_not_taken_for_a_local_path(tmp_path):
    assert parse_location(f"file://localhost{tmp_path}") == parse_location(tmp_path)
    with pytest.raises(UsageError, match="names the host nas"):
        parse_location("file://nas/photos")
