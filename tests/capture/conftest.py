import anthropic
import pytest

import cachetop
from cachetop.collectors.capture.hook import watches
from cachetop.collectors.capture.spool import failures
from tests.capture.support import KEY
from tests.capture.upstream import Upstream, running


@pytest.fixture(autouse=True)
def nothing_said_yet(monkeypatch):
    monkeypatch.setattr(failures, "_said", set())


@pytest.fixture(autouse=True)
def nothing_watched_yet(monkeypatch):
    monkeypatch.setattr(watches, "_by_name", {})


@pytest.fixture
def upstream():
    with running(Upstream()) as server:
        yield server


@pytest.fixture
def options(upstream):
    return {"base_url": upstream.url, "api_key": KEY, "max_retries": 0}


@pytest.fixture
def client(options):
    with cachetop.watch(anthropic.Anthropic(**options), service="bot") as watched:
        yield watched
