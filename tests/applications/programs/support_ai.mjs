// One conversation through the Vercel AI SDK.
import { anthropic } from "@ai-sdk/anthropic";
import { generateText } from "ai";
import { handbook, options, questions } from "./helpdesk.mjs";

const asked = { model: anthropic("claude-sonnet-4-6"), system: handbook, ...options("generateText") };
const messages = [];
for (const question of questions) {
  messages.push({ role: "user", content: question });
  messages.push({ role: "assistant", content: (await generateText({ ...asked, messages })).text });
}
