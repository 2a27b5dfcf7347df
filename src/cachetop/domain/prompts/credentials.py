"""Takes credentials out of requests and responses. Standard library only: the hook imports it.

The members listed here come from the request types of `anthropic`, `openai` and `google-genai`, and from what
gateways such as LiteLLM and Azure take beside them. Bedrock's request types have none. Headers are never recorded.
"""

import re
from functools import cache
from hashlib import sha256
from itertools import groupby
from typing import Any, TypeVar

Value = TypeVar("Value")


def _spellings(names: str) -> dict[str, str]:
    """Each name in snake_case, camelCase, PascalCase and kebab-case, mapped to the first of these."""
    spellings: dict[str, str] = {}
    for name in names.split():
        pascal = name.title().replace("_", "")
        spellings |= dict.fromkeys((name, pascal, name[0] + pascal[1:], name.replace("_", "-")), name)
    return spellings


_SECRETS = _spellings(
    """
    authorization authorization_token fallback_credit_token
    headers extra_headers server_url domain_secrets
    api_key api_key_string api_key_config api_auth auth_config streamable_http_transport continuation_token
    access_token auth_token id_token refresh_token client_secret private_key password credentials
    data_sources x_api_key azure_ad_token vertex_credentials aws_access_key_id aws_secret_access_key aws_session_token
    """
)
# Members that are secret only below a certain key, or in an object of a certain type. The path of an MCP
# server's URL is often its key.
_SECRETS_BELOW = {"mcp_servers": "url", "resumption": "token", "environment": "env", "allowlist": "transform"}
_SECRETS_BY_TYPE = {"mcp_server": "url"}
_HOLDERS = _spellings(" ".join([*_SECRETS_BELOW, *_SECRETS_BY_TYPE]))
_URLS = _spellings("url uri image_url file_url file_uri audio_url endpoint api_base base_url")
# Below these keys is the prompt itself, where a tool may well have a parameter called `headers`.
PROMPT_HOLDERS = _spellings(
    """
    input_schema output_schema schema parameters properties input_examples args arguments json result variables
    parameters_json_schema response_schema response_json_schema
    """
)
_SECRET_IN_URL = re.compile(
    r"(?<=://)[^/?#@]+(?=@)|(?<=[?&])(?:[\w-]*(?:signature|credential|token|secret|key)|sig)=[^&#]+", re.IGNORECASE
)
_HIDDEN = "hidden-"
_LONGEST_URL = 2048
LONGEST_SIGN = _LONGEST_URL + 64
"""The most bytes that `may_hold_credentials` needs to see together."""


def _any_of(names: dict[str, str]) -> str:
    """Grouped by first letter, since every quote in a request is tried against this."""
    groups = groupby(sorted(names), key=lambda name: name[0])
    return "|".join(f"{first}(?:{'|'.join(name[1:] for name in group)})" for first, group in groups)


@cache
def _signs() -> re.Pattern[bytes]:
    """Compiled on first use, which a program that calls no model never reaches."""
    return re.compile(
        rf'"(?=[\w-]{{3,28}}")(?:(?:{_any_of(_SECRETS | _HOLDERS)})"'
        rf'|(?:{_any_of(_URLS)})":\s{{0,8}}(?:\[|"http[^"?@]{{0,{_LONGEST_URL}}}[?@]))'.encode()
    )


def may_hold_credentials(document: bytes, start: int = 0, end: int | None = None) -> bool:
    """A quick look at JSON text. Where this is false, `without_credentials` would change nothing."""
    return _signs().search(document, start, len(document) if end is None else end) is not None


def without_credentials(value: Value) -> Value:
    """Decoded JSON without the members that hold credentials: a whole body, one block, or `{name: parameter}`.

    The password or signature in a file's URL gives way to a hash, so that a change in it still shows. The argument
    is never edited, and is itself returned where there is nothing to take out. Applying this twice changes nothing.
    """
    cleaned: Value = _cleaned(value, "")
    return cleaned


def _cleaned(value: Any, key_above: str) -> Any:
    if isinstance(value, list):
        items = [_cleaned(item, key_above) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if isinstance(value, str):
        return _url_without_secrets(value) if key_above in _URLS else value
    if not isinstance(value, dict):
        return value
    secret_here = (_SECRETS_BELOW.get(_HOLDERS.get(key_above, "")), _SECRETS_BY_TYPE.get(str(value.get("type"))))
    kept = {
        key: member if _is_prompt(key, value) else _cleaned(member, key)
        for key, member in value.items()
        if key not in _SECRETS and key not in secret_here
    }
    return value if len(kept) == len(value) and all(kept[key] is value[key] for key in kept) else kept


def _is_prompt(key: str, holder: dict[str, Any]) -> bool:
    if key == "input":  # A tool call's arguments, where it is not the Responses API's list of items.
        return isinstance(holder[key], dict)
    # Gemini's function result, where it is not an event's copy of the whole response.
    return key in PROMPT_HOLDERS or (key == "response" and "name" in holder)


def _url_without_secrets(url: str) -> str:
    if not url.startswith("http") or not re.search("[?@]", url[: _LONGEST_URL + 4]):
        return url
    hidden = _SECRET_IN_URL.sub(_hash_of_secret, url)
    return url if hidden == url else hidden


def _hash_of_secret(found: re.Match[str]) -> str:
    name, equals, secret = found[0].partition("=") if found.string[found.start() - 1] != "/" else ("", "", found[0])
    if secret.startswith(_HIDDEN):
        return found[0]
    # Four digits show a change, and are too few to confirm a guess at a password.
    return f"{name}{equals}{_HIDDEN}{sha256(secret.encode(errors='replace')).hexdigest()[:4]}"
