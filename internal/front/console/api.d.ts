// The API in its JSON form, as the global namespace `pb`. It all derives from the protos.

import type * as admin from "proto/admin_pb.js";
import type * as call from "proto/call_pb.js";
import type * as content from "proto/content_pb.js";
import type * as event from "proto/event_pb.js";
import type * as server from "proto/server_pb.js";
import type * as tool from "proto/tool_pb.js";
import type { MessageJsonType } from "../../../sdk/typescript/node_modules/@bufbuild/protobuf/dist/esm/index.js";

type Methods<Name extends string, Service extends { method: object }> = {
  [M in keyof Service["method"] & string as `${Name}/${Capitalize<M>}`]: Service["method"][M];
};

type All = Methods<"ToolService", typeof tool.ToolService> &
  Methods<"CallService", typeof call.CallService> &
  Methods<"AdminService", typeof admin.AdminService>;

declare global {
  namespace pb {
    type Method = keyof All;
    type Request<M extends Method> = MessageJsonType<All[M]["input"]>;
    type Response<M extends Method> = MessageJsonType<All[M]["output"]>;

    type Attempt = call.AttemptJson;
    type Call = call.CallJson;
    type CallState = call.CallStateJson;
    type Content = content.ContentJson;
    type Counts = call.CallCountsJson;
    type Endpoint = server.EndpointJson;
    type Event = event.ServerEventJson;
    type Log = tool.LogMessageJson;
    type Question = tool.InputRequestJson;
    type Result = tool.CallToolResponseJson;
    type Server = server.ServerJson;
    type Service = tool.GetServiceResponseJson;
    type Stats = call.GetCallStatsResponseJson;
    type Tool = tool.ToolJson;
  }
}
