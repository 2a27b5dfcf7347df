"""A saved plan: the automatic changes for each service, as JSON that a person can read and commit."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from cachetop.changes.breakpoints import MAX_BREAKPOINTS, OPENAI_TTLS, TTL_NAMES, Mark, SetTtl
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.places import place_named
from cachetop.changes.tool_order import SortTools

T = TypeVar("T")
Automatic = Mark | SetTtl | SortTools | SetCacheKey
PLAN_VERSION = 1
_SECONDS = {name: seconds for seconds, name in TTL_NAMES.items()}
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "a whole number"}


class Model(NamedTuple):
    """What the hook needs in order to tell whether the changes pay, since it has no price list."""

    input_usd_per_mtok: float
    read_usd_per_mtok: float
    minimum_tokens: int


@dataclass(frozen=True)
class ServicePlan:
    """One service's changes, in the order in which they are made, and the recording that they were priced on."""

    service: str | None
    changes: tuple[Automatic, ...]
    models: Mapping[str, Model]
    """As the requests spell them."""
    requests: int
    spend_usd: float
    predicted_usd: float


def plan_text(plans: Sequence[ServicePlan]) -> str:
    services = [
        {
            "service": plan.service,
            "steps": list(map(_step_of, plan.changes)),
            "requests": plan.requests,
            "spend_usd": round(plan.spend_usd, 6),
            "predicted_usd": round(plan.predicted_usd, 6),
            "models": {name: model._asdict() for name, model in plan.models.items()},
        }
        for plan in plans
    ]
    return json.dumps({"cachetop_plan": PLAN_VERSION, "services": services}, indent=2) + "\n"


def parse_plan(data: bytes | str) -> list[ServicePlan]:
    """Raises `ValueError`, with words that can follow the file's name."""
    try:
        whole = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if not isinstance(whole, dict) or "cachetop_plan" not in whole:
        raise ValueError("it is not a plan; `cachetop whatif --save FILE` writes one")
    if whole["cachetop_plan"] != PLAN_VERSION:
        raise ValueError(f"it is in format {whole['cachetop_plan']!r:.20}, and this cachetop reads {PLAN_VERSION}")
    plans = list(map(_service_from, _member(whole, "services", list)))
    if len({plan.service for plan in plans}) < len(plans):
        raise ValueError("it names one service twice")
    return plans


def _step_of(change: Automatic) -> dict[str, object]:
    if isinstance(change, Mark):
        places = {str(place): TTL_NAMES[ttl] for place, ttl in change.places}
        return {"change": "mark", "places": places, "remove_others": change.alone}
    if isinstance(change, SetTtl):
        return {"change": "ttl", "ttl": TTL_NAMES[change.ttl]}
    if isinstance(change, SetCacheKey):
        return {"change": "cache_key", "key": change.key}
    return {
        "change": "sort_tools",
        "by_name": change.by_name,
        "inside": [[name, *path] for name, path in change.inside],
    }


def _service_from(members: Any) -> ServicePlan:
    changes = tuple(map(_change_from, _member(members, "steps", list)))
    models = {name: _model_from(each) for name, each in _member(members, "models", dict).items()}
    if not models:
        raise ValueError("`models` is empty")
    service = None if members.get("service") is None else _member(members, "service", str)
    spend, predicted = _amount(members, "spend_usd"), _amount(members, "predicted_usd")
    return ServicePlan(service, changes, models, max(1, _member(members, "requests", int)), spend, predicted)


def _model_from(members: Any) -> Model:
    uncached, read = _amount(members, "input_usd_per_mtok"), _amount(members, "read_usd_per_mtok")
    return Model(uncached, read, _member(members, "minimum_tokens", int))


def _change_from(step: Any) -> Automatic:
    name = _member(step, "change", str)
    if name == "mark":
        places = tuple((place_named(place), _seconds(ttl)) for place, ttl in _member(step, "places", dict).items())
        if len(places) > MAX_BREAKPOINTS:
            raise ValueError(f"a request may have only {MAX_BREAKPOINTS} breakpoints")
        if len({ttl in OPENAI_TTLS for _, ttl in places}) > 1:
            raise ValueError("one step has both Claude's TTLs and OpenAI's")
        return Mark(places, _member(step, "remove_others", bool))
    if name == "ttl":
        return SetTtl(_seconds(step.get("ttl")))
    if name == "cache_key":
        return SetCacheKey(_member(step, "key", str))
    if name != "sort_tools":
        raise ValueError(f"{name!r:.40} is no change that cachetop can apply")
    inside = _member(step, "inside", list)
    if not all(isinstance(path, list) and path and all(isinstance(key, str) for key in path) for path in inside):
        raise ValueError("each item of `inside` must list a tool's name and then keys")
    return SortTools(_member(step, "by_name", bool), tuple((path[0], tuple(path[1:])) for path in inside))


def _seconds(ttl: object) -> int:
    if not isinstance(ttl, str) or ttl not in _SECONDS:
        raise ValueError(f"{ttl!r:.40} is no TTL: use {', '.join(_SECONDS)}")
    return _SECONDS[ttl]


def _member(members: Any, name: str, kind: type[T]) -> T:
    value = members.get(name) if isinstance(members, dict) else None
    if not isinstance(value, kind):
        raise ValueError(f"`{name}` is missing, or is not {_KINDS[kind]}")
    return value


def _amount(members: Any, name: str) -> float:
    value = members.get(name) if isinstance(members, dict) else None
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError(f"`{name}` is missing, or is no amount")
    return value
