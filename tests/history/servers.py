"""Real PostgreSQL servers on loopback, in temporary folders."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import psycopg
import pytest

from tests.server.support import program

OWNER = "admin"
_SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
shared_buffers = 64MB
"""
_ACCESS = f"host all {OWNER} 127.0.0.1/32 trust\nhost replication {OWNER} 127.0.0.1/32 trust\n"
_ACCESS += "host all all 127.0.0.1/32 scram-sha-256\n"
_names = count()


def programs():
    """The folder of the server's programs. Debian keeps them off the PATH."""
    found = [Path(path).resolve() for path in [shutil.which("initdb")] if path]
    found += sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    return found[-1].parent


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def until(condition, seconds=90):
    """The first true value of a condition that is about to hold."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.05)
    return value


class Server:
    """A primary or, given one, its hot standby."""

    def __init__(self, primary=None, *, durable=False):
        self._programs, self.port = programs(), free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="cachetop-pg-"))
        # The server refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._data = self._folder / "data"
        if primary:
            self._run("pg_basebackup", "-d", primary.url("postgres"), "-R", "--checkpoint=fast", "--no-sync")
        else:
            self._run("initdb", "-U", OWNER, "-E", "UTF8", "--locale=C", "--no-sync")
        with (self._data / "postgresql.conf").open("a") as file:
            file.write(f"{_SETTINGS}port = {self.port}\nfsync = {durable}\n")
        (self._data / "pg_hba.conf").write_text(_ACCESS)
        self.start()

    def url(self, database, user=OWNER):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"history{next(_names)}"
        sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log")

    def start_apart(self):
        """A standby becomes a primary of its own, with only what it had."""
        (self._data / "standby.signal").unlink()
        self.start()

    def crash(self):
        """It stops at once, and recovers from its log at the next start."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def promote(self):
        self._run("pg_ctl", "promote", "-w")

    def close(self):
        if (self._data / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._data, *arguments]
        done = subprocess.run(command, user=self._user, cwd=self._folder, env={}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


class Pooler:
    """PgBouncer in transaction mode, with one connection to each database, so that every client shares it."""

    def __init__(self, server):
        self.port, self._folder = free_port(), Path(tempfile.mkdtemp(prefix="cachetop-pooler-"))
        self._folder.chmod(0o755)
        (self._folder / "users").write_text(f'"{OWNER}" ""\n')
        self._settings = self._folder / "pooler.ini"
        self._lead_to(server)
        user = "nobody" if os.geteuid() == 0 else None
        arguments = [program("pgbouncer"), "--quiet", self._settings]
        self._process = subprocess.Popen(arguments, user=user, env={})
        until(self._answers)

    def url(self, direct):
        return f"postgresql://{OWNER}@127.0.0.1:{self.port}/{direct.rpartition('/')[2]}"

    def switch_to(self, server):
        """Its clients keep their connections."""
        self._lead_to(server)
        self._process.send_signal(signal.SIGHUP)

    def close(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _lead_to(self, server):
        self._settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {self._folder}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 1\nserver_login_retry = 1\n"
        )

    def _answers(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def stored_count(url):
    """Zero while the tables or the server are not there."""
    try:
        return sql(url, "SELECT count(*) FROM cachetop.calls")[0][0]
    except psycopg.Error:
        return 0
