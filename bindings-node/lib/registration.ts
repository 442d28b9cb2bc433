// The handle that an author gets for a tool, a resource or a prompt, to change it later.

import type { Catalog } from "./catalog.js";
import type { AnyHandler, Entry } from "./entries.js";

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
