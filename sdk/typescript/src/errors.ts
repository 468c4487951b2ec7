import { type CallFailure, Execution, FailureReason } from "./gen/toolpool/v1/failure_pb.js";

interface Details {
  reason: string;
  detail?: CallFailure;
  retryAfterMs?: number;
  cause?: unknown;
}

const advice = {
  NOT_STARTED: "The tool did not run. It is safe to try again.",
  MAY_HAVE_RUN: "Do not try again until you have checked whether the call took effect.",
  ANSWERED: "The server got the call and answered it. Do not repeat it unchanged.",
};

/** After these, no attempt of the call has run the tool, and its key gets the same answer. */
export const unapproved = ["APPROVAL_DENIED", "APPROVAL_EXPIRED"];
const unapprovedAdvice = "The tool did not run. Do not try again unless the user asks you to.";

/** A call without a result. Its subclass says whether the tool ran. */
export abstract class ToolpoolError extends Error {
  abstract readonly execution: keyof typeof advice;
  /** One of toolpool's reasons, or TRANSPORT, CLOSED, CALLBACK_FAILED or NO_CREDENTIALS. */
  readonly reason: string;
  /** What toolpool said, with the call's id and the server's JSON-RPC error. */
  declare readonly detail?: CallFailure;
  /** How long until a call can work, where toolpool knows. */
  readonly retryAfterMs?: number;

  constructor(message: string, { reason, detail, retryAfterMs, cause }: Details) {
    super(message, cause === undefined ? undefined : { cause });
    this.name = new.target.name;
    this.reason = reason;
    this.retryAfterMs = retryAfterMs;
    // It may hold a bigint, on which a logger's JSON.stringify would throw.
    Object.defineProperty(this, "detail", { value: detail });
  }

  /** Tells a model what happened, and whether it may try again. */
  forModel(): string {
    if (unapproved.includes(this.reason)) return `${this.message}\n${unapprovedAdvice}`;
    // A reused key means that a step was replayed with other arguments.
    return `${this.message}\n${advice[this.reason === "KEY_REUSED" ? "MAY_HAVE_RUN" : this.execution]}`;
  }
}

/** The tool did not run. Calling again is safe. */
export class NotStartedError extends ToolpoolError {
  readonly execution = "NOT_STARTED";
}

/** The tool did not run, because its server needs a login or a new credential. */
export class NeedsAuthError extends NotStartedError {
  /** The server to log in to, where that is known. */
  server = "";

  override forModel(): string {
    return `${this.message}\nThe tool did not run. Do not try again until the user has logged in.`;
  }
}

/** @internal */
export function notStarted(message: string, details: Details): NotStartedError {
  return new (details.reason === "NEEDS_AUTH" ? NeedsAuthError : NotStartedError)(message, details);
}

/** The tool may have run, in whole or in part. */
export class MayHaveRunError extends ToolpoolError {
  readonly execution = "MAY_HAVE_RUN";
}

/** The server answered, with a JSON-RPC error or a result that cannot be delivered. */
export class AnsweredError extends ToolpoolError {
  readonly execution = "ANSWERED";
}

export function fromFailure(
  message: string,
  detail: CallFailure,
  retryAfterMs?: number,
): ToolpoolError {
  const details = { reason: FailureReason[detail.reason] ?? "UNSPECIFIED", detail, retryAfterMs };
  switch (detail.execution) {
    case Execution.NOT_STARTED:
      return notStarted(message, details);
    case Execution.ANSWERED:
      return new AnsweredError(message, details);
    default:
      return new MayHaveRunError(message, details);
  }
}
