import signal

import pytest

from tests.server.support import Bot, Tail


@pytest.fixture
def tail():
    """Starts `cachetop tail` with these arguments."""
    started = []

    def start(*args):
        started.append(Tail(*args))
        return started[-1]

    yield start
    for each in started:
        each.stop(signal.SIGKILL)


@pytest.fixture
def bot():
    return Bot()


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    path = tmp_path / "logs" / "bot.log"
    path.touch()
    return path


@pytest.fixture(autouse=True)
def scratch_temp(tmp_path, monkeypatch):
    """Where throwaway databases go."""
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    return tmp_path / "temp"
