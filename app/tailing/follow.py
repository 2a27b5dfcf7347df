"""The loop of `cachetop tail`."""

import os
import sys
from contextlib import ExitStack, nullcontext, suppress

from cachetop.app.metrics import serve_metrics
from cachetop.app.options import Selection
from cachetop.app.tailing.intake import Intake
from cachetop.app.tailing.printer import Printer, has_no_reader
from cachetop.app.tailing.sampling import Sampling
from cachetop.app.tailing.signals import Stopping
from cachetop.app.traffic import Traffic, open_traffic


def follow(
    selection: Selection, *, misses: bool, as_json: bool, metrics: tuple[str, int] | None, scrape: str | None
) -> None:
    """Returns when the input ends, the output closes or a signal comes."""
    stopping = Stopping()
    try:
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            traffic = stack.enter_context(open_traffic(selection, live=True))
            exporter = stack.enter_context(serve_metrics(traffic, *metrics)) if metrics else None
            sampling = None if scrape is None else Sampling(scrape, required=not selection.paths, to_stderr=as_json)
            intake = Intake(traffic)
            intake.read_backlog()
            if exporter:
                exporter.start()
            printer = Printer(traffic, misses=misses, as_json=as_json)
            _print_until_end(traffic, intake, printer, sampling, stopping)
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print_until_end(
    traffic: Traffic, intake: Intake, printer: Printer, sampling: Sampling | None, stopping: Stopping
) -> None:
    with suppress(KeyboardInterrupt):
        while True:
            # Stopped between printing and noting it, the next run would print it again.
            with stopping.postponed() if printer.resumes else nullcontext():
                printer.print_new()
            if sampling:
                sampling.print_new()
            if intake.ended:
                traffic.require_records()
                break
            if has_no_reader():
                raise BrokenPipeError
            intake.read_more()
    printer.print_held()
