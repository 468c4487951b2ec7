// What a tool answered.

import { h } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { isObject } from "../lib/json.js";
import { clip, webAddress } from "../lib/text.js";
import { callout, name } from "./basics.js";
import { jsonBlock, once, textBlock } from "./code.js";

/** @import { Child } from "../lib/dom.js" */

const maxBlocks = 50;
// SVG is left out: opened in a tab of its own, it is a document that can run scripts.
const pictures = /^image\/(png|jpeg|gif|webp|avif)$/;
const sounds = /^audio\/(wav|x-wav|mpeg|mp4|ogg|webm|flac)$/;

/** Only an address of the web becomes a link. @param {string | undefined} address */
export function outsideLink(address) {
  const href = webAddress(address);
  return href
    ? h("a.outside", { href, target: "_blank", rel: "noopener noreferrer" }, clip(href, 2000))
    : h("code", name(address));
}

/** @param {string} type @param {string} base64 */
function media(type = "", base64 = "") {
  const src = `data:${type};base64,${base64}`;
  if (pictures.test(type)) return h("img", { src, alt: "An image from the tool" });
  if (sounds.test(type)) return h("audio", { src, controls: true });
  return h(
    "p.muted",
    `${bytes(Math.floor(base64.length * 0.75))} of type `,
    h("code", name(type || "unknown")),
    ", which the console does not show.",
  );
}

/** @param {string} label @param {Child[]} body */
const labelled = (label, ...body) => h("div.block", h("h3", label), body);

/** @param {pb.Content} content @returns {Child} */
function block({ text, image, audio, resourceLink, resource, unknownJson }) {
  if (text !== undefined) return isObject(text) ? jsonBlock(text) : textBlock(text);
  const file = image ?? audio;
  if (file) return media(file.mimeType, file.data);
  if (resourceLink) {
    return labelled(
      "Link",
      h("p", name(resourceLink.title || resourceLink.name), " ", outsideLink(resourceLink.uri)),
    );
  }
  if (resource) {
    const body = resource.blob
      ? media(resource.mimeType, resource.blob)
      : textBlock(resource.text ?? resource.unknownJson ?? "");
    return labelled("Resource", h("p", outsideLink(resource.uri)), body);
  }
  return labelled("Unknown content", jsonBlock(unknownJson ?? ""));
}

export const result = once(
  (/** @type {pb.Result} */ { content = [], structuredContentJson, truncation, info }) =>
    h(
      "div.result",
      truncation &&
        callout("warn", `The result was cut. It had ${bytes(truncation.originalBytes)}.`),
      info?.warning && callout("warn", info.warning),
      content.slice(0, maxBlocks).map(block),
      content.length > maxBlocks &&
        h("p.muted", `The console leaves out ${count(content.length - maxBlocks, "more block")}.`),
      structuredContentJson && labelled("Structured content", jsonBlock(structuredContentJson)),
      content.length === 0 && !structuredContentJson && h("p.muted", "The result is empty."),
    ),
);
