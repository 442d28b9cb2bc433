// Options in Node's spelling (camel case, milliseconds, functions) to the core's (snake case,
// seconds, keys), and the core's answers back. The core decides which options exist.

import { keyFor } from "./bridge.js";

// Their members are the user's data or MCP's own objects, and keep their spelling.
const VERBATIM = new Set([
  "annotations",
  "capabilities",
  "config",
  "definition",
  "env",
  "filter",
  "headers",
  "icons",
  "implied_scopes",
  "inputs",
  "jwks",
  "meta",
  "roots",
  "tokens",
  "variables",
]);
const DURATION = /(?:^|_)(?:timeout|ttl|per|leeway)$/;

/** `callbacks` receives each function; they stay callable for as long as the caller keeps it. */
export function toCore(options: object, callbacks: unknown[], secret = false) {
  const translated: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(options)) {
    if (value === undefined) continue;
    const name = key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    if (VERBATIM.has(name)) translated[name] = value;
    else if (typeof value === "number" && DURATION.test(name)) translated[name] = value / 1000;
    else translated[name] = translate(value, callbacks, secret || name === "auth");
  }
  return translated;
}

type Callback = (input: unknown) => unknown;

/** An auth callback's exception is logged without its message, which may quote a token. */
function discreet(callback: Callback): Callback {
  return async (input) => {
    try {
      return await callback(input);
    } catch (error) {
      const { name, message, stack = "" } = error instanceof Error ? error : new Error();
      const frames = stack.replace(message, "").match(/^ +at .*/gm) ?? [];
      throw [`${name} (its message is withheld)`, ...frames].join("\n");
    }
  };
}

function translate(value: unknown, callbacks: unknown[], secret: boolean): unknown {
  if (typeof value === "function") {
    const callback = secret ? discreet(value as Callback) : (value as Callback);
    callbacks.push(callback);
    return keyFor(callback);
  }
  if (Array.isArray(value)) return value.map((item) => translate(item, callbacks, secret));
  if (typeof value !== "object" || value === null || value instanceof URL) return value;
  return toCore(value, callbacks, secret);
}

/** The same members under camel-case names, one level deep, with nulls left out. */
export function fromCore<T>(value: object): T {
  const members = Object.entries(value).filter(([, member]) => member !== null);
  const camel = (key: string) => key.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
  return Object.fromEntries(members.map(([key, member]) => [camel(key), member])) as T;
}
