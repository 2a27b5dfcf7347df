"""Labels an exchange, and decides how much of it is kept and where."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from cachetop.collectors.capture.exchanges.exchange import Detail, Exchange, Labels
from cachetop.collectors.capture.spool import deferred, unrecorded
from cachetop.collectors.capture.spool.failures import contained, say_once
from cachetop.collectors.capture.spool.folder import Spool, append, cap_in_bytes
from cachetop.collectors.capture.spool.run_plan import RunPlan, current_plan
from cachetop.domain.calls.labels import MOST_LABELS, USUAL_NAMES, within_limits
from cachetop.errors import CachetopError
from cachetop.settings import Settings, environment_labels, load_settings, spool_path

if TYPE_CHECKING:
    from cachetop.collectors.capture.applying.applier import Applier

SHARE_FOR_BODIES = 7 / 8
"""Of the spool's cap. The rest is for usage alone: by default, that of about 100,000 more calls."""
_shared_spool = cache(Spool)
_OWN_MEMBERS = ("service", "session", "tenant")


class Recorder:
    """Writes exchanges to the spool and, under `cachetop run`, to that run's log. No method raises.

    `labels` overrule the environment's, and an exchange's own overrule both. `tally` is the file that counts
    unrecorded calls.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        plan: RunPlan | None = None,
        labels: Mapping[str, str] | None = None,
        tally: str | None = None,
    ) -> None:
        self.plan = plan
        self.applier: Applier | None = None
        """What edits the calls that are recorded here, where that was asked for."""
        self._spool = _shared_spool(folder.absolute())
        self._run_spool = None
        if plan and plan.folder and plan.log != os.devnull:  # The log is then in a temporary folder.
            self._run_spool = _shared_spool(Path(plan.folder), self._spool, Path(f"{plan.log}.gauge"))
        self._detail: Detail = "text" if settings.keep_text else "hashes"
        self._cap = cap_in_bytes(settings)
        self._cap_of_bodies = int((settings.spool_megabytes << 20) * SHARE_FOR_BODIES)
        self._labels = tuple({**environment_labels(), **(labels or {})}.items())
        self._tally = tally
        self._log_size = 0
        self._contained = contained(f"record to {self._spool.folder}")

    @classmethod
    def of_run(cls, plan: RunPlan) -> "Recorder":
        settings = Settings(keep_text=plan.keep_text, spool_megabytes=plan.spool_megabytes)
        return cls(Path(plan.spool), settings, plan, plan.labels, plan.tally)

    @classmethod
    def of_host(cls) -> "Recorder":
        """The recorder for the program that the hook runs in."""
        if plan := current_plan():
            return cls.of_run(plan)
        try:
            return cls(spool_path(), load_settings())
        except CachetopError as error:
            # The setting that cannot be read may be the one that forbids text.
            say_once(f"{error}; recording without prompt text")
            return cls(spool_path(), Settings(keep_text=False))

    def record(self, exchange: Exchange) -> None:
        with self._contained:
            self._label(exchange)
            if exchange.kind == "batch":
                deferred.hold_batch(self._spool, exchange, self._spool_detail(exchange))
            elif exchange.kind == "batch_results":
                deferred.join_batch(self._spool, exchange, self._write)
            elif exchange.kind == "retrieval":
                deferred.join_background(self._spool, exchange, self._write)
            elif exchange.kind == "cache_object":  # Only its size and its end matter.
                exchange.request = None
                self._write(exchange)
            elif held := deferred.hold_if_unfinished(self._spool, exchange, self._spool_detail(exchange)):
                self._count(unrecorded.NOT_FETCHED, held)
            else:
                self._write(exchange)

    def service_of(self, labels: Labels) -> str | None:
        """The service under which a call with these labels is recorded."""
        return dict(self._labels + labels).get("service") or None

    def pass_by(self, reason: str) -> None:
        """Notes a model call that cannot be recorded."""
        self._count(reason)
        if not self.plan:  # A run says it in its summary.
            say_once(f"a model call passed unrecorded: {reason}")

    def _count(self, reason: str, while_exists: Path | None = None) -> None:
        if self._tally:
            unrecorded.note(self._tally, reason, while_exists)

    def _label(self, exchange: Exchange) -> None:
        exchange.labels, (service, session, tenant) = _merged(self._labels, exchange.labels, exchange.agent_version)
        exchange.service = exchange.service or service
        exchange.session = exchange.session or session
        exchange.tenant = exchange.tenant or tenant

    def _write(self, exchange: Exchange) -> None:
        with self._contained:
            self._write_line(exchange)
            return
        if not self.plan:  # A run still has the call in its own log.
            self._count(unrecorded.NOT_WRITTEN)

    def _write_line(self, exchange: Exchange) -> None:
        detail = self._spool_detail(exchange)
        line = exchange.line(detail)
        fits = self._spool.gauge.size() + sum(map(len, line)) <= self._cap
        if self.plan:
            wanted = self._log_detail(self.plan)
            if fits and wanted == detail and self._wrote_for_run_and_spool(line):
                return
            self._log(self.plan, line if wanted == detail else exchange.line(wanted))
        if not fits:
            raise CachetopError(f"it is at its cap of {self._cap >> 20} MB; `cachetop doctor` says how to empty it")
        self._spool.write(line)

    def _wrote_for_run_and_spool(self, line: list[bytes]) -> bool:
        if run_spool := self._run_spool:
            with suppress(OSError):  # The run is over, or the file system has no hard links.
                run_spool.write(line)
                return True
            self._run_spool = None
        return False

    def _spool_detail(self, exchange: Exchange) -> Detail:
        if self._spool.gauge.size() + len(exchange.request or b"") + len(exchange.response) < self._cap_of_bodies:
            return self._detail
        say_once(
            f"{self._spool.folder} is near its cap of {self._cap >> 20} MB, so usage is recorded "
            "without prompts; `cachetop doctor` says how to empty it"
        )
        return "usage"

    def _log_detail(self, plan: RunPlan) -> Detail:
        run_spool = self._run_spool  # Another thread may drop it.
        held = self._log_size + (run_spool.gauge.size() if run_spool else 0)
        return self._detail if plan.log_is_kept or held < self._cap_of_bodies else "usage"

    def _log(self, plan: RunPlan, line: list[bytes]) -> None:
        # The log is gone when a process has outlived its run.
        with contained(f"record to {plan.log}"), suppress(FileNotFoundError):
            self._log_size = append(plan.log, line)


@lru_cache(maxsize=64)
def _merged(general: Labels, own: Labels, agent_version: str | None) -> tuple[Labels, tuple[str | None, ...]]:
    """A call's labels within their limits, and the service, session and tenant that were given among them."""
    given = dict(general + own)
    members = tuple(given.pop(name, None) for name in _OWN_MEMBERS)
    labels = within_limits(given, say_once)
    for name, value in (("release", agent_version), ("host", os.uname().nodename)):
        if value and len(labels) < MOST_LABELS and labels.keys().isdisjoint(USUAL_NAMES[name]):
            labels[name] = value
    return tuple(labels.items()), members
