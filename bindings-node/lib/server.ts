// The server: what it offers, and the ways to serve it.

import { AsyncResource } from "node:async_hooks";
import { bridge, operate } from "./bridge.js";
import { Catalog, type CompletionHandler } from "./catalog.js";
import type { Context } from "./context.js";
import {
  type AnyHandler,
  type HandlerOf,
  type PromptConfig,
  promptEntry,
  type ResourceConfig,
  type ResourceTemplate,
  resourceEntry,
  type ToolConfig,
  type ToolOutput,
  toolEntry,
} from "./entries.js";
import { invalid } from "./errors.js";
import type { Surroundings } from "./invocation.js";
import { encode } from "./json.js";
import type { Middleware } from "./middleware.js";
import type { MountOptions } from "./mount/exchange.js";
import { type FetchHandler, fetchHandler } from "./mount/fetch.js";
import { type FastifyPlugin, fastifyPlugin, type NodeHandler, nodeHandler } from "./mount/node.js";
import { CoreObject } from "./object.js";
import type { EntryOptions, ListenOptions, RunOptions, ServerOptions } from "./options.js";
import type { JsonObject } from "./protocol.js";
import { Registration } from "./registration.js";
import type { Schema } from "./schema.js";
import type { Session } from "./session.js";
import { toCore } from "./spelling.js";

export interface RouteRequest {
  method: string;
  path: string;
  query: string;
  headers: Record<string, string>;
  body: string;
}

export type ResourceHandler = (uri: URL, ctx: Context) => unknown;
export type TemplateHandler = (
  uri: URL,
  variables: Record<string, string>,
  ctx: Context,
) => unknown;

// How long a handler that ignores its signal may keep the process after `run` has ended.
const STRAGGLER_GRACE = 1000;

export class Server extends CoreObject implements AsyncDisposable {
  readonly #catalog: Catalog;
  readonly #surroundings: Surroundings;
  #leaving = false;

  /** The options may come in one object or two, as the official SDK has them. */
  constructor(identity: ServerOptions, more?: Partial<ServerOptions>) {
    const { bigint, showErrors, ...options } = { ...identity, ...more };
    const shown = Array.isArray(showErrors)
      ? showErrors.map((type) => (typeof type === "string" ? type : type.name))
      : showErrors;
    super((encode) => bridge.server(encode({ ...options, showErrors: shown })), bigint);
    this.#surroundings = { parse: this.parse, ambient: undefined, stragglers: 0 };
    this.#catalog = new Catalog((name, args) => this.command(name, args), this.#surroundings);
  }

  /** The handler returns a string, any other JSON value, content blocks, or a whole result. */
  registerTool<
    const Input extends Schema | undefined = undefined,
    const Output extends Schema | undefined = undefined,
  >(
    name: string,
    config: ToolConfig<Input, Output>,
    handler: HandlerOf<Input, ToolOutput<Output>>,
  ): Registration<ToolConfig> {
    return new Registration(this.#catalog, toolEntry, name, config as ToolConfig, handler);
  }

  /** The handler returns a string, bytes, any other JSON value, or a whole result. */
  registerResource(
    name: string,
    template: ResourceTemplate,
    config: ResourceConfig,
    handler: TemplateHandler,
  ): Registration<ResourceConfig>;
  registerResource<const Uri extends string>(
    name: string,
    uri: Uri,
    config: ResourceConfig,
    handler: Uri extends `${string}{${string}` ? TemplateHandler : ResourceHandler,
  ): Registration<ResourceConfig>;
  registerResource(
    name: string,
    address: string | ResourceTemplate,
    config: ResourceConfig,
    handler: AnyHandler,
  ): Registration<ResourceConfig> {
    const build = (name: string, config: ResourceConfig, handler: AnyHandler) =>
      resourceEntry(name, address, config, handler);
    return new Registration(this.#catalog, build, name, config, handler);
  }

  /** The handler returns a string, an array of messages, or a whole result. */
  registerPrompt<const Args extends Schema | undefined = undefined>(
    name: string,
    config: PromptConfig<Args>,
    handler: HandlerOf<Args, unknown>,
  ): Registration<PromptConfig> {
    return new Registration(this.#catalog, promptEntry, name, config as PromptConfig, handler);
  }

  /** Suggests values wherever a prompt or a template has no suggestions of its own. */
  registerCompletion(handler: CompletionHandler): void {
    this.#catalog.complete(handler);
  }

  /** Handles a custom request or notification, or takes over a built-in request. */
  registerMethod<Params = JsonObject>(
    name: string,
    handler: (params: Params, ctx: Context) => unknown,
    options: EntryOptions = {},
  ): void {
    const behaviour = { run: handler };
    this.#catalog.add({ kind: "method", name, definition: { name }, options, behaviour });
  }

  /** A plain HTTP route, outside auth. The handler returns text, or `{ status, headers, body }`. */
  registerRoute(
    path: string,
    { methods = ["GET"] }: { methods?: string[] },
    handler: (request: RouteRequest, ctx: Context) => unknown,
  ): void {
    const definition = { path, methods };
    this.#catalog.add({ kind: "route", name: path, definition, behaviour: { run: handler } });
  }

  /** Whether there was such a tool. */
  removeTool(name: string): boolean {
    return this.#catalog.remove({ kind: "tool", name });
  }

  /** Runs `middleware` around each request, or those of `methods`. The first is outermost. */
  use(middleware: Middleware, { methods }: { methods?: string[] } = {}): this {
    this.#catalog.use(middleware, methods);
    return this;
  }

  /** Offers everything that a host or a client reaches, which makes this server a gateway. */
  async mount(upstream: Session, options: { prefix?: string } = {}): Promise<void> {
    await operate(this, this.parse, undefined, (op) =>
      bridge.mount(this.handle, upstream.handle, encode(toCore(options)), op),
    );
    this.kept.push(upstream);
  }

  notifyResourceUpdated(uri: string | URL): void {
    this.command("notify_resource_updated", { uri });
  }

  /** Counts of live calls, sessions, parked handlers, listeners and tasks. */
  stats(): Record<string, number> {
    return this.command("stats");
  }

  /** Counters and latency for each tool. */
  metrics(): JsonObject {
    return this.command("metrics");
  }

  /** The same in Prometheus's text format. */
  prometheus(): string {
    return this.command("prometheus");
  }

  /**
   * Serves on stdio until its input ends, or on HTTP until `close()`. SIGTERM or `signal` ends
   * either, after the calls in flight have finished.
   */
  async run(options: RunOptions = {}): Promise<void> {
    const { transport = "stdio", signal, ...address } = options;
    signal?.throwIfAborted();
    let served: Promise<unknown>;
    if (transport === "http") {
      served = this.#listen(address).stopped;
    } else if (transport === "stdio" && Object.keys(address).length === 0) {
      this.#surroundings.ambient = new AsyncResource("ferrule");
      served = this.start("serve_stdio");
    } else {
      throw invalid('run() takes { transport: "stdio" }, or { transport: "http", port, host }');
    }
    // The end of stdin and SIGTERM ask the process to end; `close` and `signal` only the server.
    this.#leaving = transport === "stdio";
    const stop = () => void this.close();
    const terminate = () => {
      stop();
      this.#leaving = process.listenerCount("SIGTERM") === 0;
    };
    process.once("SIGTERM", terminate);
    signal?.addEventListener("abort", stop);
    try {
      await served;
    } finally {
      process.off("SIGTERM", terminate);
      signal?.removeEventListener("abort", stop);
      const leave = () => this.#surroundings.stragglers && process.exit();
      if (this.#leaving) setTimeout(leave, STRAGGLER_GRACE).unref();
    }
  }

  /** Starts serving HTTP, until `close()`, and says where. It handles no signals. */
  async listen(options: ListenOptions = {}): Promise<{ url: string; port: number }> {
    return this.#listen(options).address;
  }

  #listen(options: ListenOptions) {
    const address = this.command<{ url: string; port: number }>("listen", toCore(options));
    this.#surroundings.ambient = new AsyncResource("ferrule");
    // While it is pending, this also keeps the server and the event loop alive.
    return { address, stopped: this.start("stopped") };
  }

  /** Stops listening, lets calls in flight finish for up to `timeout`, and ends all streams. */
  async close(options: { timeout?: number } = {}): Promise<void> {
    this.#leaving = false;
    await this.start("shutdown", toCore(options));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** A request listener for `node:http` and Express. */
  nodeHandler(options?: MountOptions): NodeHandler {
    return nodeHandler(this, options);
  }

  /** A plugin for Fastify, which serves under the prefix that it is registered with. */
  fastifyPlugin(): FastifyPlugin {
    return fastifyPlugin(this);
  }

  /** A function from `Request` to `Response`, for Hono and its like. */
  fetchHandler(options?: MountOptions): FetchHandler {
    return fetchHandler(this, options);
  }
}
