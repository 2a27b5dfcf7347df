"""Loads the hook only once the program imports an HTTP library, since every Python started pays for this file."""

import os
import sys

# The others import `http.client` before they are ready to be patched, so each is listed for itself.
_LIBRARIES = (
    "http.client", "httpx", "httpx2", "aiohttp", "websockets.client",
    "urllib.request", "urllib3.connectionpool", "botocore.endpoint",
)  # fmt: skip


def install() -> None:
    __import__("_cachetop_imports").after_import(_LIBRARIES, _hook)


def _hook() -> None:
    try:
        _load_cachetop()
        from cachetop.collectors.capture.hook.libraries import patch_imported
        from cachetop.collectors.capture.hook.start import watch_run
    except Exception:  # The program still has the proxy's address, and is recorded there.
        return
    watch_run()
    patch_imported()


def _load_cachetop() -> None:
    """By its path, since the host must not see the packages that are installed beside it."""
    import json
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location("cachetop", json.loads(os.environ["CACHETOP_RUN"])["package"])
    if "cachetop" not in sys.modules and spec and spec.loader:
        package = module_from_spec(spec)
        spec.loader.exec_module(package)
        sys.modules["cachetop"] = package
