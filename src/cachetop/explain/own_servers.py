"""Finds the models that run on servers of one's own. It stands apart so that a report can ask without the replay."""

from collections.abc import Iterator

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import is_own_server
from cachetop.explain.problems.misses import just_after
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import Route

_LOOKED_AT = 5
"""Of a model's latest requests. A failed one does not show its server."""


def own_models(queries: Queries, chosen: Filter, *, vouched: bool = False) -> list[str]:
    """The busiest first. With `vouched`, the user has said that the addresses which we do not know are their own."""
    models = []
    for (model,), totals in sorted(queries.grouped(chosen, ("model",)).items(), key=lambda each: -each[1].prompt):
        latest = replace(chosen, model=model, until=just_after(totals) or chosen.until)
        if model and any(vouched or is_own_server(call) for call in _self_hosted(queries, latest)):
            models.append(model)
    return models


def is_own_route(queries: Queries, route: Route) -> bool:
    provider, model = route
    return provider == "self-hosted" and any(map(is_own_server, _self_hosted(queries, Filter(model=model))))


def _self_hosted(queries: Queries, chosen: Filter) -> Iterator[Call]:
    latest = queries.newest(chosen, _LOOKED_AT)
    return filter(None, (queries.call_named(each.id) for each in latest if each.provider == "self-hosted"))
