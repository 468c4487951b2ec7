import assert from "node:assert/strict";
import { test } from "node:test";
import { button, region, shows, world } from "./rig/world.js";

test("the connect view has addresses that work", async (t) => {
  const { page, open, toolpool } = await world(t, () => ({}), { demo: true });
  await open("connect");
  const client = region(page, "From an MCP client");
  const { url, headers } = JSON.parse(await client.locator("pre").innerText()).mcpServers.toolpool;
  assert.deepEqual([url, headers], [`${toolpool.url}/mcp`, undefined]);
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" });
  assert.match(
    await (
      await fetch(url, { method: "POST", headers: { "Content-Type": "application/json" }, body })
    ).text(),
    /echo/,
  );

  const address = / addr=(\S+)|"addr":"([^"]+)/.exec(toolpool.log)?.slice(1).join("");
  await button(client, "By command").click();
  await shows(client, `"${address}"`);
  const code = region(page, "From code");
  await shows(code, `toolpool.connect("${address}")`, 'run.call("demo", "echo"');
  await button(code, "TypeScript").click();
  await shows(code, `const pool = connect("${address}");`);
});
