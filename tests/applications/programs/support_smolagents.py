"""An agent that writes code to look up orders, and remembers its earlier tasks."""

from helpdesk import CLAUDE, HANDBOOK, QUESTIONS, history_of, options
from smolagents import CodeAgent, LiteLLMModel, tool


@tool
def look_up(order: int) -> str:
    """Says where an order has been.

    Args:
        order: Its number.
    """
    return history_of(order)


model = LiteLLMModel(f"anthropic/{CLAUDE}", **options("LiteLLMModel"))
agent = CodeAgent([look_up], model, instructions=HANDBOOK, verbosity_level=0)
for question in QUESTIONS[:4]:
    agent.run(question, reset=False)
