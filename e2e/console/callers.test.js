import assert from "node:assert/strict";
import { test } from "node:test";
import { button, field, region, rows, shows, signIn, world } from "./rig/world.js";

const callers = {
  agent: { token: "token-of-the-agent", tools: ["bank/*"] },
  finance: { token: "token-of-finance", tools: ["bank/*"], approves: true },
  root: { token: "token-of-the-admin", admin: true },
};

/** @param {import("./rig/fleet.js").Fleet} fleet */
const config = (fleet) => ({
  callers,
  mcp_servers: {
    bank: {
      ...fleet.add("bank", { tools: [{ name: "pay" }] }),
      tools: { require_approval: ["pay"] },
    },
    secret: fleet.add("secret", { tools: [{ name: "peek" }] }),
  },
});

test("a caller signs in, sees only its own, and is sent back when its token ends", async (t) => {
  const { page, open, toolpool, context, fleet } = await world(t, config);
  /** @type {string[]} */
  const addresses = [];
  page.on("request", (request) => addresses.push(request.url(), page.url()));
  await open("servers?q=ban");
  await signIn(page, "a guess");
  await shows(page.getByRole("alert"), "belongs to no caller");
  await signIn(page, "naïve");
  await shows(page.getByRole("alert"), "printable ASCII");

  await signIn(page, callers.agent.token);
  await shows(page.locator("main"), "the one server", "bank");
  assert.equal(await field(page, "Filter servers").inputValue(), "ban");
  assert.equal(await button(page, "Reload config").count(), 0);
  await page.reload();
  await shows(page.locator(".who"), "agent");
  assert.deepEqual(await context.storageState(), { cookies: [], origins: [] });
  assert.deepEqual(
    addresses.filter((address) => address.includes("token-of")),
    [],
  );
  await open("servers/secret");
  await shows(page.getByRole("alert"), "has no access");

  await toolpool.configure({ ...config(fleet), callers: { root: callers.root } });
  await toolpool.rpc("AdminService/ReloadConfig", {}, callers.root.token);
  await signIn(page, callers.root.token);
  await shows(page.locator("h1"), "secret");
  await button(page, "Reconnect").waitFor();
  await button(page, "Sign out").click();
  await field(page, "Token").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("an approver reads the exact arguments, and approves one call and denies another", async (t) => {
  const { page, open, toolpool, fleet } = await world(t, config);
  await open("approvals");
  await signIn(page, callers.finance.token);
  await shows(page.locator("main"), "No call awaits approval");
  const exact = '{"to":"Ada","cents":12345678901234567891}';
  /** @param {string} argumentsJson */
  const start = async (argumentsJson) =>
    (
      await toolpool.rpc(
        "CallService/StartCall",
        { call: { server: "bank", tool: "pay", argumentsJson } },
        callers.agent.token,
      )
    ).call?.id;
  await start(exact);
  const doubtful = await start('{"to":"Ada\u202e\u200b\u{e0041}evE","cents":1}');
  const [first, second] = [page.locator("article").first(), page.locator("article").last()];
  await shows(second, "Ada‹U+202E›‹U+200B›‹U+E0041›evE", "characters that are invisible");
  await shows(first, "bank / pay", "agent", '"cents": 12345678901234567891', /Expires in \d+ min/);
  await shows(page.getByRole("navigation", { name: "Views" }), "Approvals2");

  await field(second, "Note").fill("Who is Eve?");
  await button(first, "Approve").click();
  await shows(first.locator("header"), "Approved");
  await shows(page.getByRole("navigation", { name: "Views" }), "Approvals1");
  assert.equal(await page.locator("article").count(), 2, "a decided call keeps its place");
  await button(second, "Deny").click();
  await shows(second.locator("header"), "Denied");

  await button(page, "Sign out").click();
  await signIn(page, callers.agent.token);
  await open(`calls/${doubtful}`);
  await shows(
    region(page, "Call"),
    "Did not run",
    "APPROVAL_DENIED",
    "Denied by finance",
    "Who is Eve?",
  );
  await open("calls?caller=agent");
  await shows(page.locator("tr"), "Answered");
  await rows(page, 2);
  assert.deepEqual(
    fleet.calls.map(({ body }) => body.includes(exact)),
    [true],
  );
});

test("nobody decides their own call, and it goes on when another approves it on its page", async (t) => {
  const { page, open, context } = await world(t, config);
  await open("tools/bank/pay");
  await signIn(page, callers.agent.token);
  await button(page, "Call").click();
  await shows(region(page, "Call"), "Awaiting approval", "Somebody else has to decide");
  assert.equal(await button(page, "Approve").count(), 0);

  const approver = await context.newPage();
  await open(`calls/${/call=(\w+)/.exec(page.url())?.[1]}`, approver);
  await signIn(approver, callers.finance.token);
  await button(approver, "Approve").waitFor();
  const watching = approver.waitForResponse(/WatchCall/);
  await approver.goto(page.url().replace("/pay?", "/balance?"));
  await watching;
  await shows(approver.locator("main"), "No such tool");
  await region(approver, "Call").waitFor({ state: "detached" });
  await approver.goBack();
  await button(approver, "Approve").click();
  await shows(region(approver, "Call"), "Approved by finance");
  await shows(region(page, "Call"), "Answered", "Approved by finance");
});
