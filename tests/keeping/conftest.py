from tests.history.conftest import db, server, url  # noqa: F401
from tests.server.conftest import bot, log, scratch_temp, tail  # noqa: F401
