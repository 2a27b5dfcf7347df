"""Answers a few questions from a 40k-token policy."""

import anthropic
from prompts import system_prompt, user_message

client = anthropic.Anthropic()

for order in range(1, 11):
    answer = client.messages.create(
        model="claude-sonnet-4-6",
        max_tokens=100,
        system=[{"type": "text", "text": system_prompt(), "cache_control": {"type": "ephemeral"}}],
        messages=[{"role": "user", "content": user_message(f"Where do I return order {order}?")}],
    )
    print(answer.content[0].text)
