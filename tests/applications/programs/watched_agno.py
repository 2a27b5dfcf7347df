import asyncio
import copy

from agno.agent import Agent
from agno.models.anthropic import Claude
from helpdesk import CLAUDE

import cachetop

agent = cachetop.watch(Agent(model=Claude(id=CLAUDE)))


async def main():
    await agent.arun("Hello")  # the call
    async for _ in agent.arun("Hello", stream=True):  # the call
        pass


Agent(model=Claude(id=CLAUDE)).run("Hello")
asyncio.run(main())
agent.run("Hello")  # the call
list(agent.run("Hello", stream=True))  # the call
Agent(model=copy.deepcopy(agent.model)).run("Hello")  # the call
