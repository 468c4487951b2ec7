import { ToolService } from "./gen/toolpool/v1/tool_pb.js";
import { cleanup } from "./retry.js";
import type { Wire } from "./wire.js";

// The sessions of older runs that were never closed are left to expire.
const openRuns = 10_000;

/** The private sessions that a pool has yet to release. */
export class Sessions {
  readonly #servers = new Map<string, Set<string>>();

  constructor(readonly wire: Wire) {}

  add(key: string, server: string): void {
    this.#servers.set(key, (this.#servers.get(key) ?? new Set<string>()).add(server));
    if (this.#servers.size > openRuns) {
      const [oldest = ""] = this.#servers.keys();
      this.#servers.delete(oldest);
    }
  }

  /** Releases the sessions with these keys, or else all. */
  async release(keys = [...this.#servers.keys()]): Promise<void> {
    const releases = keys.flatMap((sessionKey) => {
      const servers = [...(this.#servers.get(sessionKey) ?? [])];
      this.#servers.delete(sessionKey);
      return servers.map((server) =>
        cleanup(this.wire).unary(ToolService.method.releaseSession, { server, sessionKey }),
      );
    });
    await Promise.allSettled(releases);
  }
}
