"""A support chat that asks for no caching, and whose tools come in a new order on each turn."""

import random

import anthropic
from prompts import POLICY

TOOLS = [
    {"name": name, "description": f"Use this to {name.replace('_', ' ')}.", "input_schema": {"type": "object"}}
    for name in ("track_a_parcel", "book_a_return", "issue_a_refund", "find_a_desk", "ask_a_colleague")
]
client = anthropic.Anthropic()
history = []

for order in range(1, 13):
    history.append({"role": "user", "content": f"Where do I return order {order}?"})
    answer = client.messages.create(
        model="claude-sonnet-4-6",
        max_tokens=100,
        tools=random.Random(order).sample(TOOLS, len(TOOLS)),  # As when several servers race to register theirs.
        tool_choice={"type": "none"},
        system=POLICY,
        messages=history,
    )
    history.append({"role": "assistant", "content": answer.content[0].text})
    print(answer.content[0].text)
