import asyncio

import llm

import cachetop

conversation = cachetop.watch(llm.get_model("claude-sonnet-4.6").conversation())
model = cachetop.watch(llm.get_async_model("claude-sonnet-4.6"))


async def main():
    await model.prompt("Hello").text()  # the call


llm.get_model("claude-sonnet-4.6").prompt("Hello").text()
asyncio.run(main())
conversation.prompt("Hello").text()  # the call
conversation.prompt("Hello", stream=False).text()  # the call
