"""Lines to store, and ways to see what was stored."""

from contextlib import ExitStack, closing

from cachetop.collectors.capture.spool.folder import Spool
from cachetop.settings import spool_path
from tests.history.servers import Server, stored_count, until
from tests.server.support import START, usage_line
from tests.server.test_listen import post


def lines(name, count, start=0):
    return "".join(usage_line(f"{name}{number}", ts=START + number) for number in range(start, start + count))


def spool(text):
    """As a hook in this process, which stays alive."""
    Spool(spool_path()).write([text.encode()])


def spooled_files():
    return sorted(spool_path().glob("*"))


def sender_to(tail):
    address = tail.warned("taking ").split()[-1]
    return lambda text: post(f"{address}/v1/lines", text)[0]


class Pair(ExitStack):
    """A primary, and a replica that can be made to fall behind."""

    def __init__(self):
        super().__init__()
        self.primary = self.enter_context(closing(Server()))
        self.name = self.primary.new_database().rpartition("/")[2]
        self.replica = self.enter_context(closing(Server(self.primary)))
        self.url = self.primary.url(self.name).replace(f"/{self.name}", f",127.0.0.1:{self.replica.port}/{self.name}")

    def cut_off_replica_at(self, count):
        until(lambda: stored_count(self.replica.url(self.name)) == count)
        self.replica.crash()

    def fail_over_at(self, count):
        until(lambda: stored_count(self.primary.url(self.name)) == count)
        self.primary.crash()
        self.replica.start()
        assert stored_count(self.replica.url(self.name)) < count
        self.replica.promote()
