from agno.agent import Agent
from agno.models.anthropic import Claude

RULES = " ".join(f"Rule {number}: answer questions about order {number} politely." for number in range(500))
shop = "Parcels"
agent = Agent(
    model=Claude(id="claude-sonnet-4-6", cache_system_prompt=True),
    description=RULES,
    instructions=[f"Answer for the shop {shop}", f"Sign every answer as {shop}."],
    add_datetime_to_context=True,  # the cause
    telemetry=False,
)
for order in range(3):
    agent.run(f"Where is order {order}?")
