from functools import partial

import pytest

from tests.applications.support import Program
from tests.frameworks.test_frameworks import installed  # noqa: F401


@pytest.fixture
def program_named(installed, tmp_path):  # noqa: F811
    return partial(Program, installed=installed, scratch=tmp_path)
