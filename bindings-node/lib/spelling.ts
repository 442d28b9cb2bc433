// Options in Node's spelling (camel case, milliseconds, functions) to the core's (snake case,
// seconds, keys), and the core's answers back. The core decides which options exist.

import { keyFor } from "./bridge.js";
import type { Parse } from "./json.js";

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
const QUESTION = /^(?:on_(?:elicit|sample|roots|approve)|http_client)$/;

/**
 * `kept` receives each function, which stays callable for as long as the caller keeps that, and
 * whose input is read by `parse`.
 */
export function toCore(options: object, kept: unknown[] = [], parse: Parse = JSON.parse) {
  function members(object: object, secret: boolean): Record<string, unknown> {
    const translated: Record<string, unknown> = {};
    for (const [key, value] of Object.entries(object)) {
      if (value === undefined) continue;
      const name = key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
      translated[name] = VERBATIM.has(name) ? value : translate(name, value, secret);
    }
    return translated;
  }

  function translate(name: string, value: unknown, secret: boolean): unknown {
    if (typeof value === "number") return DURATION.test(name) ? value / 1000 : value;
    if (typeof value === "function") {
      const run = secret ? discreet(value as Run) : (value as Run);
      const callback = { run, parse, asks: QUESTION.test(name) };
      kept.push(callback);
      return keyFor(callback);
    }
    if (Array.isArray(value)) return value.map((item) => translate(name, item, secret));
    if (typeof value !== "object" || value === null || value instanceof URL) return value;
    return members(value, secret || name === "auth");
  }

  return members(options, false);
}

type Run = (input: unknown) => unknown;

/** An auth callback's exception is logged without its message, which may quote a token. */
function discreet(callback: Run): Run {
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

/** The same members under camel-case names, one level deep, with nulls left out. */
export function fromCore<T>(value: object): T {
  const members = Object.entries(value).filter(([, member]) => member !== null);
  const camel = (key: string) => key.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
  return Object.fromEntries(members.map(([key, member]) => [camel(key), member])) as T;
}
