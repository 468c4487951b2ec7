// What the cases share.

import assert from "node:assert/strict";
import { type CallOptions, connect, type Run } from "toolpool";

export const pool = connect();

export function send(run: Run, to: string, fault = "", options: CallOptions = {}) {
  return run.call("mail", "send", { to, fault }, options);
}

export function fails(
  call: Promise<unknown>,
  { name }: { name: string },
  reason: string | RegExp = /./,
  message = /./,
) {
  return assert.rejects(call, { name, reason, message });
}
