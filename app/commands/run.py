"""`cachetop run`: record a program as it is."""

import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from cachetop.app.options import Labels, label_option
from cachetop.app.output.lines import show
from cachetop.app.recording import apply_option, counting_unrecorded, given_labels, scratch_file, service_option
from cachetop.changes.plan_file import ServicePlan
from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.applying.plans import plans_with_steps
from cachetop.collectors.capture.run.child import exit_like
from cachetop.collectors.capture.run.environment import RunFiles, is_python, record_command
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.scratch import run_folder, scratch_folder
from cachetop.errors import CachetopError
from cachetop.settings import load_settings


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write this run alone to FILE, as an exchange log.",
)
@apply_option
@service_option
@label_option
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    out: Path | None, plan_file: Path | None, service: str | None, labels: Labels, program: tuple[str, ...]
) -> None:
    """Record a program, with no code change.

    Python programs are hooked in process. Others, such as claude, codex, gemini and opencode, reach their API
    through a proxy on loopback. Streams, signals and the exit status are the program's own, and a summary follows
    on standard error.
    """
    settings = load_settings()
    if not shutil.which(program[0]):
        raise CachetopError(f"cannot run {program[0]}: no such command")
    plans = plans_with_steps(plan_file) if plan_file else []
    if out and plan_file and out.exists() and out.samefile(plan_file):
        raise CachetopError(f"{out}: --out would replace the plan")
    with counting_unrecorded() as tally, ExitStack() as stack:
        log = _emptied(out) if out else scratch_file(stack)
        folder = None if out else stack.enter_context(run_folder())
        files = RunFiles(log, out is not None, folder, tally)
        applier = _shared_applier(plans, stack) if plans else None
        status = record_command(program, files, settings, given_labels(labels, service), applier)
        with suppress(KeyboardInterrupt), contained("summarise this run"):
            from cachetop.app.text.run_summary import summarise_run

            if log.is_file():
                logs = [log, folder] if folder else [log]
                show(*summarise_run(logs, out, applier, is_hooked=is_python(program[0])), err=True)
    exit_like(status)


def _shared_applier(plans: list[ServicePlan], stack: ExitStack) -> Applier | None:
    """None on a full disk, which must not stop a program."""
    with contained("apply the plan"):
        return Applier.shared_in(stack.enter_context(scratch_folder()), plans)
    return None


def _emptied(out: Path) -> Path:
    if out.exists() and not out.is_file():
        raise CachetopError(f"{out}: --out needs a regular file")
    try:
        out.touch(mode=0o600)
        out.write_bytes(b"")
    except OSError as error:
        raise CachetopError(f"{out}: {error.strerror}") from error
    return out
