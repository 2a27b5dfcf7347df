"""The free-form labels of a request, and their limits. Standard library only: the hook imports it."""

from collections.abc import Callable, Mapping

MOST_LABELS = 16
LONGEST_LABEL = 100
USUAL_NAMES = {
    "release": ("release", "version", "service.version", "git_sha"),
    "host": ("host", "hostname", "pod", "host.name", "k8s.pod.name"),
    "env": ("env", "environment", "deployment.environment.name"),
}
"""The labels that are also found under other names, the preferred name first."""


def as_utf8(name: str) -> str:
    """An argument, a variable or a file's name may hold bytes that are no UTF-8, which cannot be stored."""
    return name if name.isascii() else name.encode(errors="replace").decode()


def within_limits(labels: Mapping[str, object], warn: Callable[[str], object]) -> dict[str, str]:
    """The labels as text. One that is too long, or past the sixteenth, is dropped with a warning."""
    kept: dict[str, str] = {}
    for name, value in labels.items():
        if not name or not isinstance(value, str | int | float) or value == "":
            continue
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if max(len(name), len(text)) > LONGEST_LABEL:
            warn(f"the label {name[:40]!r} was dropped: a name or value may have {LONGEST_LABEL} characters")
        elif len(kept) == MOST_LABELS:
            warn(f"the label {name!r} was dropped: a request may have {MOST_LABELS} labels")
        else:
            kept[as_utf8(name)] = as_utf8(text)
    return kept
