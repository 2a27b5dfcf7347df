"""Tells which paths changed, as soon as the operating system does."""

import atexit
import threading
from collections.abc import Callable
from contextlib import suppress

_STEP_MS = 40
_DEBOUNCE_MS = 80


class Watcher:
    """Watches folders, since a watch on a file goes silent once the file is renamed."""

    def __init__(self, folders: set[str], *, recursive: bool, notify: Callable[[set[str]], None]) -> None:
        self.folders = folders
        self._recursive = recursive
        self._notify = notify
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="cachetop-watcher", daemon=True)
        self._thread.start()
        # A thread that is inside watchfiles when the interpreter ends aborts the process.
        atexit.register(self.stop)

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(timeout=5)
        atexit.unregister(self.stop)

    def _run(self) -> None:
        import watchfiles

        # With no watches left, or a folder gone, the listing's own sweep still finds each change.
        with suppress(OSError, RuntimeError):
            for changes in watchfiles.watch(
                *self.folders,
                watch_filter=None,
                debounce=_DEBOUNCE_MS,
                step=_STEP_MS,
                stop_event=self._stopped,
                recursive=self._recursive,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                self._notify({path for _, path in changes})
