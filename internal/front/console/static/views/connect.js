// This service's addresses, as an MCP client's configuration and as code.

import { curl, grpcAddress, grpcurl, httpURL } from "../lib/commands.js";
import { h } from "../lib/dom.js";
import { pretty } from "../lib/json.js";
import { session } from "../lib/service.js";
import { facts, heading, panel } from "../parts/basics.js";
import { snippets } from "../parts/code.js";

/** @param {pb.Service} service */
function clientFiles(service) {
  const { hasCallers, tls } = service;
  const file = (/** @type {object} */ toolpool) =>
    pretty(JSON.stringify({ mcpServers: { toolpool } }));
  return {
    "By URL": file({
      type: "http",
      url: `${httpURL(service)}/mcp`,
      headers: hasCallers ? { Authorization: "Bearer TOKEN" } : undefined,
    }),
    "By command": file({
      command: "toolpool",
      args: ["mcp", "--addr", grpcAddress(service), ...(tls ? ["--tls"] : [])],
      env: hasCallers ? { TOOLPOOL_TOKEN: "TOKEN" } : undefined,
    }),
  };
}

/** @param {pb.Service} service @param {boolean} hasDemo */
function programs(service, hasDemo) {
  const [server, tool, args] = hasDemo
    ? ["demo", "echo", '{"text": "hello"}']
    : ["SERVER", "TOOL", "{}"];
  const address = JSON.stringify(grpcAddress(service));
  const call = `run.call("${server}", "${tool}", ${args})`;
  const request = { server, tool, argumentsJson: args };
  return {
    Python: `import toolpool

with toolpool.connect(${address}${service.tls ? ", tls=True" : ""}) as pool, pool.run() as run:
    print(${call}.text)`,
    TypeScript: `import { connect } from "toolpool";

const pool = connect(${address}${service.tls ? ", { tls: true }" : ""});
const run = pool.run();
console.log((await ${call}).text);
await pool.close();`,
    curl: curl(service, request),
    grpcurl: grpcurl(service, request),
  };
}

/** @type {import("../lib/router.js").View} */
export function connectView() {
  const [clientTab, programTab] = [{}, {}];
  return () => {
    const { service, servers } = session();
    const client = snippets(clientFiles(service), clientTab);
    const program = snippets(
      programs(service, servers.data?.some(({ name }) => name === "demo") ?? false),
      programTab,
    );
    return [
      heading({ title: "Connect", below: "Each address has the same tools, limits and history." }),
      facts([
        ["MCP", h("code.id", `${httpURL(service)}/mcp`)],
        ["gRPC", h("code.id", grpcAddress(service))],
        ["HTTP and JSON", h("code.id", httpURL(service))],
        ["TLS", service.tls ? "On" : "Off"],
        ["Credentials", service.hasCallers ? "A caller's token" : "None needed"],
      ]),
      panel(
        "From an MCP client",
        client.tabs,
        client.body,
        h(
          "p.none",
          "Add this to the client's mcp.json. For one server under its own tool names, use /mcp/SERVER.",
          service.hasCallers && " Replace TOKEN with a caller's token.",
        ),
      ),
      panel(
        "From code",
        program.tabs,
        program.body,
        h(
          "p.none",
          "The SDKs give each call an idempotency key, so that their retries never run a tool twice.",
          service.hasCallers && " All four read the token from $TOOLPOOL_TOKEN.",
        ),
      ),
    ];
  };
}
