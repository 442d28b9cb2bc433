// A server's entries on this side: it holds their handlers, keeps the core's catalog in step, and
// routes completions and the listings of templates to the entries that offer them.

import { keyFor } from "./bridge.js";
import type { Context } from "./context.js";
import type { Entry } from "./entries.js";
import { Handler, type Surroundings } from "./invocation.js";
import { around, type Middleware } from "./middleware.js";
import type { Awaitable } from "./options.js";
import type { CompleteParams, CompleteResult, Resource } from "./protocol.js";
import { toCore } from "./spelling.js";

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
    const settings = toCore(replace ? { ...options, replace } : options);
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
    const run = around(middleware, this.#surroundings.parse);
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
