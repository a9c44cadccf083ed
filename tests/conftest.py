import os

# Libraries read these on import. The tests already use every core, so more threads only compete.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
os.environ["NO_COLOR"] = "1"
# Without bytecode on disk, every process compiles every module that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

import shutil
import sys

import forks
import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright
from web.listeners import Job, listener

# Seeded and untimed: a property test must give the same answer on every machine.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="Start no process as a fork.")


@pytest.fixture(scope="session", autouse=True)
def _fork_server(request):
    if sys.platform == "linux" and not request.config.getoption("--cold"):
        forks.enable()


def pytest_runtest_setup(item):
    forks.begin_test(item.nodeid)


@pytest.fixture(scope="session", autouse=True)
def _shared_data_folder(tmp_path_factory):
    """For fixtures that outlive a test. No test may touch the user's real data folder."""
    os.environ["STREETVEIL_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """The test's own data folder. Tests use the same pictures, so they would share their hides."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("STREETVEIL_HOME", str(folder))
    return folder


@pytest.fixture
def job(tmp_path):
    return Job.made(tmp_path)


@pytest.fixture
def review(job):
    with listener("review", job.out) as (_, http):
        yield http


@pytest.fixture
def public(job):
    with listener("appeals", job.out) as (_, http):
        yield http


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # Without a GPU, Chromium would emulate one, which takes more time than the tests.
        flags = ["--disable-gpu", "--disable-software-rasterizer"]
        # The same engine. The full browser also builds its toolbar for every window, in 1 s.
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def open_window(browser):
    """A window for each person. None may raise an error, open an alert or leave loopback."""
    windows, troubles = [], []

    def open_one(phone=False, **options):
        size = {"width": 360, "height": 740} if phone else {"width": 1400, "height": 850}
        page = browser.new_page(viewport=size, has_touch=phone, is_mobile=phone, **options)
        page.set_default_timeout(30_000)
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda one: "//127.0.0.1:" in one.url or troubles.append(one.url))
        windows.append(page)
        return page

    yield open_one
    for page in windows:
        page.close()
    assert not troubles


@pytest.fixture
def page(open_window):
    return open_window()
