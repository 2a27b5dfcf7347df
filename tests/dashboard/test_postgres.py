"""The dashboard on a laptop, following what other hosts store in PostgreSQL."""

import pytest

from cachetop.app.options import Selection
from cachetop.app.traffic import read_traffic
from tests.dashboard.support import append, call, conversation, watching
from tests.history.servers import Server


@pytest.fixture
def server():
    server = Server()
    yield server
    server.close()


@pytest.mark.slow
async def test_it_follows_another_collector_and_carries_on_after_a_crash_of_the_server(server, log):
    def collect(*lines):
        append(log, *lines)
        with read_traffic(Selection((str(log),), url)):
            pass

    url = server.new_database()
    collect(*conversation(4, missed=[2]))
    async with watching(db=url) as user:
        collect(call(0, service="before", labels={"host": "b-3"}))
        await user.sees("before")

        server.crash()
        await user.until(lambda: "◌ reconnecting" in user.screen, settled=False)
        assert "5 requests" in user.screen, "the last figures stay"
        await user.pilot.press("5")

        server.start()
        collect(call(0, service="after", labels={"host": "b-4"}))
        await user.sees("b-4")
        assert "6 requests" in user.screen
        assert "econnecting" not in user.screen
        for key, shown in (("2", "talk"), ("3", "unexplained"), ("4", "after"), ("n", "▌"), ("enter", "Post-mortem")):
            await user.press(key)
            assert shown in user.screen
