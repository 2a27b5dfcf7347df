"""Every change that applies to a service, and the one that answers a given problem."""

from collections.abc import Iterator

from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR
from cachetop.whatif.options.fixes import fix_options
from cachetop.whatif.options.lifetimes import keep_warm, no_cache, one_ttl
from cachetop.whatif.options.option import Option
from cachetop.whatif.options.placement import best_breakpoints
from cachetop.whatif.simulator.replay import Service


def options_for(service: Service) -> Iterator[Option]:
    """The fix for each of its problems, then the changes of TTL and of breakpoints."""
    yield from fix_options(service)
    if _has_lifetimes(service):
        yield from (one_ttl(service, FIVE_MINUTES), one_ttl(service, ONE_HOUR), keep_warm(service))
    if any(request.is_tunable for request in service.requests):
        yield no_cache(service)
    if placement := best_breakpoints(service):
        yield placement


def option_for(service: Service, problem: ProblemKey, *, can_ping: bool = True) -> Option | None:
    """The fix for one problem or, for an expiry, the better remedy. None where there is neither."""
    if problem.cause == "ttl_expired" and _has_lifetimes(service):
        pings = [keep_warm(service)] if can_ping else []
        return max([one_ttl(service, ONE_HOUR), *pings], key=lambda option: option.saving)
    return next(fix_options(service, problem), None)


def _has_lifetimes(service: Service) -> bool:
    """With no times, nothing can be said of a TTL."""
    return any(request.is_tunable and request.call.ts for request in service.requests)
