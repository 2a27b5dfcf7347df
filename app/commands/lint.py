"""`cachetop lint`: finds code that puts a changing value into a prompt's cached prefix."""

from pathlib import Path

import click

from cachetop.app.output.lines import show, warn
from cachetop.errors import CachetopError
from cachetop.explain.wording import plural


@click.command("lint")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(path_type=Path))
def command(sources: tuple[Path, ...]) -> None:
    """Audit source code for values that break the prompt cache.

    Reads Python, JavaScript and TypeScript files or folders. Reports a clock, a random value, a user or
    session id, unsorted JSON, a set or a per-user tool list that flows into a system prompt or tools, and a
    framework's option that adds changing text. A `cachetop: ignore` comment silences a finding. Exits 1 if
    there are findings.
    """
    from cachetop.audit.findings import audit
    from cachetop.audit.syntax import Unreadable

    paths = _files(sources)
    read = found = 0
    for path in paths:
        try:
            findings = audit(path)
        except Unreadable as error:
            warn(f"{path}: skipped, {error}")
            continue
        read += 1
        found += len(findings)
        for finding in findings:
            show(f"{path}:{finding.line}: {finding.reason}. {finding.fix}")
    if not read:
        raise CachetopError("no file could be read")
    skipped = f", {len(paths) - read} skipped" if read < len(paths) else ""
    show(f"{plural(found, 'finding')} in {plural(read, 'file')}{skipped}", err=True)
    if found:
        raise SystemExit(1)


def _files(sources: tuple[Path, ...]) -> list[Path]:
    from cachetop.audit.files import CODE_SUFFIXES, files_under

    def warn_of_folder(error: OSError) -> None:
        warn(f"{error.filename}: skipped, {error.strerror}")

    paths: dict[Path, Path] = {}
    for source in sources:
        if not source.exists():
            raise CachetopError(f"{source}: no such file or folder")
        for path in files_under(source, CODE_SUFFIXES, warn_of_folder) if source.is_dir() else [source]:
            paths.setdefault(path.resolve(), path)
    if not paths:
        raise CachetopError(f"no Python, JavaScript or TypeScript file in {', '.join(map(str, sources))}")
    return list(paths.values())
