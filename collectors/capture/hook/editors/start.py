"""Puts a plan to work in this process."""

import os
from functools import cache
from pathlib import Path

from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.applying.plans import plans_with_steps
from cachetop.collectors.capture.hook.editors import aiohttp, botocore, httpx, urllib, urllib3
from cachetop.collectors.capture.hook.libraries import Patch, add_patches

_PATCHES = (
    Patch("httpx", "SyncByteStream", httpx.patch),
    Patch("httpx2", "SyncByteStream", httpx.patch),
    Patch("aiohttp", "ClientSession", aiohttp.patch),
    Patch("botocore.endpoint", "Endpoint", botocore.patch),
    Patch("urllib3.connectionpool", "HTTPConnectionPool", urllib3.patch),
    Patch("urllib.request", "AbstractHTTPHandler", urllib.patch),
)
_by_file: dict[Path, Applier] = {}


def applier_of_file(file: str | os.PathLike[str]) -> Applier | None:
    """Clients that are given one plan share its account, and so stop together. Raises `CachetopError`."""
    if not (plans := plans_with_steps(Path(file))):
        return None
    add_patches(_PATCHES)
    path = Path(file).resolve()
    if path not in _by_file or _by_file[path].plans != plans:
        _by_file[path] = Applier(plans)
    return _by_file[path]


@cache
def applier_of_run(folder: str) -> Applier | None:
    """None in a process that starts after its run has ended."""
    if not Path(folder).is_dir():
        return None
    add_patches(_PATCHES)
    return Applier.joining(Path(folder))
