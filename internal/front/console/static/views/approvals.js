// The calls that wait for a decision.

import { asFailure, rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, count, time } from "../lib/format.js";
import { Polled } from "../lib/live.js";
import { href } from "../lib/router.js";
import { session } from "../lib/service.js";
import { badge, empty, heading, loaded, loading } from "../parts/basics.js";
import { decisionForm, person } from "../parts/decision.js";
import { toolOf } from "./calls.js";

/** @import { Failure } from "../lib/api.js" */
/** @typedef {{ call: pb.Call, read?: boolean, failure?: Failure, note?: string, over?: boolean, decided?: pb.Call }} Card */

const maxCards = 10;

/** @type {import("../lib/router.js").View} */
export function approvalsView(_, signal) {
  const { approvals } = session();
  /**
   * A card keeps its place when its call is decided, and takes that place only once it is read,
   * after all that have one. So another call's button never moves under the pointer.
   * @type {Map<string | undefined, Card>}
   */
  const cards = new Map();
  const open = () => [...cards.values()].filter((card) => !card.over);

  /** A listing has no arguments, so each call is read: as it comes, and as it goes. @param {Card} card */
  async function read(card) {
    try {
      const { call = card.call } = await rpc("CallService/GetCall", { id: card.call.id }, signal);
      card.over ||= call.state !== "CALL_STATE_AWAITING_APPROVAL";
      if (card.over) card.decided ??= call;
      else card.call = call;
      if (!card.read && cards.delete(call.id)) cards.set(call.id, card);
      [card.read, card.failure] = [true, undefined];
    } catch (error) {
      card.failure = asFailure(error);
      card.over ||= card.failure.reason === "CALL_NOT_FOUND";
    }
  }

  /** @param {pb.Call[]} waiting */
  async function update(waiting) {
    if (cards.size > 2 * maxCards && waiting.length === 0) cards.clear();
    for (const call of waiting) {
      if (!cards.has(call.id) && open().length < maxCards) cards.set(call.id, { call });
    }
    for (const card of open()) {
      if (!card.read || !waiting.some(({ id }) => id === card.call.id)) await read(card);
    }
  }

  const reader = new Polled(signal, 3000, () => update(approvals.data?.calls?.toReversed() ?? []));
  approvals.addEventListener("load", () => reader.refresh(), { signal });
  approvals.refresh();

  return () => [
    heading({
      title: "Approvals",
      below: "These calls run only if somebody approves them.",
    }),
    loaded(approvals, ({ calls = [], nextPageToken }) => {
      const unshown = calls.filter(({ id }) => !cards.has(id)).length;
      if (cards.size === 0 && unshown > 0) return loading();
      const all = [...cards.values()];
      return [
        [...all.filter((card) => card.read), ...all.filter((card) => !card.read)].map(show),
        cards.size === 0 &&
          h(
            "div.panel",
            empty(
              "approvals",
              "No call awaits approval",
              "A call waits here if its tool is under tools.require_approval in the configuration.",
            ),
          ),
        unshown > 0 &&
          h(
            "p.muted",
            `${count(unshown, "more call")}${nextPageToken ? ", at least," : ""} will follow as these are decided.`,
          ),
      ];
    }),
  ];
}

/** @param {Card} card */
function show(card) {
  const { call, over, failure } = card;
  const who = person(call);
  const decision = card.decided?.approval?.decision;
  return h(
    "article.panel.approval",
    { key: call.id, class: over && "over" },
    h(
      "header",
      h("h2", h("a", { href: href(["calls", call.id]) }, toolOf(call))),
      h(
        "div.aside",
        over &&
          badge(
            decision?.approved
              ? { tone: "ok", label: "Approved" }
              : decision
                ? { tone: "bad", label: "Denied" }
                : { tone: "idle", label: "No longer waits" },
          ),
        h("span.muted", who && [who, ", "], `at ${clock(time(call.createTime))}`),
      ),
    ),
    card.read ? decisionForm(call, card) : failure ? h("p.none", failure.message) : loading(),
  );
}
