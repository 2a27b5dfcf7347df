import pytest

from tests.follow.logs import Tail


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "app.log"
    path.touch()
    return path


@pytest.fixture
def read(log):
    """Reads the given lines as one whole file."""

    def read(*lines, ending="\n"):
        log.write_bytes(("\n".join(lines) + ending).encode())
        tail = Tail(log, live=False)
        tail.poll()
        return tail

    return read


@pytest.fixture(params=[False, True], ids=["one run", "restarting"])
def restarts(request):
    return request.param
