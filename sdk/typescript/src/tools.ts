import { NotStartedError, ToolpoolError } from "./errors.js";
import { ServerState } from "./gen/toolpool/v1/server_pb.js";
import { type Tool as ListedTool, ToolService } from "./gen/toolpool/v1/tool_pb.js";
import { digest } from "./keys.js";
import { type Part, text } from "./result.js";
import { Retry } from "./retry.js";
import type { Arguments, CallOptions, Run } from "./run.js";
import type { Wire } from "./wire.js";

export interface ListOptions {
  /** `SERVER/TOOL` globs. The default is every tool. */
  include?: string[];
  exclude?: string[];
  /** Goes on without the servers that have not listed their tools yet. */
  partial?: boolean;
  signal?: AbortSignal;
}

export interface Tool {
  /** `SERVER__TOOL`, or a name with a hash where a model's API would refuse that one. */
  name: string;
  description: string;
  inputSchema: { type: "object"; [keyword: string]: unknown };
  /** The tool as toolpool lists it, with its server, its own name and its annotations. */
  listed: ListedTool;
}

/** What to tell a model about a call, whether it has a result or failed. It is plain JSON. */
export interface Reply {
  parts: Part[];
  isError: boolean;
  structured?: unknown;
}

// With a deadline, toolpool waits out a first connect, and answers just before it.
const listingMs = 60_000;

/** A run's tools, under the names that a model sees. */
export class Tools implements Iterable<Tool> {
  /** The servers whose tools are unknown or incomplete, and why. */
  readonly missing: ReadonlyMap<string, string>;
  readonly #run: Run;
  readonly #byName: Map<string, Tool>;

  /** @internal */
  constructor(run: Run, tools: Tool[], missing: Map<string, string>) {
    this.missing = missing;
    this.#run = run;
    this.#byName = new Map(tools.map((tool) => [tool.name, tool]));
  }

  [Symbol.iterator](): Iterator<Tool> {
    return this.#byName.values();
  }

  /** The `tools` of Anthropic's Messages API. */
  anthropic() {
    return [...this].map(({ name, description, inputSchema }) => ({
      name,
      description,
      input_schema: inputSchema,
    }));
  }

  /** The `tools` of OpenAI's Responses API. */
  openai() {
    return this.openaiChat().map((tool) => ({ type: tool.type, ...tool.function, strict: false }));
  }

  /** The `tools` of OpenAI's Chat Completions API. */
  openaiChat() {
    return [...this].map(({ name, description, inputSchema }) => ({
      type: "function" as const,
      function: { name, description, parameters: inputSchema },
    }));
  }

  /** Makes the call that a model asked for. A failure is a reply too, but an abort is thrown. */
  async reply(name: string, args: Arguments, options: CallOptions): Promise<Reply> {
    try {
      const tool = this.#byName.get(name)?.listed;
      if (!tool) {
        throw new NotStartedError(`There is no tool named ${JSON.stringify(name)}.`, {
          reason: "TOOL_NOT_FOUND",
        });
      }
      const result = await this.#run.call(tool.server, tool.name, args, options);
      return { parts: result.forModel(), isError: result.isError, structured: result.structured };
    } catch (error) {
      options.signal?.throwIfAborted();
      if (!(error instanceof ToolpoolError)) throw error;
      return { parts: [text(error.forModel())], isError: true };
    }
  }
}

export async function listTools(wire: Wire, run: Run, options: ListOptions): Promise<Tools> {
  const { include = [], exclude = [], partial, signal } = options;
  const wanted = (include.length > 0 ? include : ["*"]).map(split);
  const unwanted = exclude.map(split);
  const named = new Set(wanted.map(({ server }) => server));
  // If every server is named, the others are not waited for.
  const servers = [...named].some((server) => /[*?]/.test(server)) ? [] : [...named];
  const listed: ListedTool[] = [];
  const missing = new Map<string, string>();
  let pageToken = "";
  do {
    const retry = new Retry(wire, { signal, deadline: Date.now() + listingMs });
    const page = await retry.unary(ToolService.method.listTools, { servers, pageToken });
    for (const tool of page.tools) listed.push(tool);
    for (const { name, state, warning } of page.servers) {
      const isWanted =
        wanted.some(({ server }) => glob(name, server)) &&
        !unwanted.some(({ server, tool }) => glob(name, server) && tool === "*");
      if (warning && isWanted && state !== ServerState.STOPPED) missing.set(name, warning);
    }
    pageToken = page.nextPageToken;
  } while (pageToken);

  const unknown = [...missing.keys()].filter(
    (name) => !listed.some(({ server }) => server === name),
  );
  if (unknown.length > 0 && !partial) {
    const causes = unknown.map((name) => missing.get(name)).join(" ");
    throw new NotStartedError(
      `The tools of ${unknown.join(", ")} are not known yet. ${causes} To go on without them, exclude them or set partial.`,
      { reason: "SERVER_UNAVAILABLE" },
    );
  }
  const chosen = listed.filter((tool) => matches(tool, wanted) && !matches(tool, unwanted));
  return new Tools(run, chosen.map(describe), missing);
}

function split(pattern: string) {
  const [server = "", ...rest] = pattern.split("/");
  return { server, tool: rest.join("/") || "*" };
}

function glob(name: string, pattern: string): boolean {
  const escaped = pattern.replace(/[\\^$.+()[\]{}|]/g, "\\$&");
  return new RegExp(`^${escaped.replaceAll("?", ".").replace(/\*+/g, ".*")}$`, "su").test(name);
}

function matches(listed: ListedTool, patterns: ReturnType<typeof split>[]): boolean {
  return patterns.some(
    ({ server, tool }) => glob(listed.server, server) && glob(listed.name, tool),
  );
}

function describe(listed: ListedTool): Tool {
  const full = `${listed.server}__${listed.name}`;
  let name = full.replace(/[^A-Za-z0-9_-]/gu, "_").slice(0, 64);
  if (name !== full || full.indexOf("__") !== listed.server.length) {
    name = `${name.slice(0, 55)}_${digest(listed.server, listed.name).slice(0, 8)}`;
  }
  // OpenAI refuses an object without properties.
  const inputSchema = {
    type: "object",
    properties: {},
    ...JSON.parse(listed.inputSchemaJson || "{}"),
  };
  return { name, description: listed.description, inputSchema, listed };
}
