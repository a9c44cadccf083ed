import pytest
from web.listeners import Job, listener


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
