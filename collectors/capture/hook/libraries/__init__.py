"""The hook's hold on each HTTP library. A library is patched once the program has imported it, and never imported.

`requests`, `urllib3`, `botocore` and `urllib` all send through `http.client`, so one patch serves them.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from cachetop.collectors.capture.hook.boot._cachetop_imports import after_import
from cachetop.collectors.capture.hook.carrying import carry_into_tasks, carry_into_threads
from cachetop.collectors.capture.hook.libraries import aiohttp, http_client, httpx, websockets
from cachetop.collectors.capture.spool.failures import contained

_PATCHES: dict[str, tuple[str, Callable[[Any], None]]] = {
    "httpx": ("SyncByteStream", httpx.patch),
    "httpx2": ("SyncByteStream", httpx.patch),
    "aiohttp": ("ClientSession", aiohttp.patch),
    "http.client": ("HTTPConnection", http_client.patch),
    "websockets.client": ("ClientProtocol", websockets.patch),
    "asyncio": ("BaseEventLoop", lambda asyncio: carry_into_tasks(asyncio.BaseEventLoop)),
    "uvloop": ("Loop", lambda uvloop: carry_into_tasks(uvloop.Loop)),
}
"""By module: a name that it has once it is ready, and what patches it."""
_patched: set[object] = set()
_patching = threading.RLock()


@cache
def hook_libraries() -> None:
    """Patches the libraries that are imported now, and the others when they are."""
    carry_into_threads()
    after_import(_PATCHES, patch_imported)
    patch_imported()


def patch_imported() -> None:
    """Patches those of the libraries that are ready and not yet patched."""
    with _patching:
        for name, (needed, patch) in _PATCHES.items():
            module = sys.modules.get(name)
            if needed in getattr(module, "__dict__", ()) and module not in _patched:
                _patched.add(module)
                with contained(f"hook {name}"):
                    patch(module)
