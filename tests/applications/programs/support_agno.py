"""A support service with a clock in its system prompt, no breakpoint, and agno's usual window of three runs."""

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.anthropic import Claude
from helpdesk import CLAUDE, HANDBOOK, QUESTIONS, options

settings = {"add_datetime_to_context": True, "add_history_to_context": True} | options("Agent")
agent = Agent(model=Claude(id=CLAUDE, **options("Claude")), instructions=HANDBOOK, db=InMemoryDb(), **settings)
for question in QUESTIONS:
    agent.run(question, session_id="ada")
