"""What `run` and `proxy` share: their options, and their counts of calls that were unrecorded or unedited."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from cachetop.app.options import Labels
from cachetop.app.output.lines import show
from cachetop.collectors.capture.applying.applier import Applier
from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.spool import unrecorded
from cachetop.collectors.capture.spool.failures import contained
from cachetop.collectors.scratch import scratch_folder
from cachetop.explain.wording import plural
from cachetop.settings import environment_labels

service_option = click.option(
    "--service", metavar="NAME", help="Name the program in reports.  [env: OTEL_SERVICE_NAME]"
)
apply_option = click.option(
    "--apply",
    "plan_file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Edit the requests as this plan says; `cachetop whatif --save` writes one.",
)


def given_labels(labels: Labels, service: str | None) -> dict[str, str]:
    """Those from the command line alone. Each process reads the environment's for itself, and may have its own."""
    inherited = environment_labels().items()
    given = {name: value for name, value in labels if (name, value) not in inherited}
    return given | {"service": service} if service else given


def scratch_file(stack: ExitStack) -> Path:
    """A file that lasts as long as `stack`, or the null device on a full disk, which must not stop a program."""
    with contained("keep a temporary file for the summary"):
        (file := stack.enter_context(scratch_folder()) / "run.jsonl").touch(mode=0o600)
        return file
    return Path(os.devnull)


def applied_lines(applier: Applier) -> list[str]:
    """How many calls the plan edited, and why the others passed unchanged."""
    counts = applier.counts()
    edited = counts.pop(Outcome.EDITED, 0)
    return [
        f"cachetop: the plan edited {plural(edited, 'call')}, and {sum(counts.values()):,} passed unchanged.",
        *(f"  {calls:,} because {outcome.value}." for outcome, calls in Counter(counts).most_common()),
    ]


@contextmanager
def counting_unrecorded() -> Iterator[Path]:
    """The file that counts unrecorded calls. When the block ends, their numbers and reasons are printed."""
    with ExitStack() as stack:
        tally = scratch_file(stack)
        yield tally
        with contained("count the unrecorded calls"):
            for line in unrecorded.report(tally):
                show(line, err=True)
