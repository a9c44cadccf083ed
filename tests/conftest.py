import os
import shutil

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
os.environ["NO_COLOR"] = "1"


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
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """It must raise no error, open no dialogue, and ask nothing of any other host."""
    page, troubles = browser.new_page(viewport={"width": 1400, "height": 850}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", troubles.append)
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda one: "//127.0.0.1:" in one.url or troubles.append(one.url))
    yield page
    page.close()
    assert not troubles
