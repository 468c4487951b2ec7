export type { Call } from "./call.js";
export type { CallbackOptions, Log, Progress, Question } from "./callbacks.js";
export type { ConnectOptions } from "./channel.js";
export {
  AnsweredError,
  MayHaveRunError,
  NeedsAuthError,
  NotStartedError,
  ToolpoolError,
} from "./errors.js";
export { CallState } from "./gen/toolpool/v1/call_pb.js";
export { connect, type Pool, type RunOptions } from "./pool.js";
export type { Part, Result } from "./result.js";
export type { Arguments, CallOptions, Run, StartOptions } from "./run.js";
export type { ListOptions, Reply, Tool, Tools } from "./tools.js";
export type { UserOptions } from "./wire.js";
