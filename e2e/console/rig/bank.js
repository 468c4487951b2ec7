// A server whose tool needs approval, one that only the admin may use, and three callers.

export const callers = {
  agent: { token: "token-of-the-agent", tools: ["bank/*"] },
  finance: { token: "token-of-finance", tools: ["bank/*"], approves: true },
  root: { token: "token-of-the-admin", admin: true },
};

/** @param {import("./fleet.js").Fleet} fleet */
export const bank = (fleet) => ({
  callers,
  mcp_servers: {
    bank: {
      ...fleet.add("bank", { tools: [{ name: "pay" }] }),
      tools: { require_approval: ["pay"] },
    },
    secret: fleet.add("secret", { tools: [{ name: "peek" }] }),
  },
});
