"""Finds the models that run on servers of one's own. It stands apart so that a report can ask without the replay."""

from msgspec.structs import replace

from cachetop.domain.calls.replicas import is_own_server
from cachetop.explain.problems.misses import just_after
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

_LOOKED_AT = 5
"""Of a model's latest requests. A failed one does not show its server."""


def own_models(queries: Queries, chosen: Filter, *, vouched: bool = False) -> list[str]:
    """The busiest first. With `vouched`, the user has said that the addresses which we do not know are their own."""
    models = []
    for (model,), totals in sorted(queries.grouped(chosen, ("model",)).items(), key=lambda each: -each[1].prompt):
        until = just_after(totals) or chosen.until
        latest = queries.newest(replace(chosen, model=model, until=until), _LOOKED_AT) if model else ()
        calls = (queries.call_named(each.id) for each in latest if each.provider == "self-hosted")
        if any(call and (vouched or is_own_server(call)) for call in calls):
            models.append(model)
    return models
