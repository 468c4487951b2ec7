import assert from "node:assert/strict";
import { test } from "node:test";
import { button, shows, world } from "./rig/world.js";

/**
 * Adds an authorization server that agrees to everything, and a server that needs its login.
 * @param {import("./rig/fleet.js").Fleet} fleet
 */
function guardedServer(fleet) {
  /** @type {import("./rig/fleet.js").Server} */
  const mail = { tools: [], token: "access-token-for-mail" };
  const issuer = fleet.url;
  /** @type {Record<string, object>} */
  const answers = {
    "/.well-known/oauth-protected-resource/mail": {
      resource: `${issuer}/mail`,
      authorization_servers: [issuer],
    },
    "/.well-known/oauth-authorization-server": {
      issuer,
      authorization_endpoint: `${issuer}/authorize`,
      token_endpoint: `${issuer}/token`,
      response_types_supported: ["code"],
      code_challenge_methods_supported: ["S256"],
    },
    "/token": { access_token: mail.token, token_type: "Bearer" },
  };
  fleet.fallback = (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? "", issuer);
    const back = `${searchParams.get("redirect_uri")}?code=the-code&state=${searchParams.get("state")}`;
    if (pathname === "/authorize") response.writeHead(302, { Location: back }).end();
    else
      response
        .writeHead(answers[pathname] ? 200 : 404, { "Content-Type": "application/json" })
        .end(JSON.stringify(answers[pathname] ?? {}));
  };
  return { mail: { ...fleet.add("mail", mail), auth: { oauth: { client_id: "console-test" } } } };
}

test("without public_url, a login comes straight back to the console", async (t) => {
  const { page, open } = await world(t, (fleet) => ({ mcp_servers: guardedServer(fleet) }));
  await open("servers");
  await shows(page.locator(".trouble"), "mail", "Needs auth");
  await button(page, "Log in").click();
  await shows(page.locator(".heading"), "mail", "Ready");
  assert.match(page.url(), /:\d+\/#\/servers\/mail$/);

  await button(page, "Log out").click();
  await shows(page.locator(".heading"), "mail", "Needs auth");
});

test("a login through the callback page is completed only by the tab that began it", async (t) => {
  const { page, open, context, fleet } = await world(t, (all, url) => ({
    public_url: url,
    mcp_servers: guardedServer(all),
  }));
  await open("servers/mail");
  await button(page, "Log in").click();
  const onward = page.getByRole("link", { name: "Finish the login" });

  const other = await context.newPage();
  await other.goto((await onward.getAttribute("href")) ?? "");
  await shows(other.getByRole("alert"), "did not begin that login");
  assert.doesNotMatch(other.url(), /the-code/);
  assert.ok(!fleet.strays.includes("/token"));

  await onward.click();
  await shows(page.locator(".heading"), "mail", "Ready");
});
