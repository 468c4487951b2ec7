// What an agent needs from toolpool. docs/clients.md explains it.

import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { credentials, Metadata, type ServiceError, status } from "@grpc/grpc-js";
import * as pb from "./gen/toolpool/v1/tool.js";

type Client = pb.ToolServiceClient;

// gRPC also reports UNAVAILABLE when it loses toolpool in the middle of a call,
// so this policy is safe only for calls that carry an idempotency key.
const serviceConfig = {
  methodConfig: [
    {
      name: [{ service: "toolpool.v1.ToolService" }],
      retryPolicy: {
        maxAttempts: 5,
        initialBackoff: "0.5s",
        maxBackoff: "5s",
        backoffMultiplier: 2,
        retryableStatusCodes: ["UNAVAILABLE"],
      },
    },
  ],
};

export function connect(address: string): Client {
  return new pb.ToolServiceClient(address, credentials.createInsecure(), {
    "grpc.service_config": JSON.stringify(serviceConfig),
    "grpc.keepalive_time_ms": 30_000, // notices a connection that died silently
    "grpc.max_reconnect_backoff_ms": 5_000,
  });
}

function unary<T>(send: (done: (error: ServiceError | null, reply: T) => void) => void) {
  return new Promise<T>((resolve, reject) =>
    send((error, reply) => (error ? reject(error) : resolve(reply))),
  );
}

/** Returns every tool, under a name that LLM APIs accept. */
export async function listTools(client: Client): Promise<Map<string, pb.Tool>> {
  const tools = new Map<string, pb.Tool>();
  const request = pb.ListToolsRequest.create();
  do {
    const page = await unary<pb.ListToolsResponse>((done) => client.listTools(request, done));
    for (const tool of page.tools) {
      const full = `${tool.server}__${tool.name}`;
      let name = full.replace(/[^A-Za-z0-9_-]/gu, "_").slice(0, 64);
      if (name !== full || tools.has(name)) {
        const hash = createHash("sha256").update(full).digest("hex");
        name = `${name.slice(0, 55)}_${hash.slice(0, 8)}`;
      }
      tools.set(name, tool);
    }
    request.pageToken = page.nextPageToken;
  } while (request.pageToken);
  return tools;
}

/** Describes a tool as Anthropic's Messages API wants it. */
export function definition(name: string, tool: pb.Tool) {
  const schema: unknown = JSON.parse(tool.inputSchemaJson || '{"type": "object"}');
  return { name, description: tool.description, input_schema: schema };
}

export function call(client: Client, request: pb.CallToolRequest): Promise<pb.CallToolResponse> {
  return unary((done) => client.callTool(request, done));
}

export async function callWithProgress(
  client: Client,
  request: pb.CallToolRequest,
  onProgress: (progress: pb.Progress) => void,
): Promise<pb.CallToolResponse> {
  const stream: AsyncIterable<pb.StreamToolResponse> = client.streamTool({ call: request });
  for await (const message of stream) {
    if (message.progress) onProgress(message.progress);
    if (message.result) return message.result;
  }
  throw new Error("the stream ended without a result");
}

export function isFailure(error: unknown): error is ServiceError {
  return error instanceof Error && "metadata" in error;
}

/** Says whether a failed call ran: NOT_STARTED, MAY_HAVE_RUN or ANSWERED. */
export function execution(error: ServiceError): string {
  return String(error.metadata.get("toolpool-execution")[0] ?? "MAY_HAVE_RUN");
}

/** Yields a snapshot and then every event, once each, across disconnects. */
export async function* watch(client: Client): AsyncGenerator<pb.WatchSessionsResponse> {
  const request = pb.WatchSessionsRequest.create();
  for (;;) {
    const stream = client.watchSessions(request, new Metadata({ waitForReady: true }));
    try {
      for await (const message of stream as AsyncIterable<pb.WatchSessionsResponse>) {
        yield message;
        request.resumeToken = message.resumeToken;
      }
    } catch (error) {
      if (!isFailure(error) || error.code !== status.UNAVAILABLE) throw error;
    } finally {
      stream.cancel();
    }
    await sleep(1000);
  }
}
