"""Decides how much of an exchange is kept, and where."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from cachetop.collectors.capture import batches
from cachetop.collectors.capture.exchange import Detail, Exchange
from cachetop.collectors.capture.run_plan import RunPlan, current_plan
from cachetop.collectors.capture.spool import Spool, append, batches_folder
from cachetop.collectors.capture.trouble import contained, say_once
from cachetop.errors import CachetopError
from cachetop.settings import Settings, load_settings, spool_path

_shared_spool = cache(Spool)


class Recorder:
    def __init__(self, folder: Path, settings: Settings, plan: RunPlan | None = None) -> None:
        self.plan = plan
        self._spool = _shared_spool(folder.absolute())
        self._run_spool = _shared_spool(Path(plan.folder), self._spool.folder) if plan and plan.folder else None
        self._batches = batches_folder(self._spool.folder)
        self._detail: Detail = "text" if settings.keep_text else "hashes"
        self._cap = settings.spool_megabytes << 20
        self._log_size = 0
        self._contained = contained(f"record to {self._spool.folder}")

    @classmethod
    def of_run(cls, plan: RunPlan) -> "Recorder":
        settings = Settings(keep_text=plan.keep_text, spool_megabytes=plan.spool_megabytes)
        return cls(Path(plan.spool), settings, plan)

    @classmethod
    def of_host(cls) -> "Recorder":
        if plan := current_plan():
            return cls.of_run(plan)
        try:
            return cls(spool_path(), load_settings())
        except CachetopError as error:
            # The setting that cannot be read may be the one that forbids text.
            say_once(f"{error}; recording without prompt text")
            return cls(spool_path(), Settings(keep_text=False))

    def record(self, exchange: Exchange) -> None:
        """Never raises."""
        with self._contained:
            if exchange.endpoint == "batch":
                batches.hold_requests(self._batches, exchange, self._spool_detail())
            elif exchange.endpoint == "batch_results":
                batches.join_results(self._batches, exchange, self.record)
            else:
                self._write(exchange)

    def _write(self, exchange: Exchange) -> None:
        detail = self._spool_detail()
        line = exchange.line(detail)
        if self.plan:
            wanted = self._log_detail(self.plan)
            if wanted == detail and self._wrote_for_run_and_spool(line):
                return
            self._log(self.plan, line if wanted == detail else exchange.line(wanted))
        self._spool.write(line)

    def _wrote_for_run_and_spool(self, line: list[bytes]) -> bool:
        if run_spool := self._run_spool:
            with suppress(OSError):  # The run is over, or the file system has no hard links.
                run_spool.write(line)
                return True
            self._run_spool = None
        return False

    def _spool_detail(self) -> Detail:
        if self._spool.size() < self._cap:
            return self._detail
        say_once(
            f"{self._spool.folder} has reached its cap of {self._cap >> 20} MB, so usage is recorded "
            "without prompts; `cachetop ingest` empties it"
        )
        return "usage"

    def _log_detail(self, plan: RunPlan) -> Detail:
        run_spool = self._run_spool  # Another thread may drop it.
        held = self._log_size + (run_spool.size() if run_spool else 0)
        return self._detail if plan.log_is_kept or held < self._cap else "usage"

    def _log(self, plan: RunPlan, line: list[bytes]) -> None:
        # The log is gone when a process has outlived its run.
        with contained(f"record to {plan.log}"), suppress(FileNotFoundError):
            self._log_size = append(plan.log, line)
