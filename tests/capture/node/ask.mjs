import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic({ maxRetries: 0 });
const request = JSON.parse(process.argv[2]);
const plain = await client.messages.create(request);
const streamed = await client.messages.stream(request).finalMessage();
console.log(plain.id, streamed.id);
