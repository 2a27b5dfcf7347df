"""Whether a folder can take more. Permissions alone say nothing of a full disk or a quota."""

from pathlib import Path
from tempfile import TemporaryFile

from cachetop.errors import reason_for

_TRIAL_BYTES = 2**20
"""Room for a new database and its first commit."""


def write_fault(folder: Path) -> str | None:
    """What a trial write runs into, or None where it succeeds."""
    try:
        with TemporaryFile(dir=folder) as file:
            file.write(bytes(_TRIAL_BYTES))
    except OSError as error:
        return reason_for(error)
    return None
