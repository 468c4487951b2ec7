// Buttons that ask something of toolpool, and the notices that say how it went.

import { asFailure } from "../lib/api.js";
import { h, isRepeat, redraw } from "../lib/dom.js";
import { hasSession, session } from "../lib/service.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Tone } from "../lib/health.js" */

/** @type {{ tone: Tone, text: string, owner: ReturnType<typeof session> } | undefined} */
let notice;

/** Good news goes away by itself. @param {Tone} tone @param {string} text */
export function notify(tone, text) {
  if (!hasSession()) return;
  const shown = { tone, text, owner: session() };
  notice = shown;
  if (tone === "ok") setTimeout(() => notice === shown && dismiss(), 5000);
  redraw();
}

function dismiss() {
  notice = undefined;
  redraw();
}

export const notices = () =>
  h(
    "div.notices",
    { role: "status" },
    notice?.owner === session() &&
      h(
        "div.notice",
        { class: notice.tone },
        icon(notice.tone === "ok" ? "check" : "alert"),
        h("p", notice.text),
        h(
          "button.quiet",
          { type: "button", "aria-label": "Dismiss", onclick: dismiss },
          icon("close"),
        ),
      ),
  );

/** The ids of the actions that are under way. */
const running = new Set();

/**
 * A button that does its work once at a time, and reports a failure. Buttons with the same id
 * wait for each other. It is never `disabled`, which would take the focus from it.
 * @param {{ id: string, kind?: string, work: () => Promise<unknown> }} action @param {Child[]} label
 */
export function action({ id, kind, work }, ...label) {
  /** @param {Event} event */
  async function onclick(event) {
    if (running.has(id) || isRepeat(event)) return;
    running.add(id);
    try {
      await work();
    } catch (error) {
      const { message, unreachable } = asFailure(error);
      notify("bad", unreachable ? `${message} The request may still have taken effect.` : message);
    }
    running.delete(id);
  }
  return h(
    "button",
    { type: "button", class: kind, "aria-disabled": running.has(id) && "true", onclick },
    label,
  );
}
