// Reads from a JSON Schema the fields that a form can offer. Values stay JSON text throughout.

import { elements, members, parse, pretty, stringOf } from "./json.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} type The schema's type, or empty.
 * @property {boolean} required
 * @property {string} title
 * @property {string} description
 * @property {string} bounds
 * @property {string | undefined} fallback The default, as JSON.
 * @property {{ json: string, label: string }[]} choices
 */

/** The rest of a larger schema is left to the raw JSON. */
const [maxFields, maxChoices] = [60, 200];

/** @param {string | undefined} schemaJSON @returns {{ fields: Field[], omitted: number }} */
export function readSchema(schemaJSON) {
  const root = members(schemaJSON);
  const required = elements(root.get("required")).map(stringOf);
  const properties = [...members(root.get("properties"))];
  const fields = properties.slice(0, maxFields).map(([name, json]) => {
    const schema = resolve(members(json), root);
    const types = [schema.get("type"), ...elements(schema.get("type"))]
      .map(stringOf)
      .filter((type) => type && type !== "null");
    const type = (types.length === 1 && types[0]) || "";
    const [min, max] = [schema.get("minimum"), schema.get("maximum")];
    return {
      name,
      type,
      required: required.includes(name),
      title: stringOf(schema.get("title")) ?? "",
      description: stringOf(schema.get("description")) ?? "",
      bounds:
        min && max ? `${min} to ${max}` : min ? `at least ${min}` : max ? `at most ${max}` : "",
      fallback: schema.get("default"),
      choices: choicesOf(schema, type),
    };
  });
  return { fields, omitted: properties.length - fields.length };
}

/** @typedef {Map<string, string>} Schema */

/** Sees through a local reference, and through "this or null". @param {Schema} schema @param {Schema} root */
function resolve(schema, root) {
  const options = elements(schema.get("anyOf") ?? schema.get("allOf"))
    .map(members)
    .filter((option) => option.get("type") !== '"null"');
  const own = options.length === 1 ? new Map([...(options[0] ?? []), ...schema]) : schema;
  const [, table = "", name = ""] =
    /^#\/([^/]+)\/([^/]+)$/.exec(stringOf(own.get("$ref")) ?? "") ?? [];
  return new Map([...members(members(root.get(table)).get(name)), ...own]);
}

/** @param {Schema} schema @param {string} type */
function choicesOf(schema, type) {
  const titled = elements(schema.get("oneOf")).map(members);
  const plain =
    schema.has("enum") || type !== "boolean" ? elements(schema.get("enum")) : ["true", "false"];
  const choices = titled.every((option) => option.has("const"))
    ? titled.map((option) => ({
        json: option.get("const") ?? "",
        label: shown(option.get("title") ?? option.get("const")),
      }))
    : [];
  choices.push(...plain.map((json) => ({ json, label: shown(json) })));
  return choices.length <= maxChoices ? choices : [];
}

/** A value as a person would write it. */
export const shown = (json = "") => stringOf(json) ?? json;

/** What a field's control holds for a value. @param {Field} field @param {string | undefined} json */
export function toControl(field, json = "") {
  if (field.choices.length > 0) return json;
  return field.type === "string" ? shown(json) : pretty(json);
}

/**
 * The reverse of `toControl`. An empty control leaves its field out.
 * @param {Field} field @param {string} text @returns {{ json?: string, problem?: string }}
 */
export function fromControl(field, text) {
  if (field.choices.length > 0) return { json: text || undefined };
  if (field.type === "string") return { json: text ? JSON.stringify(text) : undefined };
  if (text.trim() === "") return {};
  const value = parse(text);
  if (field.type === "integer" && !/^-?(0|[1-9]\d*)$/.test(text.trim()))
    return { problem: "This is not a whole number." };
  if (field.type === "number" && typeof value !== "number")
    return { problem: "This is not a number." };
  return value === undefined ? { problem: "This is not JSON." } : { json: text.trim() };
}
