from helpdesk import CLAUDE
from smolagents import CodeAgent, LiteLLMModel

import cachetop

HELLO = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
agent = cachetop.watch(CodeAgent([], LiteLLMModel(f"anthropic/{CLAUDE}"), verbosity_level=0))

LiteLLMModel(f"anthropic/{CLAUDE}").generate(HELLO)
agent.model.generate(HELLO)  # the call
list(agent.model.generate_stream(HELLO))  # the call
agent.run("Hello")  # the call
