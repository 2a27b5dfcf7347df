"""Where volatile values come from: calls known by their dotted name, and variables known by theirs."""

import re
from functools import lru_cache

from cachetop.audit.values import Kind, Taint, Value, excluding

_CLOCK = re.compile(
    r"(.*\.)?(now|utcnow|today|hrtime)|.*\bTemporal\.Now\.\w+|time\.(time|monotonic|perf_counter)(_ns)?"
)
# These read the clock only when they are given no time.
_CLOCK_BY_DEFAULT = re.compile(
    r"Date|dayjs|moment(-timezone)?(\.utc)?|time\.(asctime|ctime|gmtime|localtime)"
    r"|(.*\.)?(DateTime\.(local|utc)|timezone\.local(date|time))"
)
_RANDOM = re.compile(
    r"(.*\.)?(uuid[1467]|uuidv[1467]|randomUUID|randomBytes|randomInt|getRandomValues|urandom|nanoid|ulid"
    r"|cuid2?|createId|generateId)|uuid(\.v[1467])?|shortuuid\.uuid|Math\.random|secrets\.(token_\w+|choice|rand\w+)"
    r"|(numpy\.)?random\.(?!seed|Random|default_rng)\w+|(_|lodash(-es)?)\.(sample|sampleSize|shuffle|random|uniqueId)"
)
_RANDOM_UNLESS_SEEDED = re.compile(r"random\.Random|numpy\.random\.default_rng")

_PERSON = r"(user|customer|account|tenant|visitor|caller)"
_IDENTITY = re.compile(
    rf"(?!(.*_)?by_)(.*_)?({_PERSON}|session|conversation|chat|thread|request|req|trace|correlation)_?(id|uuid)"
    r"|(.*_)?(user|customer|profile)_?((first|last|full|display)_)?(name|email)"
)
_ABOUT_USER = re.compile(
    rf"(?!(.*_)?by_)(.*_)?{_PERSON}(_(id|name|roles?|plan|tier|profile|groups?|scopes|flags|tools))?"
    r"|(.*_)?(permissions|entitlements|is_(admin|staff|superuser|premium|pro))"
)


def call_kind(path: str, argument_count: int) -> Kind | None:
    """What a call to another module's function brings in, if it is volatile."""
    if _CLOCK.fullmatch(path) or (path, argument_count) == ("time.strftime", 1):
        return Kind.CLOCK
    if _RANDOM.fullmatch(path):
        return Kind.RANDOM
    if path in ("set", "frozenset"):
        return Kind.SET_ORDER
    if argument_count:
        return None
    if _CLOCK_BY_DEFAULT.fullmatch(path):
        return Kind.CLOCK
    return Kind.RANDOM if _RANDOM_UNLESS_SEEDED.fullmatch(path) else None


def named(value: Value, spelling: str, line: int) -> Value:
    """The value as it is read under a name, which may say that it belongs to a user or a session."""
    kinds = _name_kinds(spelling)
    if not kinds or value.is_constant or value.closure or value.is_class:
        return value
    if excluding(value.taints, Kind.IDENTITY, Kind.PER_USER):  # such as a UUID, which says more than a name
        return value
    for kind in kinds:
        value = value.without(kind).tainted([Taint(kind, line, spelling)])
    return value


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """`userId`, `USER_ID`, `x-user-id` and `user.id` all contain `user_id`."""
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


@lru_cache(maxsize=4096)
def _name_kinds(spelling: str) -> tuple[Kind, ...]:
    if spelling.isupper():  # a setting, the same for every request
        return ()
    patterns = ((Kind.IDENTITY, _IDENTITY), (Kind.PER_USER, _ABOUT_USER))
    return tuple(kind for kind, pattern in patterns if pattern.fullmatch(words(spelling)))
