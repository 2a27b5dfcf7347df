import asyncio

from crewai import Agent, Crew, Task
from helpdesk import CLAUDE

import cachetop


def new_crew():
    agent = Agent(role="Clerk", goal="Help.", backstory="A clerk.", llm=f"anthropic/{CLAUDE}")
    return Crew(agents=[agent], tasks=[Task(description="Greet {name}.", expected_output="A greeting.", agent=agent)])


crew = cachetop.watch(new_crew())


async def main():
    await crew.akickoff({"name": "Ada"})  # the call


new_crew().kickoff({"name": "Ada"})
asyncio.run(main())
crew.kickoff({"name": "Ada"})  # the call
crew.kickoff_for_each([{"name": "Ada"}])  # the call
