import shutil
import time

import pytest

from screenshots.stage import stopped_demo, store_demo


@pytest.fixture(autouse=True)
def utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.delenv("TEXTUAL_THEME", raising=False)
        time.tzset()
        yield
    time.tzset()


@pytest.fixture(scope="session")
def stored_demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CACHETOP_HOME", str(folder))
        store_demo(folder / "demo.db")
    return folder / "demo.db"


@pytest.fixture
def demo_db(stored_demo, tmp_path):
    return shutil.copy(stored_demo, tmp_path / "demo.db")


@pytest.fixture
def demo(demo_db):
    with stopped_demo(demo_db) as app:
        yield app


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "calls.jsonl"
    path.touch()
    return path
