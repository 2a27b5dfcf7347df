"""Where coding agents keep their logs on this computer."""

from cachetop.collectors.formats.registry import log_roots
from cachetop.collectors.formats.whole_file_registry import DATABASES


def agent_log_roots() -> list[str]:
    """Files, folders and patterns with `*`, which need not exist yet. Settings and credentials lie outside them."""
    return [*log_roots(), *(root for each in DATABASES for root in each.roots())]
