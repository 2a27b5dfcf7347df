"""The frameworks that name themselves in their requests, which is all that a proxy sees of a program."""

from collections.abc import Mapping

_BY_PRODUCT = {"mastra": "mastra", "ai-sdk": "ai"}
"""By a product in the user agent, the name under which advice knows it. Each comes before those that it is built on."""


def framework_in(headers: Mapping[str, str]) -> str | None:
    """`headers` finds a name given in lower case."""
    user_agent = f" {headers.get('user-agent', '')}"
    return next((name for product, name in _BY_PRODUCT.items() if f" {product}/" in user_agent), None)
