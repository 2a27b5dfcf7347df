"""The loop of `cachetop tail`."""

import os
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from cachetop.app.options import Selection
from cachetop.app.output.lines import silence_output, warn
from cachetop.app.tailing.bursts import BurstReader
from cachetop.app.tailing.metrics import Exporter, serve_metrics
from cachetop.app.tailing.outages import Outages
from cachetop.app.tailing.printer import Printer, has_no_reader
from cachetop.app.tailing.sampling import Sampling
from cachetop.app.tailing.signals import Interrupted, OutOfTime, Stopping
from cachetop.app.tailing.warnings import Warnings
from cachetop.app.traffic import Traffic, open_traffic
from cachetop.collectors.listen.inbox import Inbox
from cachetop.explain.wording import plural, short_count
from cachetop.history.reading.filters import Filter
from cachetop.settings import load_settings

Address = tuple[str, int]


def follow(
    selection: Selection,
    *,
    misses: bool,
    as_json: bool,
    metrics: Address | None,
    scrape: str | None,
    listen: Address | None,
) -> bool:
    """Returns when the input ends or a signal comes. False if it had to leave something unstored."""
    warnings = Warnings()
    stopping = Stopping()
    with ExitStack() as stack:
        inbox = _listen(listen, warnings, stack) if listen else None
        traffic = stack.enter_context(open_traffic(selection, live=True, keep=inbox is not None))
        stopping.has_work_to_save = traffic.kept and traffic.history.writable
        chosen, bursts = _own_requests(traffic), BurstReader(traffic, inbox, warnings)
        skipped = (lambda: bursts.skipped) if traffic.history.writable else None
        exporter = stack.enter_context(serve_metrics(Exporter(traffic, chosen, skipped), *metrics)) if metrics else None
        sampling = None if scrape is None else Sampling(scrape, required=not selection.paths, to_stderr=as_json)
        outages, printer = Outages(traffic, bursts, stopping), None
        try:
            with stopping.in_time():
                outages.outlast(bursts.read_backlog)
                if exporter:
                    exporter.start()
                printer = outages.outlast(partial(Printer, traffic, chosen, misses=misses, as_json=as_json))
                while outages.outlast(partial(_print_and_read, bursts, printer, sampling, stopping)):
                    pass
                outages.outlast(printer.print_held)
                if not stopping.is_wanted:
                    outages.outlast(traffic.require_records)
        except Interrupted:
            if printer:
                printer.print_held()
        except OutOfTime:
            silence_output()
            return not _say_what_is_left(traffic)
    return True


def _listen(address: Address, warnings: Warnings, stack: ExitStack) -> Inbox:
    from cachetop.collectors.listen.otlp import NO_PROTOBUF, has_protobuf
    from cachetop.collectors.listen.server import listening

    inbox, token = Inbox(keep_text=load_settings().keep_text), os.environ.get("CACHETOP_TOKEN", "").strip()
    url = stack.enter_context(listening(inbox, *address, token=token, on_refusal=warnings.skipped))
    warn(f"taking /v1/traces, /v1/logs and /v1/lines at {url}")
    if not has_protobuf():
        warn(NO_PROTOBUF)
    return inbox


def _own_requests(traffic: Traffic) -> Filter:
    """A collector of a fleet prints and exports only what it stored, so that the collectors' figures add up."""
    history, chosen = traffic.history, traffic.selection.filter
    return replace(chosen, collector=history.collector) if history.is_shared and history.writable else chosen


def _print_and_read(bursts: BurstReader, printer: Printer, sampling: Sampling | None, stopping: Stopping) -> bool:
    """False once the input has ended, or all that came before a signal is stored and printed."""
    if is_last := stopping.is_wanted:
        bursts.read_last()
    printer.print_new()
    if sampling and not is_last:
        sampling.print_new()
    if is_last or bursts.ended:
        return False
    if has_no_reader():
        raise BrokenPipeError
    bursts.read_more()
    return True


def _say_what_is_left(traffic: Traffic) -> bool:
    """Says what is not stored yet, and returns whether there is any."""
    left = traffic.collector.unstored()
    later = ", which the next collector of this database on this machine will store" if traffic.kept else ""
    if left.file_bytes:
        warn(f"stopped with up to {short_count(left.file_bytes)}B of the logs unread{later}")
    if left.spooled_calls:
        warn(f"stopped with {plural(left.spooled_calls, 'call')} in the spool{later}")
    if left.lost_calls:
        warn(f"stopped before {plural(left.lost_calls, 'call')} from the pipe could be stored; they are lost")
    if left.has_unread_pipe:
        warn("stopped before the pipe was read to its end; the rest is lost")
    return any(left)
