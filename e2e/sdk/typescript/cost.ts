// usage: cost.ts CLIENT CALLS SERVER_COMMAND... Prints milliseconds for cost_linux_test.go.

import assert from "node:assert/strict";
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport } from "@ai-sdk/mcp/mcp-stdio";
import { getAllMcpTools, MCPServerStdio, RunContext, type Tool } from "@openai/agents";
import type { Tool as AiTool } from "ai";
import { connect } from "toolpool";
import { aiTools } from "toolpool/ai";
import { agentTools } from "toolpool/openai-agents";

const [client, calls, command, ...args] = process.argv.slice(2);
const input = { message: "hello" };

async function measure(call: (id: string) => unknown) {
  for (const phase of ["warm", "timed"]) {
    const latencies = [];
    const before = process.cpuUsage();
    for (let i = 0; i < Number(calls); i++) {
      const start = performance.now();
      const result = await call(phase + i);
      latencies.push(performance.now() - start);
      assert.match(JSON.stringify(result), /Echo: hello/);
    }
    const { user, system } = process.cpuUsage(before);
    if (phase === "timed") console.log(JSON.stringify({ latencies, cpu: (user + system) / 1e3 }));
  }
}

function measureAi(tool: Pick<AiTool, "execute">) {
  return measure((toolCallId) => tool.execute?.(input, { toolCallId, messages: [], context: {} }));
}

function measureAgents(tools: Tool[]) {
  const tool = tools.find(({ name }) => name.endsWith("echo"));
  assert(tool?.type === "function");
  const call = {
    type: "function_call",
    name: tool.name,
    arguments: JSON.stringify(input),
  } as const;
  const context = new RunContext();
  return measure((callId) =>
    tool.invoke(context, call.arguments, { toolCall: { ...call, callId } }),
  );
}

if (client === "ai-direct") {
  const mcp = await createMCPClient({
    transport: new Experimental_StdioMCPTransport({ command, args }),
  });
  await measureAi((await mcp.tools()).echo);
  await mcp.close();
} else if (client === "agents-direct") {
  const server = new MCPServerStdio({ command, args, clientSessionTimeoutSeconds: 60 });
  await server.connect();
  await measureAgents(await getAllMcpTools([server]));
  await server.close();
} else {
  const pool = connect();
  const tools = await pool.run().tools();
  await (client === "ai-toolpool"
    ? measureAi(aiTools(tools).everything__echo)
    : measureAgents(agentTools(tools)));
  await pool.close();
}
