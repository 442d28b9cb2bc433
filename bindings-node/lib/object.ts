// What a server, a client and a host have in common: a handle into the core, the callbacks that
// the core knows by key, and the two ways to ask it for something.

import type { Handle } from "./addon.js";
import { bridge, operate } from "./bridge.js";
import { checked } from "./errors.js";
import { encode, type Parse, parserFor } from "./json.js";
import { toCore } from "./spelling.js";

export class CoreObject {
  /** @internal */
  readonly handle: Handle;
  /** @internal */
  readonly parse: Parse;
  /** @internal Kept here, because the table that the core's keys point into is weak. */
  readonly kept: unknown[] = [];

  /** @internal */
  constructor(
    create: (encodeOptions: (options: object) => string) => Handle,
    bigint: boolean | undefined,
  ) {
    const parse = parserFor(bigint);
    this.handle = checked(() => create((options) => encode(toCore(options, this.kept, parse))));
    this.parse = parse;
    // They would show tokens and internals when the object is printed.
    for (const name of ["handle", "parse", "kept"]) {
      Object.defineProperty(this, name, { enumerable: false });
    }
  }

  /** @internal */
  command<T>(name: string, args: object = {}): T {
    return JSON.parse(checked(() => bridge.command(this.handle, name, encode(args))));
  }

  /** @internal `kept` has the callbacks among `args`. */
  start<T>(name: string, args: object = {}, signal?: AbortSignal, kept?: unknown[]): Promise<T> {
    return operate([this, kept], this.parse, signal, (op) =>
      bridge.start(this.handle, name, encode(args), op),
    );
  }
}
