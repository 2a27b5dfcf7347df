"""One conversation through LiteLLM's SDK."""

import litellm
from helpdesk import CLAUDE, HANDBOOK, QUESTIONS, options

messages = [{"role": "system", "content": HANDBOOK}]
for question in QUESTIONS:
    messages.append({"role": "user", "content": question})
    reply = litellm.completion(f"anthropic/{CLAUDE}", messages, **options("completion"))
    messages.append({"role": "assistant", "content": reply.choices[0].message.content})
