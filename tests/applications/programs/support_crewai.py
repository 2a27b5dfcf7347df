"""A crew whose agent has the customer's name in its goal, and looks up orders with a tool."""

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from helpdesk import CLAUDE, HANDBOOK, QUESTIONS, history_of, options


@tool
def look_up(order: int) -> str:
    """Says where an order has been."""
    return history_of(order)


model = LLM(f"anthropic/{CLAUDE}", **options("LLM"))
settings = {"role": "Clerk", "goal": "Help {customer}.", "backstory": HANDBOOK} | options("Agent")
agent = Agent(llm=model, tools=[look_up], **settings)
crew = Crew(agents=[agent], tasks=[Task(description="{question}", expected_output="An answer.", agent=agent)])
for customer, question in zip(("Ada", "Grace", "Edsger", "Barbara"), QUESTIONS, strict=False):
    crew.kickoff({"customer": customer, "question": question})
