import { randomUUID } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { Call } from "./call.js";
import { answer, type CallbackOptions, notify } from "./callbacks.js";
import { NotStartedError, ToolpoolError } from "./errors.js";
import { CallService } from "./gen/toolpool/v1/call_pb.js";
import {
  type CallToolRequest,
  CallToolRequestSchema,
  type CallToolResponse,
  ContinuationSchema,
  ToolService,
} from "./gen/toolpool/v1/tool_pb.js";
import { stringify } from "./json.js";
import { digest, type SentKeys } from "./keys.js";
import { Result } from "./result.js";
import { Retry } from "./retry.js";
import { type ListOptions, listTools, type Tools } from "./tools.js";
import type { Wire } from "./wire.js";

/** A tool's arguments, in which a bigint stays exact, or their JSON text. */
export type Arguments = object | string;

export interface CallOptions extends CallbackOptions {
  /** Names the call within its run. The default is a random key. */
  key?: string;
}

export interface StartOptions extends Pick<CallOptions, "key" | "signal"> {
  /** Lets the tool ask questions, which `wait` answers. */
  acceptInput?: boolean;
}

// Cancelling a call and releasing a session hold up the caller for no longer than this.
const cleanupMs = 5_000;
// After these failures the tool may still be running, and nobody waits for it.
const gaveUp = ["CANCELLED", "CALLBACK_FAILED"];

/** One conversation or job. It scopes keys, the turn budget and private sessions. */
export class Run {
  readonly id: string;
  readonly #wire: Wire;
  readonly #sent: SentKeys;
  readonly #runsWithSessions: Set<Run>;
  readonly #turnId: string;
  readonly #sessionKey: string;
  readonly #privateServers = new Set<string>();

  /** @internal */
  constructor(
    wire: Wire,
    sent: SentKeys,
    runsWithSessions: Set<Run>,
    id: string,
    isPrivate: boolean,
  ) {
    this.id = id;
    this.#wire = wire;
    this.#sent = sent;
    this.#runsWithSessions = runsWithSessions;
    this.#turnId = digest(id);
    this.#sessionKey = isPrivate ? this.#turnId : "";
  }

  /** Calls a tool, at most once for this run and key. An abort cancels the tool. */
  async call(
    server: string,
    tool: string,
    args: Arguments = {},
    options: CallOptions = {},
  ): Promise<Result> {
    const request = this.#request(server, tool, args, options.key, Boolean(options.onQuestion));
    return this.#send(request, options.signal, async (retry) => {
      for (;;) {
        const response = await this.#attempt(request, retry, options).catch((failed) =>
          retry.pauseOrThrow(failed),
        );
        if (!response) continue;
        if (!response.inputRequired) return new Result(response);
        retry.mayHaveRun = true;
        const { token, requests } = response.inputRequired;
        const responsesJson = await answer(options, requests);
        request.continuation = create(ContinuationSchema, { token, responsesJson });
      }
    });
  }

  /** Starts a call that outlives this process. */
  async start(
    server: string,
    tool: string,
    args: Arguments = {},
    options: StartOptions = {},
  ): Promise<Call> {
    const request = this.#request(server, tool, args, options.key, options.acceptInput);
    const { call } = await this.#send(request, options.signal, (retry) =>
      retry.unary(CallService.method.startCall, { call: request }),
    );
    return new Call(this.#wire, call?.id ?? "");
  }

  /** Lists tools. A server that has not listed its own yet is an error, unless `partial` is set. */
  tools(options: ListOptions = {}): Promise<Tools> {
    return listTools(this.#wire, this, options);
  }

  /** Releases the private sessions. One that cannot be reached is left to expire. */
  async close(): Promise<void> {
    const releases = [...this.#privateServers].map((server) =>
      this.#cleanup().unary(ToolService.method.releaseSession, {
        server,
        sessionKey: this.#sessionKey,
      }),
    );
    this.#privateServers.clear();
    this.#runsWithSessions.delete(this);
    await Promise.allSettled(releases);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #request(server: string, tool: string, args: Arguments, key?: string, acceptInput?: boolean) {
    if (this.#sessionKey) {
      this.#privateServers.add(server);
      this.#runsWithSessions.add(this);
    }
    return create(CallToolRequestSchema, {
      server,
      tool,
      args: {
        case: "argumentsJson",
        value: typeof args === "string" ? args || "{}" : stringify(args),
      },
      idempotencyKey: digest(this.id, key ?? randomUUID()),
      sessionKey: this.#sessionKey,
      turnId: this.#turnId,
      acceptInput,
    });
  }

  /** Binds the request to its store, and cancels the tool if its caller gives up. */
  async #send<T>(
    request: CallToolRequest,
    signal: AbortSignal | undefined,
    send: (retry: Retry) => Promise<T>,
  ): Promise<T> {
    const { server, idempotencyKey } = request;
    const retry = new Retry(this.#wire, { signal });
    retry.repeatsKey = this.#sent.wasSent(server, idempotencyKey);
    // An id kept from another call could be stale, and would make this one "may have run".
    const store = await retry.unary(CallService.method.getStore, {});
    const use = this.#sent.add(server, idempotencyKey, store.id);
    request.storeId = use.storeId;
    retry.startsTool = true;
    retry.repeatsKey = use.calls > 1;
    try {
      return await send(retry);
    } catch (error) {
      if (error instanceof NotStartedError) {
        use.calls--;
      } else if (!(error instanceof ToolpoolError) || gaveUp.includes(error.reason)) {
        // A keyed call outlives its request. If this fails too, the first error matters more.
        const ref = { case: "key", value: { server, idempotencyKey } } as const;
        await this.#cleanup()
          .unary(CallService.method.cancelCall, { ref })
          .catch(() => {});
      }
      throw error;
    }
  }

  async #attempt(
    call: CallToolRequest,
    retry: Retry,
    options: CallOptions,
  ): Promise<CallToolResponse | undefined> {
    const { signal } = options;
    if (!options.onProgress && !options.onLog) {
      return this.#wire.unary(ToolService.method.callTool, call, { signal });
    }
    for await (const message of this.#wire.stream(
      ToolService.method.streamTool,
      { call },
      { signal },
    )) {
      if (message.kind.case === "result") return message.kind.value;
      retry.mayHaveRun = true;
      await notify(options, message);
    }
  }

  #cleanup(): Retry {
    return new Retry(this.#wire, { deadline: Date.now() + cleanupMs });
  }
}
