import { randomUUID } from "node:crypto";
import * as toolpool from "./client.js";
import { ServerEvent } from "./gen/toolpool/v1/event.js";
import { CallToolRequest } from "./gen/toolpool/v1/tool.js";

const usage = "usage: main.js tools | watch | call SERVER TOOL JSON | stream SERVER TOOL JSON";
const client = toolpool.connect(process.env.TOOLPOOL_ADDR ?? "127.0.0.1:50051");

function show(fields: unknown): void {
  console.log(JSON.stringify(fields));
}

async function runTool([server, tool, argumentsJson]: string[], stream: boolean): Promise<void> {
  // One key for each thing that the model asks for, kept for every repeat of it.
  const idempotencyKey = randomUUID();
  const request = CallToolRequest.create({ server, tool, argumentsJson, idempotencyKey });
  try {
    const result = stream
      ? await toolpool.callWithProgress(client, request, ({ progress, total }) =>
          show({ progress, total }),
        )
      : await toolpool.call(client, request);
    const text = result.content.flatMap((block) => block.text ?? []).join("\n");
    show({ outcome: result.isError ? "TOOL_ERROR" : "OK", text, replayed: result.info?.replayed });
  } catch (error) {
    if (!toolpool.isFailure(error)) throw error;
    show({ outcome: toolpool.execution(error), text: error.details });
  }
}

async function showEvents(): Promise<void> {
  for await (const { snapshot, event } of toolpool.watch(client)) {
    if (snapshot) {
      const servers = snapshot.servers.map((server) => server.name);
      show({ snapshot: servers, history_lost: snapshot.historyLost });
    } else if (event) {
      show(ServerEvent.toJSON(event));
    }
  }
}

const [command, ...args] = process.argv.slice(2);
if (command === "tools") {
  for (const [name, tool] of await toolpool.listTools(client))
    show(toolpool.definition(name, tool));
} else if ((command === "call" || command === "stream") && args.length === 3) {
  await runTool(args, command === "stream");
} else if (command === "watch") {
  await showEvents();
} else {
  console.error(usage);
  process.exitCode = 1;
}
client.close();
