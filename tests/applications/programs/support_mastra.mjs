// A support service with no breakpoint, and Mastra's usual window of ten messages.
import { Agent } from "@mastra/core/agent";
import { InMemoryStore } from "@mastra/core/storage";
import { Memory } from "@mastra/memory";
import { handbook, options, questions } from "./helpdesk.mjs";

const agent = new Agent({
  id: "support",
  name: "Support",
  model: "anthropic/claude-sonnet-4-6",
  instructions: { role: "system", content: handbook, ...options("instructions") },
  memory: new Memory({ storage: new InMemoryStore(), options: options("Memory") }),
});
for (const question of questions) {
  await agent.generate(question, { memory: { thread: "ada", resource: "ada" }, ...options("generate") });
}
