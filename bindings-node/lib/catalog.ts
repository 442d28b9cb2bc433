// A server's entries on this side: it holds their handlers, keeps the core's catalog in step, and
// routes completions and the listings of templates to the entries that offer them.

import { ambients, keyFor, saveAmbient } from "./bridge.js";
import { type Context, OPERATE } from "./context.js";
import type { AnyHandler, Entry } from "./entries.js";
import { Handler, type Surroundings } from "./invocation.js";
import type { Awaitable } from "./options.js";
import type { CompleteParams, CompleteResult, JsonObject, Message, Resource } from "./protocol.js";
import { toCore } from "./spelling.js";

export type Next = (params?: JsonObject) => Promise<JsonObject>;
export type Middleware = (request: Message, next: Next, ctx: Context) => Awaitable<unknown>;
export type CompletionHandler = (
  params: CompleteParams,
  ctx: Context,
) => Awaitable<string[] | CompleteResult>;

export class Catalog {
  readonly #entries = new Map<string, { entry: Entry; handler: Handler }>();
  readonly #command: (name: string, args: object) => unknown;
  readonly #surroundings: Surroundings;
  #completion: CompletionHandler | undefined;
  #middlewares = 0;
  #listsTemplates = false;

  constructor(command: (name: string, args: object) => unknown, surroundings: Surroundings) {
    this.#command = command;
    this.#surroundings = surroundings;
  }

  add(entry: Entry, replace?: boolean): void {
    const { kind, name, definition, options = {}, behaviour } = entry;
    const handler = new Handler(kind, behaviour, this.#surroundings);
    const settings = toCore(replace ? { ...options, replace } : options, []);
    this.#command("add", { ...settings, kind, definition, handler: keyFor(handler) });
    this.#entries.set(`${kind} ${name}`, { entry, handler });
    if (entry.completers) this.#routeCompletions();
    if (entry.list) this.#listTemplates();
  }

  has(entry: Entry): boolean {
    return this.#entries.get(`${entry.kind} ${entry.name}`)?.entry === entry;
  }

  remove({ kind, name }: Pick<Entry, "kind" | "name">): boolean {
    this.#entries.delete(`${kind} ${name}`);
    return this.#command("remove", { kind, name }) as boolean;
  }

  use(middleware: Middleware, methods?: string[]): void {
    const run = (request: Message, ctx: Context) => {
      let passed: Promise<JsonObject> | undefined;
      const next: Next = (params) => {
        const context = saveAmbient();
        passed = ctx[OPERATE]<JsonObject>("next", { params, context });
        return passed.finally(() => ambients.delete(context));
      };
      // Middleware that only looks need not hand the result on.
      return Promise.resolve(middleware(request, next, ctx)).then((result) => result ?? passed);
    };
    const name = `${middleware.name || "middleware"} ${++this.#middlewares}`;
    this.add({ kind: "middleware", name, definition: { name, methods }, behaviour: { run } });
  }

  complete(handler: CompletionHandler): void {
    this.#completion = handler;
    this.#routeCompletions();
  }

  #routeCompletions(): void {
    if (this.#entries.has("completion ")) return;
    const run = (params: CompleteParams, ctx: Context) => {
      const { ref, argument, context } = params;
      const key = ref.type === "ref/prompt" ? `prompt ${ref.name}` : `resource ${ref.uri}`;
      const entry = this.#entries.get(key)?.entry;
      if (entry?.completers && Object.hasOwn(entry.completers, argument.name)) {
        return mayUse(entry, ctx) ? entry.completers[argument.name]?.(argument.value, context) : [];
      }
      return this.#completion?.(params, ctx) ?? [];
    };
    this.add({ kind: "completion", name: "", behaviour: { run } });
  }

  #listTemplates(): void {
    if (this.#listsTemplates) return;
    this.#listsTemplates = true;
    const append: Middleware = async (_request, next, ctx) => {
      const page = await next();
      if (page.nextCursor !== undefined) return page;
      let resources = page.resources as Resource[];
      for (const { entry } of this.#entries.values()) {
        if (!entry.list || !mayUse(entry, ctx)) continue;
        resources = resources.concat((await entry.list(ctx)).resources);
      }
      return { ...page, resources };
    };
    this.use(append, ["resources/list"]);
  }
}

/** An entry's scopes also cover what its own callbacks would give away about it. */
function mayUse({ options }: Entry, { principal }: Context): boolean {
  const { scopes = [] } = (options ?? {}) as { scopes?: string[] };
  return scopes.every((scope) => principal?.scopes?.includes(scope));
}

type Build<Config> = (name: string, config: Config, handler: AnyHandler) => Entry;

/** A tool, resource or prompt that has been registered. Each change is announced to clients. */
export class Registration<Config> {
  readonly #catalog: Catalog;
  readonly #build: Build<Config>;
  #state: { name: string; config: Config; callback: AnyHandler; entry: Entry };

  /** @internal */
  constructor(
    catalog: Catalog,
    build: Build<Config>,
    name: string,
    config: Config,
    callback: AnyHandler,
  ) {
    this.#catalog = catalog;
    this.#build = build;
    this.#state = { name, config, callback, entry: build(name, config, callback) };
    catalog.add(this.#state.entry);
  }

  get enabled(): boolean {
    return this.#catalog.has(this.#state.entry);
  }

  enable(): void {
    if (!this.enabled) this.#catalog.add(this.#state.entry);
  }

  disable(): void {
    if (this.enabled) this.#catalog.remove(this.#state.entry);
  }

  remove(): void {
    this.disable();
  }

  /** Changes the members that are given, and keeps the rest. */
  update(changes: Partial<Config> & { name?: string; callback?: AnyHandler; enabled?: boolean }) {
    const old = this.#state;
    const { name = old.name, callback = old.callback, enabled = this.enabled, ...rest } = changes;
    const config = { ...old.config, ...rest };
    const entry = this.#build(name, config, callback);
    // The new one goes in first, so that a change that is refused leaves the old one in place.
    if (enabled) this.#catalog.add(entry, this.enabled && entry.name === old.entry.name);
    this.disable();
    this.#state = { name, config, callback, entry };
  }
}
