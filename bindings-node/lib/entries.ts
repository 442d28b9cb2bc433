// From what an author registers (a tool, a resource or a prompt) to what the core is told: its
// definition, its options and how to call its handler.

import { command } from "./bridge.js";
import type { Context } from "./context.js";
import type { Behaviour, Kind } from "./invocation.js";
import type { Awaitable, CacheHint, EntryOptions, ToolOptions } from "./options.js";
import type {
  CallToolResult,
  CompleteParams,
  Described,
  InputRequiredResult,
  JsonObject,
  PromptArgument,
  Resource,
  ResourceMetadata,
  ToolAnnotations,
} from "./protocol.js";
import { compile, type Infer, type Schema, type StandardSchema, shapeOf } from "./schema.js";

/** An entry as the core's `add` command takes it, and what stays on this side. */
export interface Entry {
  kind: Kind;
  /** What `remove` knows it by. */
  name: string;
  definition?: object;
  options?: object;
  behaviour: Behaviour;
  completers?: Record<string, Completer | undefined> | undefined;
  list?: Lister | undefined;
}

export type Completer = (value: string, context: CompleteParams["context"]) => Awaitable<string[]>;
export type Lister = (ctx: Context) => Awaitable<{ resources: Resource[] }>;

type Arguments<S> = unknown extends Infer<S> ? JsonObject : Infer<S>;

/** With no schema there are no arguments, and the context comes first. */
export type HandlerOf<S, Result> = [S] extends [undefined]
  ? (ctx: Context) => Awaitable<Result>
  : (args: Arguments<S>, ctx: Context) => Awaitable<Result>;

export type ToolOutput<S> = [S] extends [undefined]
  ? unknown
  :
      | Infer<S, "input">
      | (Partial<Omit<CallToolResult, "structuredContent">> & {
          structuredContent: Infer<S, "input">;
        })
      | (CallToolResult & { isError: true })
      | InputRequiredResult;

export interface ToolConfig<Input = Schema, Output = Schema> extends Described, ToolOptions {
  inputSchema?: Input;
  outputSchema?: Output;
  annotations?: ToolAnnotations;
}

export interface PromptConfig<Args = Schema> extends Described, EntryOptions {
  argsSchema?: Args;
  /** Suggests values, by argument. */
  complete?: Record<string, Completer>;
}

export interface ResourceConfig extends ResourceMetadata, EntryOptions {
  cache?: CacheHint;
}

export type AnyHandler = (...args: never[]) => unknown;

function withoutArguments(handler: AnyHandler): Behaviour["run"] {
  const run = handler as (...args: unknown[]) => unknown;
  return handler.length < 2 ? (_args, ctx) => run(ctx) : run;
}

export function toolEntry(name: string, config: ToolConfig, handler: AnyHandler): Entry {
  const { title, description, icons, _meta, annotations, inputSchema, outputSchema, ...options } =
    config;
  const input = inputSchema && compile(inputSchema, "input");
  const output = outputSchema && compile(outputSchema, "output");
  // A union of objects is generated with no type of its own, and MCP asks for one.
  const published = input?.validate ? { type: "object", ...input.json } : input?.json;
  return {
    kind: "tool",
    name,
    definition: {
      name,
      title,
      description,
      inputSchema: published ?? { type: "object", properties: {} },
      outputSchema: output?.json,
      annotations,
      icons,
      _meta,
    },
    options: {
      ...options,
      hostChecksInput: input?.validate && true,
      hostChecksOutput: output?.validate && true,
    },
    behaviour: {
      run: input ? handler : withoutArguments(handler),
      checkInput: input?.validate,
      checkOutput: output?.validate,
    },
  };
}

const completers = new WeakMap<object, Completer>();

/** Attaches suggestions to the schema of one of a prompt's arguments. */
export function completable<S extends StandardSchema>(schema: S, complete: Completer): S {
  completers.set(schema, complete);
  return schema;
}

export function promptEntry(name: string, config: PromptConfig, handler: AnyHandler): Entry {
  const { title, description, icons, _meta, argsSchema, complete, ...options } = config;
  const input = argsSchema && compile(argsSchema, "input");
  const { properties = {}, required = [] } = (input?.json ?? {}) as {
    properties?: Record<string, Described>;
    required?: string[];
  };
  const listed = Object.entries(properties).map(
    ([name, { title, description }]): PromptArgument => ({
      name,
      title,
      description,
      required: required.includes(name),
    }),
  );
  const attached = Object.entries((argsSchema && shapeOf(argsSchema)) ?? {}).flatMap(
    ([name, schema]) => {
      const inner = (schema as { unwrap?(): object }).unwrap?.() ?? schema;
      const completer = completers.get(schema) ?? completers.get(inner);
      return completer ? [[name, completer]] : [];
    },
  );
  return {
    kind: "prompt",
    name,
    definition: { name, title, description, arguments: input && listed, icons, _meta },
    options,
    behaviour: { run: input ? handler : withoutArguments(handler), checkInput: input?.validate },
    completers: attached.length ? { ...Object.fromEntries(attached), ...complete } : complete,
  };
}

/** A URI template, with the ways to list its resources and to suggest values for its variables. */
export class ResourceTemplate {
  constructor(
    readonly uriTemplate: string,
    readonly callbacks: { list?: Lister | undefined; complete?: Record<string, Completer> } = {},
  ) {}
}

/** A `URL` whose `href` is the URI exactly as it was asked for, even if it is no valid URL. */
function resourceUrl(uri: string): URL {
  const url = new URL(URL.canParse(uri) ? uri : "opaque:");
  if (url.href === uri) return url;
  const exact = { value: () => uri };
  return Object.defineProperties(url, { href: { value: uri }, toString: exact, toJSON: exact });
}

export function resourceEntry(
  name: string,
  address: string | ResourceTemplate,
  config: ResourceConfig,
  handler: AnyHandler,
): Entry {
  const { title, description, icons, _meta, annotations, mimeType, size, ...options } = config;
  const about = { name, title, description, mimeType, size, annotations, icons, _meta };
  const read = handler as (...args: unknown[]) => unknown;
  const { uriTemplate, callbacks } =
    typeof address === "string" ? new ResourceTemplate(address) : address;
  const entry = { kind: "resource", name: uriTemplate, options } as const;
  if (command<string[]>("template_variables", { template: uriTemplate }).length === 0) {
    const run: Behaviour["run"] = (_variables, ctx) => read(resourceUrl(uriTemplate), ctx);
    return { ...entry, definition: { uri: uriTemplate, ...about }, behaviour: { run } };
  }
  const run: Behaviour["run"] = (variables, ctx) =>
    read(resourceUrl(ctx.request.uri as string), variables, ctx);
  const { list, complete } = callbacks;
  const defaults = { title, description, mimeType };
  return {
    ...entry,
    definition: { uriTemplate, ...about },
    behaviour: { run },
    completers: complete,
    list:
      list &&
      (async (ctx) => ({
        resources: (await list(ctx)).resources.map((resource) => ({ ...defaults, ...resource })),
      })),
  };
}
