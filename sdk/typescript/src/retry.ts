// The one retry rule. Every request that goes through it is keyed, or starts no tool.

import { setTimeout as sleep } from "node:timers/promises";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { MayHaveRunError, NotStartedError, type ToolpoolError } from "./errors.js";
import { type Method, RpcFailed, type RpcOptions, type Wire } from "./wire.js";

// These pass by themselves. For a server that is down, toolpool has already waited.
const passing = ["SHUTTING_DOWN", "STORE_UNAVAILABLE", "OVERLOADED", "RATE_LIMITED"];
const firstPauseMs = 50;
const longestPauseMs = 1_000;

/** The attempts of one call, and what they prove about the tool. */
export class Retry {
  mayHaveRun: boolean;
  /** The requests from now on can start the tool. */
  startsTool = false;
  /** An earlier call with the same key may have run. */
  repeatsKey = false;
  #pausedMs = 0;

  constructor(
    readonly wire: Wire,
    readonly options: RpcOptions & { mayHaveRun?: boolean; budgetMs?: number },
  ) {
    this.mayHaveRun = options.mayHaveRun ?? false;
  }

  /** Gives the next outage the whole budget. */
  connected(): void {
    this.#pausedMs = 0;
  }

  async unary<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
  ): Promise<MessageShape<O>> {
    for (;;) {
      try {
        return await this.wire.unary<I, O>(method, request, this.options);
      } catch (failed) {
        await this.pauseOrThrow(failed);
      }
    }
  }

  /** Returns when the next attempt is due, or throws the failure of the whole call. */
  async pauseOrThrow(failed: unknown): Promise<void> {
    if (!(failed instanceof RpcFailed)) throw failed;
    const { error, lost } = failed;
    const { signal, deadline = Infinity, budgetMs = this.wire.retryForMs } = this.options;
    if (this.startsTool && error.execution !== "NOT_STARTED") this.mayHaveRun = true;
    const backoff = Math.min(firstPauseMs + this.#pausedMs, longestPauseMs);
    const pause = Math.max(backoff * (0.8 + 0.4 * Math.random()), error.retryAfterMs ?? 0);
    const left = Math.min(budgetMs - this.#pausedMs, deadline - Date.now());
    if (!(lost || (passing.includes(error.reason) && !error.detail?.replayed)) || pause > left) {
      throw this.#verdict(error);
    }
    this.#pausedMs += pause;
    await sleep(pause, undefined, { signal }).catch(() => {}); // The next attempt reports an abort.
  }

  /** Makes the last attempt's failure speak for all of them. */
  #verdict(error: ToolpoolError): ToolpoolError {
    // A key that is refused as reused was that of a different call.
    const ranEarlier = this.repeatsKey && error.reason !== "KEY_REUSED";
    if (!this.mayHaveRun && !ranEarlier) return new NotStartedError(error.message, error);
    if (error.execution !== "NOT_STARTED") return error;
    return new MayHaveRunError(`${error.message} The tool may have run earlier.`, error);
  }
}
