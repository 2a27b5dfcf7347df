"""Runs at the start of every Python under `cachetop run`, so its syntax must suit even Python 2."""

import os
import sys

if __name__ == "sitecustomize":
    _folder = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
    try:
        if sys.hexversion >= 0x030A0000:  # Older ones are recorded by the proxy.
            __import__("_cachetop_boot").install()
    finally:
        sys.path[:] = [entry for entry in sys.path if entry != _folder]
        # Now the host's own. If it has none, the error is the one that `site` expects and ignores.
        _keep_alive = sys.modules.pop(__name__)
        __import__(__name__)
