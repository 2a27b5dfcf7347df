"""The hook's hold on each HTTP library. A library is patched once the program has imported it, and never imported.

`requests`, `urllib3`, `botocore` and `urllib` all send through `http.client`, so one patch serves them.
"""

import sys
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from cachetop.collectors.capture.hook.boot._cachetop_imports import after_import
from cachetop.collectors.capture.hook.carrying import carry_into_tasks, carry_into_threads
from cachetop.collectors.capture.hook.libraries import aiohttp, http_client, httpx, websockets
from cachetop.collectors.capture.spool.failures import contained


class Patch(NamedTuple):
    module: str
    needed: str
    """A name that the module has once it is ready."""
    apply: Callable[[Any], None]


_RECORDING = (
    Patch("httpx", "SyncByteStream", httpx.patch),
    Patch("httpx2", "SyncByteStream", httpx.patch),
    Patch("aiohttp", "ClientSession", aiohttp.patch),
    Patch("http.client", "HTTPConnection", http_client.patch),
    Patch("websockets.client", "ClientProtocol", websockets.patch),
    Patch("asyncio", "BaseEventLoop", lambda asyncio: carry_into_tasks(asyncio.BaseEventLoop)),
    Patch("uvloop", "Loop", lambda uvloop: carry_into_tasks(uvloop.Loop)),
)
_patches: dict[Patch, None] = {}
"""A later one wraps an earlier one."""
_modules: set[str] = set()
_patched: set[object] = set()
_patching = threading.RLock()


@cache
def hook_libraries() -> None:
    """Patches the libraries that are imported now, and the others when they are."""
    carry_into_threads()
    after_import(_modules, patch_imported)
    add_patches(_RECORDING)


def add_patches(patches: Iterable[Patch]) -> None:
    """Call `hook_libraries` first."""
    with _patching:
        _patches.update(dict.fromkeys(patches))
        _modules.update(patch.module for patch in _patches)
        patch_imported()


def patch_imported() -> None:
    """Patches those of the libraries that are ready and not yet patched."""
    with _patching:
        for patch in _patches:
            module = sys.modules.get(patch.module)
            if patch.needed in getattr(module, "__dict__", ()) and (module, patch) not in _patched:
                _patched.add((module, patch))
                with contained(f"hook {patch.module}"):
                    patch.apply(module)
