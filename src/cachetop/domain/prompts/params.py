"""The members of a request, beside its prompt, that a cache may key on.

Any member may be keyed, so the harmless ones are listed and the rest are kept. A member that is stated at its
default is dropped, so that it compares equal to a request that leaves it out.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from cachetop.domain.prompts.blocks import strings_in
from cachetop.domain.prompts.credentials import without_credentials
from cachetop.domain.prompts.hashed_text import hash_text, read_hashed
from cachetop.domain.prompts.prompt import MESSAGES, SYSTEM, Prompt, digest_of
from cachetop.domain.prompts.rules import claude_defaults

SCOPE_PARAMS = ("cache_salt", "prompt_cache_key")
"""These choose the cache, and so count as its scope."""
CACHE_MODE, RETENTION = "prompt_cache_options.mode", "prompt_cache_retention"
"""These say how OpenAI is to cache, and are kept so that advice fits what was sent."""
BILLING_LINE, DEFERRED_TOOLS = "system[0]", "tools"
"""Checksums of the parts of a prompt that we take to stay out of the key, in case a bill shows otherwise."""
_NO_CHANGE = frozenset({*SCOPE_PARAMS, CACHE_MODE, RETENTION, BILLING_LINE, DEFERRED_TOOLS})
KEYED = frozenset(
    """
    speed citations images tool_choice thinking output_config output_format parallel_tool_calls response_format
    reasoning_effort reasoning verbosity text toolConfig cachedContent outputConfig toolConfig.toolChoice
    additionalModelRequestFields.thinking additionalModelRequestFields.output_config
    """.split()  # noqa: SIM905
)
"""The parameters that a provider documents as part of the key. A change in any other is only a suspect."""

_HARMLESS = frozenset(
    """
    model modelid stream streamoptions background store include type generate eventid timeout numretries
    maxtokens maxcompletiontokens maxoutputtokens maxtoolcalls mintokens npredict n bestof candidatecount
    temperature topp topk minp seed stop stopsequences frequencypenalty presencepenalty repetitionpenalty logitbias
    logprobs toplogprobs responselogprobs prediction usage diagnostics anthropicversion anthropicbeta betas
    metadata clientmetadata requestmetadata litellmmetadata labels tags user safetyidentifier requestid traceid
    cachecontrol promptcacheoptions promptcacheretention thread previousresponseid previousinteractionid
    conversation additionalmodelresponsefieldpaths priority litellmcallid litellmtraceid litellmsessionid maxretries
    """.split()  # noqa: SIM905
)
"""In lower case and without underscores, since some APIs take either spelling."""
_GROUPS = frozenset({"generationconfig", "inferenceconfig", "additionalmodelrequestfields", "extrabody", "config"})
"""Members that only hold other parameters."""
_DEFAULTS: tuple[object, ...] = (None, {}, [], "auto", "standard", {"type": "auto"}, {"auto": {}})
_DEFAULT_OF: dict[str, object] = {
    "parallel_tool_calls": True, "disable_parallel_tool_use": False, "service_tier": "default",
    "truncation": "disabled", "verbosity": "medium", "response_format": {"type": "text"}, "format": {"type": "text"},
    "responseMimeType": "text/plain", "functionCallingConfig": {"mode": "AUTO"},
    "modalities": ["text"], "responseModalities": ["TEXT"], "latency": "standard",
}  # fmt: skip
_BREAKS_FROM = {"speed": SYSTEM, "citations": SYSTEM}
_LONGEST_PARAM = 300
_MOST_PARAMS = 64
_WORD = re.compile(r"[A-Za-z_./-]{0,24}")
_ENUMERATED = frozenset(
    """
    auto any none required tool function allowed_tools validated enabled disabled adaptive between_tools on off
    minimal low medium high xhigh max concise detailed summarized omitted all all_turns current_turn
    default standard fast flex priority scale batch optimized standard_only global us eu
    text audio image object json_object json_schema application/json text/plain in_memory 24h explicit implicit
    tokens input_tokens tool_uses thinking_turns compaction reasoning.encrypted_content
    """.split()  # noqa: SIM905
)
"""The values that the APIs enumerate, in lower case. Any other string in a parameter is text."""
_DATED = re.compile(r"(?:clear_tool_uses|clear_thinking|compact)_\d{8}|[a-z0-9-]{1,50}-20\d\d-?\d\d-?\d\d")
"""The versions of context edits, and the names of betas."""
_HIDDEN = re.compile(r"<([0-9a-f]{16}), [\d,]+ bytes>")


def is_harmless(name: str) -> bool:
    """Whether a request member is known to stay out of the cache's key."""
    return _plain(name) in _HARMLESS


def params_of(members: Mapping[str, object], model: str | None, *, keep_text: bool) -> dict[str, str]:
    """The values of a request's decoded members, other than its tools, system prompt and messages, text and all."""
    defaults = _DEFAULT_OF | claude_defaults(model)
    params: dict[str, str] = {}
    for path, stated in _flattened(without_credentials(dict(members))):
        value = _without_defaults(path.rpartition(".")[2], stated, defaults)
        if value is not None and len(params) < _MOST_PARAMS:
            hidden = path == "cache_salt" or not keep_text
            params[path] = spelled(
                hash_text(value, path) if hidden else value, readable=hidden or _may_show(path, value)
            )
    return params


def spelled(value: object, *, readable: bool = True) -> str:
    """A parameter's value as compact JSON, or as its hash and size where it is long or may be private."""
    data = msgspec.json.encode(_in_order(value))
    return data.decode() if readable and len(data) <= _LONGEST_PARAM else _hidden(data)


def with_text_apart(params: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """`Prompt.params` and `Prompt.param_texts`. Parameters outlive the prompt's text, so they may hold none."""
    plain = {path: _without_text(value) for path, value in params.items()}
    return plain, {plain[path]: value for path, value in params.items() if plain[path] != value}


def hidden_keys(params: Mapping[str, str]) -> dict[int, str]:
    """The values that stand for a text, by that text's key."""
    found = (_HIDDEN.fullmatch(value) for value in params.values() if value[0] == "<")
    return {int.from_bytes(bytes.fromhex(each[1]), signed=True): each[0] for each in found if each}


def first_section_keyed(path: str) -> int:
    """The first section of a prompt whose key takes in a parameter."""
    return _BREAKS_FROM.get(path, MESSAGES)


def keyed_params(prompt: Prompt, section: int = MESSAGES) -> tuple[tuple[str, str], ...]:
    """The parameters that are known to be in the key of a section's blocks, sorted by path."""
    keyed = (path for path in prompt.params if path in KEYED and first_section_keyed(path) <= section)
    return tuple((path, prompt.params[path]) for path in sorted(keyed))


def changed_params(old: Prompt, new: Prompt, model: str | None = None) -> list[str]:
    """The paths of the parameters that differ, other than those that choose the cache or stay out of its key.

    `model` supplies the defaults where the URL names the model and the body does not, as on Bedrock and Vertex.
    """
    if old.params == new.params:
        return []
    was, now = (_without_model_defaults(each.params, model) for each in (old, new))
    paths = sorted(was.keys() | now.keys())
    return [path for path in paths if was.get(path) != now.get(path) and path not in _NO_CHANGE]


def _without_model_defaults(params: Mapping[str, str], model: str | None) -> dict[str, str]:
    defaults = claude_defaults(model)
    stated = {"thinking": defaults.get("thinking"), "output_config": {"effort": defaults.get("effort")}}
    return {path: value for path, value in params.items() if value != spelled(stated.get(path.rpartition(".")[2]))}


def _hidden(data: bytes) -> str:
    return f"<{digest_of(data).hex()}, {len(data):,} bytes>"


@lru_cache(maxsize=1024)
def _without_text(value: str) -> str:
    strings = () if value[0] == "<" else strings_in(msgspec.json.decode(value))
    is_plain = all(each.lower() in _ENUMERATED or _DATED.fullmatch(each) or read_hashed(each) for each in strings)
    return value if is_plain else _hidden(value.encode())


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _flattened(members: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for name, value in members.items():
        if isinstance(value, dict) and _plain(name) in _GROUPS:
            yield from ((f"{name}.{key}"[:100], member) for key, member in value.items() if not is_harmless(key))
        elif not is_harmless(name):
            yield name[:100], value


def _without_defaults(name: str, value: object, defaults: Mapping[str, object]) -> object:
    """None where the value is the default. Only its own members are looked at, and never a schema below them."""
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if each is not None and each != defaults.get(key)}
    return None if value in _DEFAULTS or value == defaults.get(name) else value


def _may_show(path: str, value: object) -> bool:
    """One that we do not know may hold a secret, so only its plain words are ever kept."""
    known = path in KEYED or path in ("prompt_cache_key", "context_management")
    return known or all(map(_WORD.fullmatch, strings_in(value)))


def _in_order(value: Any) -> Any:
    """A server parses a parameter's own fields, but the order of a schema's properties reaches the model."""
    if isinstance(value, list):
        return list(map(_in_order, value))
    if not isinstance(value, dict):
        return value
    return {key: value[key] if key == "properties" else _in_order(value[key]) for key in sorted(value)}
