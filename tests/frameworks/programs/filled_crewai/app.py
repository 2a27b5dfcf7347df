from crewai import LLM, Agent, Crew, Task

RULES = " ".join(f"Rule {number}: answer questions about order {number} politely." for number in range(500))
for ticket in ("48213", "59324", "60435"):
    clerk = Agent(
        role="Clerk",
        goal="Settle ticket {ticket} without a refund",  # the cause
        backstory=RULES,
        llm=LLM(model="anthropic/claude-sonnet-4-6"),
    )
    task = Task(description="Where is my order?", expected_output="One sentence.", agent=clerk)
    Crew(agents=[clerk], tasks=[task]).kickoff(inputs={"ticket": ticket})
