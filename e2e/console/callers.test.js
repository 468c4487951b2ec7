import assert from "node:assert/strict";
import { test } from "node:test";
import { bank, callers } from "./rig/bank.js";
import { issuer } from "./rig/issuer.js";
import { button, field, gate, region, rows, shows, signIn, world } from "./rig/world.js";

test("a caller signs in, sees only its own, and is sent back when its token ends", async (t) => {
  const { page, open, toolpool, context, fleet } = await world(t, bank);
  /** @type {string[]} */
  const addresses = [];
  page.on("request", (request) => addresses.push(request.url(), page.url()));
  await open("servers?q=ban");
  await signIn(page, "a guess");
  await shows(page.getByRole("alert"), "belongs to no caller");
  await signIn(page, "naïve");
  await shows(page.getByRole("alert"), "printable ASCII");

  await signIn(page, callers.agent.token);
  await shows(page.locator("main"), "No server needs attention", "bank");
  assert.equal(await field(page, "Filter servers").inputValue(), "ban");
  await field(page, "Filter servers").fill("secret");
  await shows(page.locator("main"), "No server matches");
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

  await toolpool.configure({ ...bank(fleet), callers: { root: callers.root } });
  await toolpool.rpc("AdminService/ReloadConfig", {}, callers.root.token);
  await signIn(page, callers.root.token);
  await shows(page.locator("h1"), "secret");
  await button(page, "Reconnect").waitFor();
  await button(page, "Sign out").click();
  await field(page, "Token").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("users sign in with their JWTs and see only their own calls, and an admin filters by user", async (t) => {
  const { caller, tokenOf } = issuer();
  const { page, open, toolpool } = await world(t, (fleet) => ({
    ...bank(fleet),
    callers: { root: callers.root, staff: caller(fleet) },
  }));
  for (const user of ["ada", "bob"])
    await toolpool.rpc("ToolService/CallTool", { server: "secret", tool: "peek" }, tokenOf(user));
  await open("calls");
  await signIn(page, tokenOf("ada", -3600));
  await shows(page.getByRole("alert"), "expired");
  await signIn(page, tokenOf("ada"));
  await shows(page.locator(".sidebar .who"), "ada", "staff");
  assert.match((await rows(page, 1)).join(), /staff for ada/);

  await button(page, "Sign out").click();
  await signIn(page, callers.root.token);
  await rows(page, 2);
  await field(page, "User").fill("bob");
  await page.keyboard.press("Enter");
  assert.match((await rows(page, 1)).join(), /staff for bob/);
});

test("signing out leaves the next caller no notice, and no call to send", async (t) => {
  const { page, open, toolpool, fleet } = await world(t, bank);
  await open("servers");
  await signIn(page, callers.root.token);
  await toolpool.configure({ ...bank(fleet), mcp_servers: 7 });
  await button(page, "Reload config").click();
  await shows(page.locator(".notice"), "Nothing was changed");

  const [asked, changed] = [gate(), gate()];
  await page.route("**/GetStore", (route) => {
    asked.open();
    return changed.opened.then(() => route.continue());
  });
  await open("tools/bank/pay");
  await button(page, "Call").click();
  await asked.opened;
  await button(page, "Sign out").click();
  await field(page, "Token").waitFor();
  const title = await page.title();
  await signIn(page, callers.agent.token);
  await shows(page.locator(".who"), "agent");
  changed.open();
  await button(page, "Call").click();
  await shows(region(page, "Call"), "Awaiting approval");
  const { calls } = await toolpool.rpc("CallService/ListCalls", {}, callers.root.token);
  assert.deepEqual(
    { title, notices: await page.locator(".notice").count(), calls: calls?.length },
    { title: "toolpool", notices: 0, calls: 1 },
  );
});
