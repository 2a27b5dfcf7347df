"""Runs a command as if nothing stood between it and whoever started cachetop."""

import os
import resource
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NoReturn

from cachetop.errors import CachetopError

_FROM_KEYS = frozenset({signal.SIGINT, signal.SIGQUIT})
_FORWARDED = _FROM_KEYS | {signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
_AWAITED = _FORWARDED | {signal.SIGCHLD}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


@contextmanager
def signals_held() -> Iterator[None]:
    """Keeps signals for `run_command` to collect. Enter it before starting any thread."""
    handler = signal.signal(signal.SIGCHLD, lambda *_: None)  # An ignored signal may be discarded.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        yield
    finally:
        while late := signal.sigpending() & _FORWARDED:  # Meant for the command, which has ended.
            signal.sigwait(late)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGCHLD, handler)


def run_command(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The exit status, or minus the signal that ended the command. Call it within `signals_held`."""
    try:
        child = os.posix_spawnp(command[0], list(command), environment, setsigmask=(), setsigdef=_IGNORED_BY_PYTHON)
    except OSError as error:
        raise CachetopError(f"cannot run {command[0]}: {error.strerror}") from error
    while True:
        number, from_terminal = _next_signal()
        if number == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        # The terminal has sent Ctrl-C to the command too, and a second one often means "quit at once".
        elif not (number in _FROM_KEYS and from_terminal):
            os.kill(child, number)


def _next_signal() -> tuple[int, bool]:
    if sys.platform == "darwin":  # It does not say who sent a signal.
        return signal.sigwait(_AWAITED), os.isatty(0)
    received = signal.sigwaitinfo(_AWAITED)
    return received.si_signo, received.si_code > 0


def exit_like(status: int) -> NoReturn:
    """Ends this process as the command ended, since a shell stops a loop only for a death by signal."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)
