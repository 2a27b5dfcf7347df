"""A support bot's prompts, with the commonest caching mistake in them."""

from datetime import datetime

POLICY = "\n".join(
    f"Rule {n}: returns of class {n % 17} go to desk {n % 29} within {n % 11 + 3} days." for n in range(2700)
)


def system_prompt() -> str:
    return f"Current time: {datetime.now().isoformat()}\n{POLICY}"


def user_message(question: str) -> str:
    return question
