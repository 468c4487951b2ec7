import { randomUUID } from "node:crypto";
import { Call } from "./call.js";
import { ToolService, type WatchSessionsResponse } from "./gen/toolpool/v1/tool_pb.js";
import { SentKeys } from "./keys.js";
import { Retry } from "./retry.js";
import { Run } from "./run.js";
import { Sessions } from "./sessions.js";
import { type ConnectOptions, Wire } from "./wire.js";

export interface RunOptions {
  /** The same id is the same run, in any process. The default is a random one. */
  id?: string;
  /** Gives the run sessions of its own, until it is closed. */
  private?: boolean;
}

/** Returns a pool for `HOST:PORT` or `unix:PATH`. It dials when it is first used. */
export function connect(address?: string, options: ConnectOptions = {}): Pool {
  return new Pool(new Wire(address || process.env.TOOLPOOL_ADDR || "127.0.0.1:50051", options));
}

/** A connection to toolpool. One serves a whole program. */
export class Pool {
  readonly #wire: Wire;
  readonly #sent = new SentKeys();
  readonly #sessions: Sessions;

  /** @internal */
  constructor(wire: Wire) {
    this.#wire = wire;
    this.#sessions = new Sessions(wire);
  }

  run(options: RunOptions = {}): Run {
    if (typeof options !== "object") throw new TypeError("a run's id is given as { id }");
    const { id = randomUUID(), private: isPrivate = false } = options;
    return new Run(this.#wire, this.#sent, this.#sessions, id, isPrivate);
  }

  /** Returns the call with this id, which any process may have started. */
  attach(id: string): Call {
    return new Call(this.#wire, id);
  }

  /** Yields a snapshot and then every event. Once it has begun, it outlasts any outage. */
  async *watch({
    servers,
    signal,
  }: {
    servers?: string[];
    signal?: AbortSignal;
  } = {}): AsyncGenerator<WatchSessionsResponse, void> {
    const request = { servers, resumeToken: "" };
    let retry = new Retry(this.#wire, { signal });
    while (!signal?.aborted) {
      try {
        for await (const message of this.#wire.stream(ToolService.method.watchSessions, request, {
          signal,
        })) {
          request.resumeToken = message.resumeToken;
          retry = new Retry(this.#wire, { signal, budgetMs: Infinity });
          if (message.kind.case !== "heartbeat") yield message;
        }
      } catch (failed) {
        if (!signal?.aborted) await retry.pauseOrThrow(failed);
      }
    }
  }

  /** Ends the runs that are still open, and the connection. */
  async close(): Promise<void> {
    await this.#sessions.release();
    this.#wire.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
