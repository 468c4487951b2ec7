// An agent with all of toolpool's tools. It needs OPENAI_API_KEY, and a task as its argument.

import { Agent, Runner } from "@openai/agents";
import { connect } from "toolpool";
import { agentTools } from "toolpool/openai-agents";

const pool = connect();
const run = pool.run();
const agent = new Agent({ name: "Assistant", tools: agentTools(await run.tools()) });
const result = await new Runner({ tracingDisabled: true }).run(
  agent,
  process.argv.slice(2).join(" "),
);
console.log(result.finalOutput);
await pool.close();
