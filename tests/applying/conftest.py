import pytest

from tests.capture.conftest import nothing_said_yet, nothing_watched_yet  # noqa: F401
from tests.capture.upstream import running
from tests.frameworks.server import Vendors


@pytest.fixture
def server():
    with running(Vendors()) as vendors:
        yield vendors
