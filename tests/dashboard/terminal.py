"""Runs a command in a pseudo-terminal, and reads what it draws."""

import codecs
import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time

CACHETOP = (sys.executable, "-c", "from cachetop.app.cli import main; main()")
_STYLES = re.compile(r"\x1b\[[0-9;]*m")
_PATIENCE_SECONDS = 30


class Terminal:
    def __init__(self, command, size=(100, 30), stdin=None, env=None):
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            command,
            stdin=stdin or slave,
            stdout=slave,
            stderr=slave,
            env=inherited | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | (env or {}),
            start_new_session=True,
        )
        os.close(slave)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self.raw = ""
        """What has been drawn since the last key."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.finish()
        self.hang_up()

    def press(self, keys):
        self.raw = ""
        os.write(self._master, keys.encode())

    def wait_for(self, *texts):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not all(text in drawn for drawn in [_STYLES.sub("", self.raw)] for text in texts):
            is_open = self._read(1)
            assert is_open and time.monotonic() < deadline, f"{texts} not in: {_STYLES.sub('', self.raw)[-3000:]}"

    def read_for(self, seconds):
        """Reads what is drawn, and drops it."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and self._read(left):
            self.raw = ""

    def finish(self):
        """Waits for the end of the command, and returns its status."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._master and self._read(1) and time.monotonic() < deadline:
            pass
        try:
            return self.process.wait(max(1, deadline - time.monotonic()))
        finally:
            self.process.kill()

    def hang_up(self):
        if self._master:
            os.close(self._master)
            self._master = None

    def _read(self, seconds):
        """False once the command has closed the terminal."""
        if not select.select([self._master], [], [], seconds)[0]:
            return True
        try:
            data = os.read(self._master, 2**16)
        except OSError:
            return False
        self.raw += self._decode(data)
        return bool(data)
