"""Which calls are watched. The HTTP libraries are hooked for the whole process, and this narrows that down.

A call belongs to a watched object when one of that object's methods is on the stack. That holds however late a
framework makes its HTTP clients, and however many models share one.
"""

import gc
import sys
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, wraps
from types import FrameType, FunctionType, ModuleType
from typing import Any

from cachetop.collectors.capture.exchanges.exchange import Labels, Record
from cachetop.collectors.capture.hook.call_site import CLIENTS, framework_of, module_of, package_of
from cachetop.collectors.capture.spool.recorder import Recorder
from cachetop.errors import CachetopError

_SDK_CLIENTS = frozenset({("anthropic", "BaseClient"), ("openai", "BaseClient")})
_SENDERS = _SDK_CLIENTS | {
    ("httpx", "BaseClient"), ("httpx2", "BaseClient"), ("aiohttp", "ClientSession"), ("requests", "Session"),
    ("urllib3", "RequestMethods"), ("botocore", "BaseClient"), ("google.genai", "BaseApiClient"),
    ("langchain", "BaseLanguageModel"), ("pydantic_ai", "Model"), ("agents", "Model"), ("strands", "Model"),
    ("litellm", "Router"), ("agno", "Model"), ("smolagents", "Model"), ("crewai", "BaseLLM"), ("aider", "Model"),
    ("llm", "_BaseModel"),
}  # fmt: skip
"""The base classes whose methods send requests, by package and name."""
_MOST_LOOKED_AT = 20_000
_MARK = "_cachetop_watch"
WHOLE_PROCESS = "the whole process"


@dataclass(eq=False)
class Watch:
    """Who listens to some calls, and what those calls are labelled with."""

    recorder: Recorder | None = None
    labels: Labels = ()
    observers: dict[object, Record] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()  # A client that is pickled leaves its watch behind.


_by_name: dict[str, Watch] = {}
"""Of `WHOLE_PROCESS`, and of packages."""
_by_id: dict[int, Watch] = {}
_packages: set[str] = set()
"""Those whose frames are worth a look."""


def targets_in(thing: object) -> list[object]:
    """What to watch for `thing`: a package's name, or the clients and models that it is or holds.

    Raises `CachetopError` where there is none.
    """
    if isinstance(thing, ModuleType):
        package = "botocore" if thing.__name__ == "boto3" else package_of(thing.__name__)
        if package in CLIENTS or framework_of(package, str(vars(thing).get("__file__"))):
            return [package]
    elif senders := _senders_in(thing):
        return senders
    raise CachetopError(
        f"{type(thing).__name__} is not a client or a model that cachetop knows, and holds none; "
        "watch() with no argument records the whole process"
    )


def watch_of(target: object) -> Watch | None:
    if isinstance(target, str):
        return _by_name.get(target)
    if _is_a(target, _SDK_CLIENTS):
        watch: Watch | None = vars(target).get(_MARK)
        return watch
    return _by_id.get(id(target))


def set_watch(target: Any, watch: Watch | None) -> None:
    if isinstance(target, str):
        _packages.update({target} - {WHOLE_PROCESS})
        _put(_by_name, target, watch)
        return
    _packages.update({package for package, _ in _names_of(type(target).__mro__)} - {"builtins"})
    if _is_a(target, _SDK_CLIENTS):
        _pass_on_to_copies(target.__class__, "copy", "with_options")
        _put(vars(target), _MARK, watch)  # Where `copy.copy` takes it along.
    else:
        _pass_on_to_copies(target.__class__, "__copy__", "__deepcopy__")  # crewAI copies its models for each input.
        weakref.finalize(target, _by_id.pop, id(target), None)
        _put(_by_id, id(target), watch)


def _put(watches: dict[Any, Any], key: object, watch: Watch | None) -> None:
    if watch:
        watches[key] = watch
    else:
        watches.pop(key, None)


def watches_now(http_client: object = None) -> list[Watch]:
    """Those that the call now being made belongs to, the most general first."""
    found = [_by_name.get(WHOLE_PROCESS)]
    if _packages:
        senders = _senders_on_the_stack(http_client)
        nearest_first = list(map(watch_of, senders))
        if not any(nearest_first):
            nearest_first = [watch_of(client) for each in senders for client in _clients_of(each)]
        found += reversed(nearest_first)
    return list(dict.fromkeys(filter(None, found)))


def _senders_on_the_stack(http_client: object) -> list[object]:
    senders = {id(http_client): http_client}
    frame: FrameType | None = sys._getframe()
    while frame:
        module = module_of(frame)
        if module.package in _packages and not module.is_own:
            senders[id(module.package)] = module.package
            if frame.f_code.co_argcount and frame.f_code.co_varnames[0] == "self":
                sender = frame.f_locals.get("self")
                senders[id(sender)] = sender
        frame = frame.f_back
    return list(senders.values())


def _clients_of(helper: object) -> list[object]:
    """Some calls, such as a WebSocket's, are made by a helper that holds the client."""
    members = {} if isinstance(helper, str) else getattr(helper, "__dict__", {})
    return [member for name, member in members.items() if name.endswith("_client") and not isinstance(member, str)]


def _senders_in(thing: object) -> list[object]:
    """A search through what `thing` refers to, which runs none of its code."""
    found, seen, queue = [], {id(thing)}, deque([thing])
    while queue and len(seen) < _MOST_LOOKED_AT:
        item = queue.popleft()
        if _is_a(item, _SENDERS):
            found.append(item)
        elif not issubclass(type(item), type | ModuleType) and type(item).__module__ != "logging":
            # A function's globals would lead to everything.
            parts = item.__closure__ or () if type(item) is FunctionType else gc.get_referents(item)
            queue += [part for part in parts if id(part) not in seen]
            seen.update(map(id, parts))
    return found


def _is_a(thing: object, bases: frozenset[tuple[str, str]]) -> bool:
    return not bases.isdisjoint(_names_of(type(thing).__mro__))


@lru_cache(maxsize=256)
def _names_of(classes: tuple[type, ...]) -> frozenset[tuple[str, str]]:
    return frozenset((package_of(str(each.__module__)), each.__name__) for each in classes)


@cache
def _pass_on_to_copies(sender_class: Any, *methods: str) -> None:
    def passing_on(copy: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(copy)
        def copy_with_watch(sender: Any, *args: Any, **options: Any) -> Any:
            copied = copy(sender, *args, **options)
            if watch := watch_of(sender):
                set_watch(copied, watch)
            return copied

        return copy_with_watch

    for name in methods:
        if hasattr(sender_class, name):
            setattr(sender_class, name, passing_on(getattr(sender_class, name)))
