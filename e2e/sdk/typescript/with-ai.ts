// Runs the conversations in the AI SDK, and prints what the model was told.

import { generateText, type ModelMessage, stepCountIs } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { connect } from "toolpool";
import { aiTools } from "toolpool/ai";
import { onQuestion, script } from "./script.ts";

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

const pool = connect();
for (const { run, steps, replay } of script) {
  const model = new MockLanguageModelV4({
    async doGenerate({ prompt }) {
      const told = prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
      const step = steps[told.length];
      if (!step) console.log(JSON.stringify(told));
      return {
        content: step
          ? [{ type: "tool-call", toolCallId: step.id, toolName: step.tool, input: step.args }]
          : [{ type: "text", text: "Done." }],
        finishReason: { unified: step ? "tool-calls" : "stop", raw: undefined },
        usage,
        warnings: [],
      };
    },
  });
  const tools = aiTools(await pool.run({ id: run }).tools(), { onQuestion });
  const messages: ModelMessage[] = [{ role: "user", content: "Go." }];
  const result = await generateText({ model, tools, messages, stopWhen: stepCountIs(9) });
  if (replay) {
    messages.push(
      ...result.steps.slice(0, steps.length - 1).flatMap((step) => step.response.messages),
    );
    await generateText({ model, tools, messages, stopWhen: stepCountIs(9) });
  }
}
await pool.close();
