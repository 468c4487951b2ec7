// A run's tools for the Vercel AI SDK.

import { jsonSchema, type Tool, tool } from "ai";
import type { CallbackOptions } from "./callbacks.js";
import type { Reply, Tools } from "./tools.js";

/** Returns the `tools` of `generateText`, `streamText` or an agent. */
export function aiTools(
  tools: Tools,
  callbacks: Omit<CallbackOptions, "signal"> = {},
): Record<string, Tool<object, Reply>> {
  const adapted = [...tools].map(({ name, description, inputSchema }) => [
    name,
    tool({
      description,
      inputSchema: jsonSchema<object>(inputSchema),
      execute: (args, { toolCallId, messages, abortSignal }) => {
        const key = JSON.stringify([messages.length, name, toolCallId]);
        return tools.reply(name, args, { ...callbacks, key, signal: abortSignal });
      },
      toModelOutput: ({ output: { parts, isError } }) => {
        const texts = parts.flatMap((part) => (part.type === "text" ? part.text : []));
        if (isError || texts.length === parts.length) {
          return { type: isError ? "error-text" : "text", value: texts.join("\n") };
        }
        return {
          type: "content",
          value: parts.map((part) =>
            part.type === "text"
              ? part
              : {
                  type: "file",
                  mediaType: part.mimeType,
                  data: { type: "data", data: part.base64 },
                },
          ),
        };
      },
    }),
  ]);
  return Object.fromEntries(adapted);
}
