// Edits one JSON object, through a form made from its schema and as raw text. The text is
// what counts, and what is sent.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { isObject, members, object, pretty } from "../lib/json.js";
import { fromControl, readSchema, shown, toControl } from "../lib/schema.js";
import { clip } from "../lib/text.js";
import { name } from "./basics.js";

/** @import { InputEvent } from "../lib/dom.js" */
/** @import { Field } from "../lib/schema.js" */

let editors = 0;

export class Editor {
  text = "{}";
  #values = members();
  /** @type {Map<string, string>} What was typed in each field since the text was last edited. */
  #typed = new Map();
  #schema = readSchema(undefined);
  /** @type {string | undefined} */
  #schemaJSON;
  #id = `editor${++editors}`;

  /** A new schema keeps what was entered. @param {string | undefined} json */
  setSchema(json) {
    if (json !== this.#schemaJSON) [this.#schemaJSON, this.#schema] = [json, readSchema(json)];
    return this;
  }

  /** A question's form begins with its defaults, since the server does not apply them. */
  fillDefaults() {
    for (const field of this.#schema.fields) this.#enter(field, toControl(field, field.fallback));
    return this;
  }

  /** Why the text cannot be sent. Whether it fits the schema is for the tool to say. */
  get problem() {
    if (!isObject(this.text)) return "The JSON must be one object.";
    const field = this.#schema.fields.find((each) => this.#problemOf(each));
    return field && `${clip(field.name, 80)}: ${this.#problemOf(field)}`;
  }

  /** @param {Field} field */
  #problemOf(field) {
    return fromControl(field, this.#typed.get(field.name) ?? "").problem;
  }

  form() {
    const { fields, omitted } = this.#schema;
    return h(
      "fieldset.fields",
      // An edit here would replace text that cannot be read, and lose it.
      { disabled: !isObject(this.text) },
      fields.map((field, i) => this.#field(field, `${this.#id}-${i}`)),
      fields.length === 0 && h("p.muted", "The schema names no fields."),
      omitted > 0 && h("p.muted", `${count(omitted, "more field")} can be set in the JSON.`),
    );
  }

  /** @param {string} label */
  raw(label) {
    return h("textarea.raw", {
      value: this.text,
      "aria-label": label,
      "aria-invalid": String(!isObject(this.text)),
      spellcheck: "false",
      oninput: (event) => {
        this.text = event.currentTarget.value;
        if (isObject(this.text)) this.#values = members(this.text);
        this.#typed.clear();
      },
    });
  }

  /** @param {Field} field @param {string} text */
  #enter(field, text) {
    this.#typed.set(field.name, text);
    const { json } = fromControl(field, text);
    if (json === undefined) this.#values.delete(field.name);
    else this.#values.set(field.name, json);
    this.text = pretty(object(this.#values));
  }

  /** @param {Field} field @param {string} id */
  #field(field, id) {
    const problem = this.#problemOf(field);
    const props = {
      id,
      value: this.#typed.get(field.name) ?? toControl(field, this.#values.get(field.name)),
      placeholder: clip(shown(field.fallback), 200),
      spellcheck: "false",
      autocomplete: "off",
      "aria-invalid": String(Boolean(problem)),
      "aria-required": String(field.required),
      "aria-describedby": `${id}-help`,
      oninput: (/** @type {InputEvent} */ event) => this.#enter(field, event.currentTarget.value),
    };
    return h(
      "div.field",
      { key: field.name },
      h(
        "div.label",
        h("label", { for: id }, name(field.name)),
        h("span.muted", clip([field.type, field.bounds].filter(Boolean).join(", "), 80)),
        field.required && h("span.required", "required"),
      ),
      control(field, props),
      h(
        "p",
        { id: `${id}-help`, class: problem ? "problem" : "muted" },
        problem ?? clip(field.description || field.title, 600),
      ),
    );
  }
}

/** @param {Field} field @param {import("../lib/dom.js").Props & { placeholder: string }} props */
function control(field, props) {
  if (field.choices.length > 0) {
    const unset = h(
      "option",
      { value: "" },
      props.placeholder ? `Not set (${props.placeholder})` : "Not set",
    );
    return h(
      "select",
      props,
      unset,
      field.choices.map(({ json, label }) => h("option", { value: json }, clip(label, 200))),
    );
  }
  if (field.type === "number" || field.type === "integer") return h("input", props);
  // A string has a textarea too, because an input would drop its line breaks.
  if (field.type === "string") return h("textarea", { ...props, rows: 1 });
  return h("textarea.code", {
    ...props,
    rows: 2,
    placeholder: props.placeholder || (field.type === "array" ? "[ ]" : "JSON"),
  });
}
